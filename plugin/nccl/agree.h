/* Agreement among the ranks during set-up, by an all-gather on the caller's communicator. */
#ifndef REDOP_NCCL_AGREE_H
#define REDOP_NCCL_AGREE_H

#include "coll/verdict.h"
#include "nccl/gpu_comm.h"

/* Collective and blocking. Fails on every rank if `so_far` is a failure on any. Otherwise `all`, if
 * given, gets every rank's `size` bytes. */
redop_status_t agree(gpu_comm_t *comm, redop_status_t so_far, const void *mine, void *all,
                     size_t size);

/* Waits until the group's other communicators that go first are set up, or for a cancel. */
void await_turn(const gpu_comm_t *comm, uint64_t token);

/* Waits for the set-up stream, up to the communicator's timeout. */
redop_status_t await_setup_stream(gpu_comm_t *comm);

#endif
