/* The ranks of one communicator that live in this process. One thread may destroy them one by one,
 * while NCCL's finalize waits for all; so the last to leave destroys their private communicators.
 */
#ifndef REDOP_TEAM_SIBLINGS_H
#define REDOP_TEAM_SIBLINGS_H

#include <stdint.h>

#include "nccl/api.h"

typedef struct siblings siblings_t;

/* `token` is the communicator's. NULL if there is no memory. */
siblings_t *siblings_join(uint64_t token, int count);

/* Either pointer may be NULL. See nccl_destroy_all for `in_graphs`. */
void siblings_leave(siblings_t *siblings, nccl_comm_t own, bool in_graphs);

#endif
