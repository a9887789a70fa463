/* The kernels that a wheel carries, so that a first run waits for no compiler. */
#ifndef REDOP_HANDLE_COMMON_KERNELS_H
#define REDOP_HANDLE_COMMON_KERNELS_H

#include "base/error.h"

/* Fills the cache with what a communicator on one node loads when it is made, for each of these
 * rank counts. transport/gpu/kernel_set.c decides that set. */
redop_status_t precompile_common(int sm, const int *ranks, size_t rank_count)
    FOR_DROPINS(precompile_common);

#endif
