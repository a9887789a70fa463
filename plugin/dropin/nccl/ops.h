/* Which op, if any, redop runs for an ncclRedOp_t: the policy, REDOP_MAP and the program's own. */
#ifndef REDOP_DROPIN_NCCL_OPS_H
#define REDOP_DROPIN_NCCL_OPS_H

#include "dropin/nccl/call.h"

/* Sets `served`, `nccl_knows` and `only_if_fused` of a reduction. Clears *known for an op that
 * NCCL is going to refuse. */
redop_status_t ops_choose(nccl_call_t *call, bool *known);

/* After ops_choose has failed: whether a rank where it did not fail is sure to serve this call. */
bool ops_served_elsewhere(const nccl_call_t *call);

/* Whether there is any call that the policy would serve. */
bool ops_any_served(void);
bool ops_policy_is_exact(void);
/* Whether it serves some of them even where there is no fused path. */
bool ops_take_any_path(void);

/* The ops that REDOP_MAP and REDOP_WIRE call for, which no general kernel stands in for. Fails if a
 * setting is bad. */
enum { MOST_SPECIAL_OPS = (NCCL_BUILTIN_OPS + 1) * NCCL_TYPES };
redop_status_t ops_list_special(redop_t ops[MOST_SPECIAL_OPS], size_t *count);

/* Forgets a handle that the program destroys. False if there was none. */
bool ops_forget(nccl_comm_t key, int value);

#endif
