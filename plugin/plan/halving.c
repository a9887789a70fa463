/* A large call among many ranks, or on several nodes: data goes up the levels of the butterfly, as
 * input and then as accumulators, and results come back down. Rounds follow each other a step
 * apart, so a step has work at every level: that inside a node overlaps that between nodes. */
#include "base/util.h"
#include "plan/schemes.h"
#include "plan/tuning.h"

static bool scatters(const exchange_t *x) { return x->shape->collective == REDUCE_SCATTER; }
static bool codes_results(const exchange_t *x) { return x->shape->wire_group && !scatters(x); }

static size_t result_bytes(const exchange_t *x, size_t count) {
    return codes_results(x) ? wire_bytes(count) : count * x->shape->out_size;
}

/* A cell's room is a multiple of this many elements. */
static size_t cell_unit(const exchange_t *x) { return x->shape->wire_group ? WIRE_CHUNK : 1; }

/* ---- Scratch, for cells of `piece` elements: for each position and level what it brings there,
 * then what it receives; after them all, results that are coded or on their way to a root. ---- */

static size_t held_bytes(const exchange_t *x, int level, size_t piece) {
    return level_bytes(x, level, (size_t)butterfly_width(butterfly_of(x), level) * piece);
}

/* A team makes the next round's accumulators while the last round's are still on their way. */
static size_t source_copies(const exchange_t *x, int level) {
    return level == 0 ? level_is_coded(x, 0) : level == 1 && x->network->has_teams ? 2 : 1;
}

static size_t bytes_before(const exchange_t *x, int level, size_t piece) {
    size_t bytes = 0;
    for (int below = first_message_level(x->network); below < level; below++)
        bytes += (source_copies(x, below) + 1) * held_bytes(x, below, piece);
    return bytes;
}

static size_t positions_bytes(const exchange_t *x, size_t piece) {
    return (size_t)butterfly_of(x)->most_hosted * bytes_before(x, butterfly_of(x)->levels, piece);
}

static size_t relay_bytes(const exchange_t *x, size_t piece) {
    const bool relays = x->shape->collective == REDUCE || codes_results(x);
    return relays ? result_bytes(x, (size_t)butterfly_positions(butterfly_of(x)) * piece) : 0;
}

/* A round's results pass through a rank during this many steps. */
static size_t relay_copies(const exchange_t *x) { return (size_t)butterfly_of(x)->levels + 1; }

static size_t cell_room(const exchange_t *x) { return round_up(x->plan.piece, cell_unit(x)); }

static char *buffer_of(const exchange_t *x, int position, int level, size_t copy) {
    const butterfly_t *b = butterfly_of(x);
    const size_t piece = cell_room(x), index = (size_t)butterfly_hosted_index(b, position);
    return x->network->scratch + index * bytes_before(x, b->levels, piece) +
           bytes_before(x, level, piece) + copy * held_bytes(x, level, piece);
}

static size_t stage_count(const exchange_t *x) {
    return (size_t)butterfly_of(x)->levels * (scatters(x) ? 1 : 2);
}

/* Whether the room that cells leave unused may go up a level with them. The codec would take what
 * is there for part of a block. */
static bool carries_padding(const exchange_t *x, int level) {
    return butterfly_of(x)->span[level] >= x->shape->wire_group;
}

static bool is_short(const exchange_t *x) {
    const butterfly_t *b = butterfly_of(x);
    const int level = first_message_level(x->network), positions = butterfly_positions(b);
    const bool has_whole_runs =
        level > 0 && positions == b->ranks && !x->shape->offsets && carries_padding(x, level);
    const size_t radix = (size_t)butterfly_radix(b, level),
                 each = held_bytes(x, level, cell_room(x)) / radix;
    return scatters(x) && x->plan.rounds == 1 && each <= SHORT_STEP_BYTES &&
           each * (radix - 1) <= x->network->one_shot_bytes &&
           (has_whole_runs || positions * b->most_hosted <= SHORT_STEP_MESSAGES);
}

