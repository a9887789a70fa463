/* The layout of a rank's peer scratch, and the blocks and tiles of calls in it. Pure functions. */
#ifndef REDOP_PLAN_PEER_H
#define REDOP_PLAN_PEER_H

#include "kernels/collective/abi.h"
#include "plan/plan.h"

/* kernels/collective/abi.h draws it. It has a channel for each of `blocks`. */
typedef struct {
    size_t blocks, line_bytes, slot_bytes, channel_bytes, total_bytes;
    size_t allreduce_slot_bytes; /* the most of a slot that an all-reduce fills */
    size_t ll_bytes;             /* the most that a rank sends in an LL call */
    bool on_host;
} scratch_layout_t;

/* `sharing` is the most ranks on any one GPU. Takes fewer blocks if `scratch_bytes` demands it. */
scratch_layout_t scratch_layout(int ranks, int sharing, size_t blocks, size_t ll_bytes,
                                size_t scratch_bytes);

scratch_layout_t host_scratch_layout(int ranks, size_t blocks, size_t ll_bytes,
                                     size_t scratch_bytes);

/* One call of a work list. The calls of a list have the same op and types. */
typedef struct peer_plan {
    struct peer_plan *next;
    plan_t plan; /* one round; the kernel walks it in tiles */
    bool is_ll;  /* else the protocol is Simple */
    size_t blocks, tile, steps;
    size_t first_channel, channels; /* block b takes channel (first_channel + b) % channels */
    uint32_t hash; /* ranks whose signatures and hashes are equal have the same plan */
} peer_plan_t;

/* Whether calls that cannot keep all blocks busy run side by side, or each is planned as if it were
 * alone. Ranks may group a tiny list differently, unless it is part of one call. */
typedef enum { SPREAD_NEVER, SPREAD_UNLESS_TINY, SPREAD_ALWAYS } spread_t;

/* Plans a list, of whose calls only `next` and `plan.shape` are set. */
void peer_plan_list(peer_plan_t *first, const scratch_layout_t *layout, size_t lanes,
                    size_t max_blocks, spread_t spread);

/* What the kernel is told of a plan: all but the signature and the arguments. */
work_shape_t peer_work_shape(const peer_plan_t *call);

/* The blocks that a communicator takes if nothing limits them. */
size_t peer_default_blocks(gpu_link_t link, int sm, size_t multiprocessors_per_rank);

#endif
