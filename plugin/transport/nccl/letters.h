/* The letters of a step: each tells a peer what this rank was asked to do, whether it has failed,
 * and the checksum of the data that goes with it. guard.h says why. The device must be current. */
#ifndef REDOP_TRANSPORT_NCCL_LETTERS_H
#define REDOP_TRANSPORT_NCCL_LETTERS_H

#include "transport/nccl/state.h"

/* Finds the peers that this rank has letters for, and the size of those. */
redop_status_t letters_plan(messages_t *messages);

/* Notes a message of a short call, for letters_post. */
void letters_add(messages_t *messages, bool sends, const void *at, size_t bytes, int peer);

/* Seals and posts a letter for each peer at this level, with the noted messages in it or behind it.
 * EVERY_LEVEL is for all peers, with no data. */
enum { EVERY_LEVEL = -1 };
redop_status_t letters_post(gpu_comm_t *comm, const call_t *call, int level);

/* Once they are on the stream, checks those that come back and unpacks their data. It does nothing
 * if the step had none. */
redop_status_t letters_open(gpu_comm_t *comm, const call_t *call);

/* The bare messages, which set-up sends to connect. Returns NCCL's result. */
int letters_swap_all(const gpu_comm_t *comm, redop_stream_t stream);

#endif
