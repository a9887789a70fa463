/* Agreement among the ranks during set-up: over the sockets of one node while those are open, and
 * otherwise by an all-gather on the caller's communicator. */
#ifndef REDOP_TRANSPORT_GPU_AGREE_H
#define REDOP_TRANSPORT_GPU_AGREE_H

#include "team/verdict.h"
#include "transport/gpu/comm.h"

/* Collective and blocking. Fails on every rank if `so_far` is a failure on any. Otherwise `all`, if
 * given, gets every rank's `size` bytes. */
redop_status_t agree(gpu_comm_t *comm, redop_status_t so_far, const void *mine, void *all,
                     size_t size);

/* The same over the sockets, with a file descriptor from each rank; see sockets_exchange. */
redop_status_t agree_on_descriptors(gpu_comm_t *comm, redop_status_t so_far, int *descriptors);

/* Waits until the group's other communicators that go first are set up, or for a cancel. */
void await_turn(const gpu_comm_t *comm);

/* Makes NCCL calls on the set-up stream, as one group, and waits until they are launched. `post`
 * returns NCCL's result. */
redop_status_t post_for_setup(gpu_comm_t *comm, nccl_comm_t on, int (*post)(void *), void *data);

/* Waits for the set-up stream, up to the communicator's timeout. */
redop_status_t await_setup_stream(gpu_comm_t *comm);

#endif
