#include "plan/peer.h"

#include "base/util.h"
#include "plan/tuning.h"

static size_t slot_for(size_t staging, size_t slots) {
    return max_size(round_down(staging / slots, 1024), PLAN_MIN_SLOT_BYTES);
}

static void lay_out(scratch_layout_t *layout, size_t ranks, size_t staging,
                    size_t allreduce_staging) {
    const size_t blocks = layout->blocks, slots = 2 * ranks * WARP_GROUPS;
    /* Flags double the data; the slack is for rounding up to packs. */
    layout->line_bytes = round_up(2 * divide_up(layout->ll_bytes / (ranks - 1), blocks) + 128, 128);
    layout->slot_bytes = slot_for(staging, blocks * slots);
    layout->allreduce_slot_bytes =
        max_size(slot_for(allreduce_staging, blocks * slots), ALLREDUCE_LEAST_TILE_BYTES);
    layout->channel_bytes = bytes_before_lines((uint32_t)ranks) + 2 * ranks * layout->line_bytes +
                            (slots + (layout->on_host ? slots / ranks : 0)) * layout->slot_bytes;
    layout->total_bytes = sizeof(scratch_header_t) + blocks * layout->channel_bytes;
}

static scratch_layout_t fit(scratch_layout_t layout, int ranks, size_t staging,
                            size_t allreduce_staging, size_t scratch_bytes) {
    layout.ll_bytes = min_size(layout.ll_bytes, scratch_bytes / 16);
    for (;; layout.blocks--) {
        lay_out(&layout, (size_t)ranks, min_size(staging, scratch_bytes / 4), allreduce_staging);
        if (layout.total_bytes <= scratch_bytes || layout.blocks == 1)
            return layout;
    }
}

scratch_layout_t scratch_layout(int ranks, int sharing, size_t blocks, size_t ll_bytes,
                                size_t scratch_bytes) {
    return fit((scratch_layout_t){.blocks = blocks, .ll_bytes = ll_bytes}, ranks,
               min_size(STAGING_BYTES_PER_GPU / (size_t)sharing, STAGING_BYTES_PER_RANK),
               ALLREDUCE_STAGING_BYTES_PER_GPU / (size_t)sharing, scratch_bytes);
}

scratch_layout_t host_scratch_layout(int ranks, size_t blocks, size_t ll_bytes,
                                     size_t scratch_bytes) {
    const scratch_layout_t wanted = {
        .blocks = blocks, .ll_bytes = min_size(ll_bytes, HOST_LINES_BYTES), .on_host = true};
    scratch_layout_t layout =
        fit(wanted, ranks, HOST_STAGING_BYTES, HOST_STAGING_BYTES, scratch_bytes);
    layout.ll_bytes = min_size(layout.ll_bytes, HOST_LL_BYTES);
    return layout;
}

/* About what they take on the link. */
static size_t input_bytes(const peer_plan_t *call) {
    const shape_t *shape = &call->plan.shape;
    return shape_input_count(shape) * (shape->wire_group == 1 ? 1 : shape->in_size);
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
    if (shape->wire_group == 1)
        room = slot_bytes / WIRE_CHUNK_BYTES * WIRE_CHUNK;
    const size_t warp = shape->wire_group ? WIRE_CHUNK : 32 * lanes;
    const size_t least = shape->wire_group ? WIRE_CHUNK : MIN_TILE_PACKS * lanes;
    const size_t step = room >= warp ? warp : MAX_LANES;
    call->blocks = min_size(divide_up(share, WARP_GROUPS * least), max_blocks);
    size_t groups = max_size(call->blocks, 1) * WARP_GROUPS;
    call->steps = divide_up(share, groups * round_down(room, step));
    if (layout->on_host)
        call->steps = max_size(
            call->steps, min_size(input_bytes(call) / (groups * HOST_STEP_BYTES), HOST_STEPS));
    call->tile = round_up(divide_up(share, groups * call->steps), step);
}

