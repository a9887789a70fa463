/* The layout of a rank's peer scratch, and the grid and tiles of a call in it. Pure functions. */
#ifndef REDOP_PLAN_PEER_H
#define REDOP_PLAN_PEER_H

#include "plan/plan.h"

/* kernels/abi.h draws it. */
typedef struct {
    size_t blocks, line_bytes, slot_bytes, block_bytes, total_bytes;
    size_t allreduce_slot_bytes; /* the most of a slot that an all-reduce fills */
    size_t ll_bytes;             /* the most that a rank sends in an LL call */
} scratch_layout_t;

/* `sharing` is the most ranks on any one GPU. Takes fewer blocks if `scratch_bytes` demands it. */
scratch_layout_t scratch_layout(int ranks, int sharing, size_t blocks, size_t ll_bytes,
                                size_t scratch_bytes);

typedef struct {
    plan_t plan; /* one round; the kernel walks it in tiles */
    bool is_ll;  /* else the protocol is Simple */
    size_t blocks, tile, steps;
} peer_plan_t;

peer_plan_t peer_plan(const scratch_layout_t *layout, const shape_t *shape, size_t lanes,
                      size_t max_blocks);

#endif