redop_status_t halving_plan(exchange_t *x) {
    const size_t positions = (size_t)butterfly_positions(butterfly_of(x)), unit = cell_unit(x);
    const size_t least = positions_bytes(x, unit) + relay_copies(x) * relay_bytes(x, unit);
    size_t room = x->network->scratch_bytes / least * unit;
    if (room == 0)
        return FAIL(REDOP_UNSUPPORTED,
                    "this op needs %zu bytes of scratch at %d ranks; raise REDOP_SCRATCH", least,
                    x->shape->ranks);
    size_t round_bytes =
        max_size(x->shape->wire_group ? NODES_CODED_ROUND_BYTES : NODES_ROUND_BYTES,
                 shape_input_count(x->shape) * x->shape->in_size / NODES_ROUNDS);
    room =
        min_size(room, max_size(round_bytes / positions / x->shape->in_size, max_size(unit, 128)));

    shape_t cells = *x->shape; /* a scatter's cells are its shares; the others split evenly */
    if (!scatters(x)) {
        cells.collective = ALLREDUCE;
        cells.ranks = (int)positions;
    }
    x->plan = plan_make(&cells, false, room * shape_slot_size(&cells));
    x->scheme = BY_HALVING;
    x->steps = x->plan.rounds + stage_count(x) - 1;
    x->is_short = is_short(x);
    return REDOP_OK;
}

/* ---- Runs: cells that are adjacent wherever they lie, and so travel as one ---- */

typedef struct {
    const exchange_t *x;
    size_t round, stride; /* elements from one cell to the next in the scratch */
    bool in_input, has_padding;
    int next, end;
    int cell; /* the run's first */
    range_t range;
} runs_t;

static range_t cell_range(const exchange_t *x, size_t round, int cell) {
    if (!scatters(x))
        return plan_piece(&x->plan, round, cell);
    int owner = butterfly_owner(butterfly_of(x), cell);
    return owner < x->shape->ranks ? plan_piece(&x->plan, round, owner) : (range_t){0, 0};
}

/* What `position` holds before `level`. `in_input` says that the runs must be whole there too. */
static runs_t runs_before(const exchange_t *x, size_t round, int position, int level,
                          bool in_input) {
    const int first = butterfly_first_cell(butterfly_of(x), position, level);
    const size_t largest = scatters(x)
                               ? min_size(x->plan.piece, x->shape->count - round * x->plan.piece)
                               : cell_range(x, round, 0).count;
    return (runs_t){.x = x,
                    .round = round,
                    .stride = round_up(largest, cell_unit(x)),
                    .in_input = in_input,
                    .has_padding = !in_input && carries_padding(x, level - 1),
                    .next = first,
                    .end = first + butterfly_width(butterfly_of(x), level)};
}

/* What `position` folds at `level`. */
static runs_t runs_of(const exchange_t *x, size_t round, int position, int level) {
    return runs_before(x, round, position, level + 1,
                       !scatters(x) || (level == 0 && !level_is_coded(x, 0)));
}

static bool next_run(runs_t *runs) {
    runs->range.count = 0;
    for (; runs->next < runs->end; runs->next++) {
        const range_t range = cell_range(runs->x, runs->round, runs->next);
        const size_t before = (size_t)(runs->next - runs->cell) * runs->stride;
        const size_t filled =
            round_up(runs->range.count, runs->has_padding ? cell_unit(runs->x) : 1);
        if (runs->range.count == 0) {
            runs->cell = runs->next;
            runs->range = range;
        } else if (range.count && filled == before &&
                   (!runs->in_input || range.first == runs->range.first + before)) {
            runs->range.count = before + range.count;
        } else {
            break;
        }
    }
    return runs->range.count != 0;
}

/* ---- Where a run is ---- */

