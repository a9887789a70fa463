/* The processor cores that this process may use. */
#ifndef REDOP_BASE_CORES_H
#define REDOP_BASE_CORES_H

#include <stdint.h>

typedef struct {
    uint64_t count; /* in the thread's affinity; at least 1 */
    uint64_t quota; /* the whole cores' worth of time that its container may take */
    uint64_t which; /* equal for threads that have the same affinity */
} cores_t;

cores_t usable_cores(void);

#endif
