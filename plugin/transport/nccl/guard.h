/* NCCL's kernels have no deadline, and one that is aborted runs on and sends garbage. So a call on
 * this transport runs between guard kernels, on its stream and hence in its graph:
 *
 *     open       tells watchdog.c that a call is running
 *     handshake  ahead of the first data and in its launch: what each rank was asked to do
 *     ...        the messages and folds
 *     vote       tells whether every rank made the same call, and was sound when it had sent all
 *     close      fills the output with NaN if any was not
 *
 * If the calls differ in size, the data may never arrive; the watchdog then reads the handshake.
 * The functions that post to NCCL go inside its group. The device must be current. */
#ifndef REDOP_TRANSPORT_NCCL_GUARD_H
#define REDOP_TRANSPORT_NCCL_GUARD_H

#include "transport/nccl/messages.h"

redop_status_t guard_open(gpu_comm_t *comm, const call_t *call);
/* Compares the handshakes, and makes this rank's vote. */
redop_status_t guard_decide(gpu_comm_t *comm, const call_t *call);
/* Ends the call's turn in comm->order too. */
redop_status_t guard_close(gpu_comm_t *comm, const call_t *call, bool voted);

/* The messages alone, which set-up sends too, to connect. They return NCCL's result. */
int guard_post_handshake(const gpu_comm_t *comm, redop_stream_t stream);
size_t guard_vote_steps(const gpu_comm_t *comm);
int guard_post_vote(const gpu_comm_t *comm, redop_stream_t stream, size_t step);

#endif
