/* Host copies of a call's buffers, for where redop cannot work on the program's own. It reads and
 * writes whole elements, and works in place only where a result lands on its own input. MPI touches
 * only the fields of a pair, and puts the result of a scatter at the start. */
#ifndef REDOP_DROPIN_MPI_STAGING_H
#define REDOP_DROPIN_MPI_STAGING_H

#include "dropin/mpi/datatypes.h"

typedef struct {
    const char *input; /* the buffers to give to redop */
    char *output;
    char *input_copy, *output_copy, *recv;
    size_t outputs, output_size;
    const element_t *padded; /* the output's element, if that has bytes which are not MPI's */
} staged_t;

/* With `on_host` no buffer of the result is on a device. Release it even after a failure. */
redop_status_t stage(staged_t *staged, const served_t *served, bool on_host);

/* Moves the output to the program's buffer. Makes no call to MPI. */
redop_status_t staged_deliver(const staged_t *staged);

static inline void staged_release(const staged_t *staged) {
    free(staged->input_copy);
    free(staged->output_copy);
}

#endif
