#include "plan/peer.h"

#include "base/util.h"
#include "kernels/abi.h"
#include "plan/tuning.h"

static size_t slot_for(size_t staging, size_t slots) {
    return max_size(round_down(staging / slots, 1024), PLAN_MIN_SLOT_BYTES);
}

static scratch_layout_t lay_out(size_t ranks, size_t sharing, size_t blocks, size_t ll_bytes,
                                size_t staging) {
    scratch_layout_t layout = {.blocks = blocks, .ll_bytes = ll_bytes};
    /* Flags double the data; the slack is for rounding up to packs. */
    layout.line_bytes = round_up(2 * divide_up(ll_bytes / (ranks - 1), blocks) + 128, 128);
    size_t slots = 2 * ranks * WARP_GROUPS;
    layout.slot_bytes = slot_for(staging, blocks * slots);
    layout.allreduce_slot_bytes =
        slot_for(ALLREDUCE_STAGING_BYTES_PER_GPU / sharing, blocks * slots);
    layout.block_bytes =
        sizeof(block_control_t) + 2 * ranks * layout.line_bytes + slots * layout.slot_bytes;
    layout.total_bytes = sizeof(scratch_header_t) + blocks * layout.block_bytes;
    return layout;
}

scratch_layout_t scratch_layout(int ranks, int sharing, size_t blocks, size_t ll_bytes,
                                size_t scratch_bytes) {
    size_t staging = min_size(STAGING_BYTES_PER_GPU / (size_t)sharing, STAGING_BYTES_PER_RANK);
    staging = min_size(staging, scratch_bytes / 4);
    ll_bytes = min_size(ll_bytes, scratch_bytes / 16);
    scratch_layout_t layout;
    do
        layout = lay_out((size_t)ranks, (size_t)sharing, blocks, ll_bytes, staging);
    while (layout.total_bytes > scratch_bytes && --blocks > 0);
    return layout;
}

/* `most_packs` is how many a block may send. */
static bool try_ll(peer_plan_t *call, const scratch_layout_t *layout, const shape_t *shape,
                   size_t lanes, size_t max_blocks, bool one_shot, size_t most_packs) {
    call->plan = plan_make(shape, one_shot, SIZE_MAX / 2);
    size_t others = (size_t)shape->ranks - 1, piece = call->plan.piece;
    size_t result_size = call->plan.shares_results ? shape->out_size : 0;
    size_t both_sizes = shape->in_size + result_size;
    if (piece * both_sizes * others > layout->ll_bytes ||
        !pack_fits_lines((uint32_t)(lanes * shape->in_size)) ||
        !pack_fits_lines((uint32_t)(lanes * result_size)))
        return false;
    size_t packs = max_size(divide_up(piece, lanes), 1); /* REDOP_CHECK runs empty calls */
    size_t sent = packs * (shape->collective == REDUCE ? (size_t)call->plan.owners : others);
    size_t room = layout->line_bytes / (2 * lanes * both_sizes);
    if (sent > most_packs * max_blocks || packs > room * max_blocks)
        return false;
    call->blocks = min_size(divide_up(packs * others, LL_PACKS_PER_BLOCK), max_blocks);
    call->blocks = max_size(call->blocks, divide_up(packs, room));
    call->tile = divide_up(packs, call->blocks) * lanes;
    return true;
}

static void tile_simple(peer_plan_t *call, const scratch_layout_t *layout, size_t lanes,
                        size_t max_blocks) {
    const shape_t *shape = &call->plan.shape;
    size_t share = max_size(call->plan.piece, 1), slot_bytes = layout->slot_bytes;
    if (shape->collective == ALLREDUCE)
        slot_bytes = min_size(slot_bytes, layout->allreduce_slot_bytes);
    size_t room = slot_bytes / max_size(shape->in_size, shape->out_size);
    size_t warp = 32 * lanes;
    size_t step = room >= warp ? warp : MAX_LANES;
    call->blocks = min_size(divide_up(share, WARP_GROUPS * MIN_TILE_PACKS * lanes), max_blocks);
    size_t groups = call->blocks * WARP_GROUPS;
    call->steps = divide_up(share, groups * round_down(room, step));
    call->tile = round_up(divide_up(share, groups * call->steps), step);
}

peer_plan_t peer_plan(const scratch_layout_t *layout, const shape_t *shape, size_t lanes,
                      size_t max_blocks) {
    peer_plan_t call = {.steps = 1};
    max_blocks = min_size(max_blocks, layout->blocks);
    size_t most = LL_MOST_PACKS_PER_RANK * (size_t)shape->ranks;
    call.is_ll = shape->count <= layout->ll_bytes &&
                 (try_ll(&call, layout, shape, lanes, max_blocks, true, ONE_SHOT_MOST_PACKS) ||
                  try_ll(&call, layout, shape, lanes, max_blocks, false, most) ||
                  try_ll(&call, layout, shape, lanes, max_blocks, true, most));
    if (!call.is_ll) {
        call.plan = plan_make(shape, false, SIZE_MAX / 2);
        tile_simple(&call, layout, lanes, max_blocks);
    }
    return call;
}
