/* NCCL's kernels have no deadline, and one that is aborted runs on and sends garbage. So a call's
 * first message to each peer is a letter, which says what this rank was asked to do and whether it
 * has failed. Sealing one tells watchdog.c that a call is running. If the calls differ in size, the
 * data may never arrive; the watchdog then reads the letters.
 *
 * In a short call every step has letters, with a checksum of its data, so the check costs no step.
 * A longer call ends in a vote: letters go up the levels again, and tell whether every rank was
 * sound when it had sent all. The last kernel fills the output with NaN if anything was amiss.
 *
 * All this is on the call's stream, and hence in its graph. The device must be current. */
#ifndef REDOP_TRANSPORT_NCCL_LETTERS_H
#define REDOP_TRANSPORT_NCCL_LETTERS_H

#include "transport/nccl/state.h"

/* Finds the peers that this rank has letters for, and the size of those. */
redop_status_t letters_plan(messages_t *messages);

/* Notes a message of a short call, for letters_post. */
void letters_add(messages_t *messages, bool sends, const void *at, size_t bytes, int peer);

/* Seals a letter for each peer at this level, and posts it inside NCCL's group, with the noted
 * messages in it or behind it. EVERY_LEVEL is for all peers, with no data. */
enum { EVERY_LEVEL = -1 };
redop_status_t letters_post(gpu_comm_t *comm, const call_t *call, int level);

/* The steps of a vote, and the letters of one of them. */
size_t letters_vote_steps(const network_t *network);
redop_status_t letters_post_vote(gpu_comm_t *comm, const call_t *call, size_t step);

/* Once they are on the stream, checks those that come back and unpacks their data. It does nothing
 * if the step had none. */
redop_status_t letters_open(gpu_comm_t *comm, const call_t *call);

/* The bare messages, which set-up sends to connect. Returns NCCL's result. */
int letters_swap_all(const gpu_comm_t *comm, redop_stream_t stream);

#endif
