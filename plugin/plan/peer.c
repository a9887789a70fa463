#include "plan/peer.h"

#include "base/util.h"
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
    layout.channel_bytes = bytes_before_lines((uint32_t)ranks) + 2 * ranks * layout.line_bytes +
                           slots * layout.slot_bytes;
    layout.total_bytes = sizeof(scratch_header_t) + blocks * layout.channel_bytes;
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
    size_t groups = max_size(call->blocks, 1) * WARP_GROUPS;
    call->steps = divide_up(share, groups * round_down(room, step));
    call->tile = round_up(divide_up(share, groups * call->steps), step);
}

static void plan_call(peer_plan_t *call, const scratch_layout_t *layout, size_t lanes,
                      size_t max_blocks, bool allows_ll) {
    const shape_t shape = call->plan.shape;
    const size_t most = LL_MOST_PACKS_PER_RANK * (size_t)shape.ranks;
    call->steps = 1;
    call->is_ll = allows_ll && shape.count <= layout->ll_bytes &&
                  (try_ll(call, layout, &shape, lanes, max_blocks, true, ONE_SHOT_MOST_PACKS) ||
                   try_ll(call, layout, &shape, lanes, max_blocks, false, most) ||
                   try_ll(call, layout, &shape, lanes, max_blocks, true, most));
    if (!call->is_ll) {
        call->plan = plan_make(&shape, false, SIZE_MAX / 2);
        tile_simple(call, layout, lanes, max_blocks);
    }
    call->first_channel = 0;
    call->channels = call->blocks;
    uint32_t form = (uint32_t)(call->blocks << 2) | call->is_ll << 1 | call->plan.shares_results;
    call->hash = form ^ ((uint32_t)call->tile * 0x9e3779b1U + (uint32_t)call->steps) << 10;
}

static size_t input_bytes(const peer_plan_t *call) {
    return shape_input_count(&call->plan.shape) * call->plan.shape.in_size;
}

/* The bytes for which a call gets a block, or 0 if the list is not to be spread. */
static size_t bytes_per_block(const peer_plan_t *first, size_t channels) {
    size_t total = 0, least = SIZE_MAX;
    for (const peer_plan_t *call = first; call; call = call->next) {
        total += input_bytes(call);
        least = min_size(least, input_bytes(call));
    }
    if (total <= LIST_UNSPREAD_BYTES || channels == 1)
        return 0;
    size_t quantum = min_size(total / channels, LIST_BYTES_PER_BLOCK);
    return least / quantum < channels ? quantum : 0;
}

/* Fails if LL is allowed and some call cannot take it, since a launch has one protocol. */
static bool plan_shares(peer_plan_t *first, const scratch_layout_t *layout, size_t lanes,
                        size_t channels, size_t quantum, bool allows_ll) {
    for (peer_plan_t *call = first; call; call = call->next) {
        size_t share = min_size(max_size(input_bytes(call) / quantum, 1), channels);
        plan_call(call, layout, lanes, share, allows_ll);
        if (call->is_ll != allows_ll)
            return false;
    }
    return true;
}

/* Each call's hash covers the whole list. Ranks that group their calls differently would pair the
 * wrong ones, and so find out in the first handshake on channel 0. */
static void deal_channels(peer_plan_t *first, size_t channels) {
    uint32_t list_hash = (uint32_t)channels;
    size_t cursor = 0;
    for (peer_plan_t *call = first; call; call = call->next) {
        call->first_channel = cursor;
        call->channels = channels;
        cursor += call->blocks - (cursor + call->blocks >= channels ? channels : 0);
        list_hash = (list_hash + (uint32_t)call->blocks) * 0x85ebca6bU;
        list_hash ^= list_hash >> 15;
    }
    for (peer_plan_t *call = first; call; call = call->next)
        call->hash ^= list_hash | 1U << 31;
}

void peer_plan_list(peer_plan_t *first, const scratch_layout_t *layout, size_t lanes,
                    size_t max_blocks, bool may_spread) {
    const size_t channels = min_size(max_blocks, layout->blocks);
    const size_t quantum = may_spread && first->next ? bytes_per_block(first, channels) : 0;
    if (quantum == 0) {
        for (peer_plan_t *call = first; call; call = call->next)
            plan_call(call, layout, lanes, channels, true);
        return;
    }
    if (!plan_shares(first, layout, lanes, channels, quantum, true))
        plan_shares(first, layout, lanes, channels, quantum, false);
    deal_channels(first, channels);
}

work_shape_t peer_work_shape(const peer_plan_t *call) {
    const plan_t *plan = &call->plan;
    const shape_t *shape = &plan->shape;
    const bool shares = plan->shares_results, has_root = shape->collective == REDUCE;
    const size_t piece = shares ? plan->piece : shape->count;
    /* In one shot the root comes first and owns everything. In two it comes last, too late for any
     * elements. */
    const int first_owner = !has_root ? 0 : (shape->root + shares) % shape->ranks;
    const int receiver = !shares ? NO_RANK : has_root ? shape->root : EVERY_RANK;
    return (work_shape_t){.plan = call->hash,
                          .tile = (uint32_t)call->tile,
                          .steps = (uint32_t)call->steps,
                          .blocks = (uint8_t)call->blocks,
                          .receiver = (uint8_t)receiver,
                          .first_owner = (uint8_t)first_owner,
                          .count = shape_input_count(shape),
                          .piece = piece,
                          .stride = shape->collective == ALLREDUCE && !shares ? 0 : piece};
}

size_t peer_default_blocks(gpu_link_t link, int sm, size_t multiprocessors_per_rank) {
    static const link_tuning_t rows[] = LINK_TUNING;
    const size_t blocks = sm >= FIRST_BLACKWELL_SM ? rows[link].later_blocks : rows[link].blocks;
    /* Blocks wait for other ranks', so a rank that runs ahead on several communicators must not be
     * able to fill a GPU that it shares. */
    const size_t room = round_down(multiprocessors_per_rank / 2, DEFAULT_BLOCKS);
    return min_size(blocks, max_size(room, DEFAULT_BLOCKS));
}
