/* What the user has asked a drop-in to serve. A process reads it once, so that a call never changes
 * hands between redop and the stock library. */
#ifndef REDOP_DROPIN_COMMON_POLICY_H
#define REDOP_DROPIN_COMMON_POLICY_H

#include "base/settings.h"
#include "handle/map.h"

typedef struct {
    uint64_t mode; /* a POLICY_* */
    uint64_t checks, gather_bytes, wire;
    op_map_t map; /* empty with POLICY_OFF */
} policy_t;

/* Usable once policy_read has succeeded. */
extern policy_t policy;

/* After a failure it reads again, since the program may mend a setting. */
redop_status_t policy_read(void);

#endif