/* `list_bytes` is the input of all the calls that run side by side, which share the link. */
static bool takes_one_shot(const shape_t *shape, size_t list_bytes) {
    const size_t others = (size_t)shape->ranks - 1;
    if (shape->wire_group) /* It has no LL, so this saves a barrier on any link. */
        return list_bytes <= WIRE_ONE_SHOT_BYTES / others / (others + 1);
    const bool sends_more = shape->collective == ALLREDUCE && others > 1;
    return list_bytes <= (sends_more ? HOST_ONE_SHOT_BYTES : HOST_LEAN_ONE_SHOT_BYTES) / others;
}

static void plan_call(peer_plan_t *call, const scratch_layout_t *layout, size_t lanes,
                      size_t max_blocks, size_t list_bytes, bool allows_ll) {
    const shape_t shape = call->plan.shape;
    const size_t most = LL_MOST_PACKS_PER_RANK * (size_t)shape.ranks;
    const bool one_shot =
        (layout->on_host || shape.wire_group) && takes_one_shot(&shape, list_bytes);
    const size_t one_shot_most = !layout->on_host ? ONE_SHOT_MOST_PACKS : one_shot ? most : 0;
    call->steps = 1;
    call->is_ll = allows_ll && !shape.wire_group && layout->ll_bytes &&
                  shape.count <= layout->ll_bytes &&
                  (try_ll(call, layout, &shape, lanes, max_blocks, true, one_shot_most) ||
                   (!one_shot && try_ll(call, layout, &shape, lanes, max_blocks, false, most)) ||
                   try_ll(call, layout, &shape, lanes, max_blocks, true, most));
    if (!call->is_ll) {
        call->plan = plan_make(&shape, one_shot, SIZE_MAX / 2);
        tile_simple(call, layout, lanes, max_blocks);
    }
    call->first_channel = 0;
    call->channels = call->blocks;
    uint32_t form = (uint32_t)(call->blocks << 2) | call->is_ll << 1 | call->plan.shares_results;
    call->hash = form ^ ((uint32_t)call->tile * 0x9e3779b1U + (uint32_t)call->steps) << 10;
}

/* The bytes for which a call gets a block, or 0 if the list is not to be spread. */
static size_t bytes_per_block(const peer_plan_t *first, size_t total, size_t channels,
                              spread_t spread) {
    size_t least = SIZE_MAX;
    for (const peer_plan_t *call = first; call; call = call->next)
        least = min_size(least, input_bytes(call));
    if ((total <= LIST_UNSPREAD_BYTES && spread != SPREAD_ALWAYS) || channels == 1 ||
        spread == SPREAD_NEVER)
        return 0;
    size_t quantum = min_size(max_size(total / channels, 1), LIST_BYTES_PER_BLOCK);
    return least / quantum < channels ? quantum : 0;
}

/* Fails if LL is allowed and some call cannot take it, since a launch has one protocol. */
static bool plan_shares(peer_plan_t *first, const scratch_layout_t *layout, size_t lanes,
                        size_t channels, size_t total, size_t quantum, bool allows_ll) {
    for (peer_plan_t *call = first; call; call = call->next) {
        size_t share = min_size(max_size(input_bytes(call) / quantum, 1), channels);
        plan_call(call, layout, lanes, share, total, allows_ll);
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
                    size_t max_blocks, spread_t spread) {
    const size_t channels = min_size(max_blocks, layout->blocks);
    size_t total = input_bytes(first);
    for (const peer_plan_t *call = first->next; call; call = call->next)
        total += input_bytes(call);
    const size_t quantum = first->next ? bytes_per_block(first, total, channels, spread) : 0;
    if (quantum == 0) {
        for (peer_plan_t *call = first; call; call = call->next)
            plan_call(call, layout, lanes, channels, input_bytes(call), true);
        return;
    }
    if (!plan_shares(first, layout, lanes, channels, total, quantum, true))
        plan_shares(first, layout, lanes, channels, total, quantum, false);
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
