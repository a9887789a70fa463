/* NCCL's kernels have no deadline, and one that is aborted runs on and sends garbage. So a call on
 * this transport runs between guard kernels, on its stream and hence in its graph.
 *
 * Its first message to each peer is a letter (letters.h), which says what the rank was asked to do.
 * Sealing one tells watchdog.c that a call is running. If the calls differ in size, the data may
 * never arrive; the watchdog then reads the letters.
 *
 * In a short call every step has letters, which vouch for its data, so the check costs no step. A
 * longer one has them in its first step, and ends in a vote on whether every rank was sound when it
 * had sent all. The last kernel fills the output with NaN if anything was amiss.
 *
 * The functions that post to NCCL go inside its group. The device must be current. */
#ifndef REDOP_TRANSPORT_NCCL_GUARD_H
#define REDOP_TRANSPORT_NCCL_GUARD_H

#include "transport/nccl/state.h"

/* Makes this rank's vote. */
redop_status_t guard_decide(gpu_comm_t *comm, const call_t *call);
redop_status_t guard_close(gpu_comm_t *comm, const call_t *call, bool voted);

size_t guard_vote_steps(const gpu_comm_t *comm);
/* Set-up posts these too, to connect. Returns NCCL's result. */
int guard_post_vote(const gpu_comm_t *comm, redop_stream_t stream, size_t step);

#endif
