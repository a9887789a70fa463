/* The threads that fold tiles in a rank's part of host memory, when its kernel asks them to. The
 * other side is kernels/collective/cpu_fold.cuh. */
#ifndef REDOP_TRANSPORT_PCIE_FOLD_THREADS_H
#define REDOP_TRANSPORT_PCIE_FOLD_THREADS_H

#include "base/error.h"
#include "op/op.h"
#include "plan/peer.h"

typedef struct fold_threads fold_threads_t;

typedef struct {
    char *scratch; /* this rank's */
    scratch_layout_t layout;
    int rank, ranks;
    const uint32_t *failure; /* the communicator's, after which no job comes */
} fold_place_t;

/* The op of this index among the general ones, or NULL unless the threads can fold it. Those are
 * the sums and means of floats, which have no arguments and the same bits on both processors. */
const op_t *fold_threads_op(size_t index);

/* They inherit the caller's affinity. */
redop_status_t fold_threads_start(fold_threads_t **threads, fold_place_t place, size_t count);

/* The threads sleep once they have done every job that was announced. A graph's jobs come with no
 * warning, so after a call that `is_captured` they only nap. */
void fold_threads_announce(fold_threads_t *threads, size_t jobs, bool is_captured);

/* Takes NULL too. */
void fold_threads_stop(fold_threads_t *threads);

#endif