/* What `position`, which is ours, brings to `level`, unless that is the input as it lies. */
static char *partial_at(const runs_t *runs, int position, int level) {
    const exchange_t *x = runs->x;
    const size_t cell =
        (size_t)(runs->cell - butterfly_first_cell(butterfly_of(x), position, level));
    return buffer_of(x, position, level, runs->round % max_size(source_copies(x, level), 1)) +
           level_bytes(x, level, cell * runs->stride);
}

static const char *source_at(const runs_t *runs, int position, int level) {
    return source_copies(runs->x, level)
               ? partial_at(runs, position, level)
               : runs->x->send + runs->range.first * runs->x->shape->in_size;
}

static char *received_at(const runs_t *runs, edge_t edge, int level) {
    const exchange_t *x = runs->x;
    const butterfly_t *b = butterfly_of(x);
    const int cell = butterfly_digit(b, edge.from, level) * butterfly_width(b, level + 1) +
                     runs->cell - butterfly_first_cell(b, edge.to, level + 1);
    return buffer_of(x, edge.to, level, source_copies(x, level)) +
           level_bytes(x, level, (size_t)cell * runs->stride);
}

static char *output_at(const runs_t *runs) {
    const exchange_t *x = runs->x;
    const range_t output = shape_output(x->shape, butterfly_of(x)->rank);
    return output.count ? x->recv + (runs->range.first - output.first) * x->shape->out_size : NULL;
}

static char *result_at(const runs_t *runs) {
    const exchange_t *x = runs->x;
    if (output_at(runs) && !codes_results(x))
        return output_at(runs);
    return x->network->scratch + positions_bytes(x, cell_room(x)) +
           runs->round % relay_copies(x) * relay_bytes(x, cell_room(x)) +
           result_bytes(x, (size_t)runs->cell * runs->stride);
}

/* ---- Steps ---- */

static redop_status_t encode_round(const exchange_t *x, size_t round) {
    for (runs_t runs = runs_before(x, round, 0, 0, true); next_run(&runs);)
        TRY(encode_input(x, runs.range, partial_at(&runs, butterfly_of(x)->rank, 0)));
    return REDOP_OK;
}

static redop_status_t decode_round(const exchange_t *x, size_t round) {
    for (runs_t runs = runs_before(x, round, 0, 0, true); next_run(&runs) && output_at(&runs);)
        TRY(decode_results(x, result_at(&runs), output_at(&runs), runs.range.count));
    return REDOP_OK;
}

/* A member's cells are one range of the input, or in a scatter one for each node. */
static redop_status_t move_in_team(const exchange_t *x, size_t round, bool gathers) {
    const butterfly_t *b = butterfly_of(x);
    const int width = butterfly_width(b, 1), cells = scatters(x) ? 1 : width;
    team_move_t move = {.gathers = gathers,
                        .subtree = level_subtree(x, b->rank, 0),
                        .receiver = team_receiver(x),
                        .is_coded = codes_results(x)};
    runs_t own = runs_before(x, round, b->rank, 1, true);
    for (int skip = 0; skip < width && !(gathers && move.receiver == NO_MEMBER); skip += cells) {
        size_t total = 0;
        for (int member = 0; member < b->team; member++) {
            const range_t first = cell_range(x, round, member * width + skip);
            const range_t last = cell_range(x, round, member * width + skip + cells - 1);
            move.shards[member] = (range_t){first.first, last.first + last.count - first.first};
            total += move.shards[member].count;
        }
        own.cell = own.next + skip;
        own.range = move.shards[b->rank % b->team];
        move.to = partial_at(&own, b->rank, 1);
        move.from = gathers ? result_at(&own) : NULL;
        TRY(total ? x->carrier->move_in_team(x->context, &move) : REDOP_OK);
    }
    return REDOP_OK;
}

static redop_status_t post_upward(const exchange_t *x, size_t round, int level, edge_t edge) {
    const butterfly_t *b = butterfly_of(x);
    int sender = butterfly_host(b, edge.from);
    for (runs_t runs = runs_of(x, round, edge.to, level); next_run(&runs);) {
        size_t bytes = level_bytes(x, level, runs.range.count);
        TRY(sender == b->rank
                ? x->carrier->send(x->context, source_at(&runs, edge.from, level), bytes,
                                   butterfly_host(b, edge.to))
                : x->carrier->receive(x->context, received_at(&runs, edge, level), bytes, sender));
    }
    return REDOP_OK;
}

static redop_status_t post_downward(const exchange_t *x, size_t round, int level, edge_t edge) {
    const butterfly_t *b = butterfly_of(x);
    if (x->shape->collective == REDUCE &&
        edge.from / b->span[level] != x->shape->root / b->span[level])
        return REDOP_OK;
    int sender = butterfly_host(b, edge.to);
    for (runs_t runs = runs_of(x, round, edge.to, level); next_run(&runs);) {
        size_t bytes = result_bytes(x, runs.range.count);
        TRY(sender == b->rank ? x->carrier->send(x->context, result_at(&runs), bytes,
                                                 butterfly_host(b, edge.from))
                              : x->carrier->receive(x->context, result_at(&runs), bytes, sender));
    }
    return REDOP_OK;
}

static redop_status_t post_stage(const exchange_t *x, size_t round, int stage) {
    const butterfly_t *b = butterfly_of(x);
    const bool upward = stage < b->levels;
    const int level = upward ? stage : 2 * b->levels - 1 - stage;
    if (level < first_message_level(x->network))
        return move_in_team(x, round, !upward);
    TRY(stage == 0 && level_is_coded(x, 0) ? encode_round(x, round) : REDOP_OK);
    for (int e = 0; e < b->edge_count[level]; e++)
        TRY((upward ? post_upward : post_downward)(x, round, level, b->edges[level][e]));
    return REDOP_OK;
}

redop_status_t halving_post(const exchange_t *x, size_t step) {
    for (size_t stage = 0; stage < stage_count(x) && stage <= step; stage++)
        TRY(step - stage < x->plan.rounds ? post_stage(x, step - stage, (int)stage) : REDOP_OK);
    return REDOP_OK;
}

static redop_status_t fold_level(const exchange_t *x, size_t round, int level, int position) {
    const butterfly_t *b = butterfly_of(x);
    subtree_t subtree = level_subtree(x, position, level);
    subtree.writes_coded |= !subtree.writes_partials && codes_results(x);
    for (runs_t runs = runs_of(x, round, position, level); subtree.sources && next_run(&runs);) {
        const void *src[MAX_RADIX];
        for (int child = 0; child < subtree.sources; child++) {
            int other = butterfly_partner(b, position, level, child);
            src[child] = butterfly_host(b, other) == b->rank
                             ? source_at(&runs, other, level)
                             : received_at(&runs, (edge_t){other, position}, level);
        }
        char *dst =
            subtree.writes_partials ? partial_at(&runs, position, level + 1) : result_at(&runs);
        TRY(x->carrier->fold(x->context, subtree, src, dst, runs.range.count));
    }
    return REDOP_OK;
}

/* From the top, since a level reads what the one below is about to overwrite with the next round.
 */
redop_status_t halving_finish(const exchange_t *x, size_t step) {
    const butterfly_t *b = butterfly_of(x);
    for (int level = b->levels - 1; level >= first_message_level(x->network); level--)
        for (int h = 0; step - (size_t)level < x->plan.rounds && h < b->hosted_count; h++)
            TRY(fold_level(x, step - (size_t)level, level, b->hosted[h]));
    const size_t oldest = step - (stage_count(x) - 1);
    const bool decodes = codes_results(x) && !x->network->has_teams && oldest < x->plan.rounds;
    return decodes ? decode_round(x, oldest) : REDOP_OK;
}
