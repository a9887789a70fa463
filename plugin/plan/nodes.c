/* The nodes path: data goes up the levels of a butterfly, as input and then as accumulators, and
 * results come back down. Rounds follow each other a step apart, so the messages of a step include
 * every level's: those inside a node overlap those between nodes. */
#include "base/util.h"
#include "plan/exchange.h"
#include "plan/tuning.h"

static const butterfly_t *butterfly_of(const exchange_t *x) { return &x->network->butterfly; }

static size_t wire_size(const exchange_t *x, int level) {
    return level ? x->acc_size : x->shape->in_size;
}

/* ---- Scratch, in bytes for each element of a cell: for each position and level what it receives,
 * then what it folds that into; after them all, a reduce's results on their way to the root. ----
 */

static size_t inbox_unit(const exchange_t *x, int level) {
    return (size_t)butterfly_width(butterfly_of(x), level) * wire_size(x, level);
}

static size_t units_before(const exchange_t *x, int level) {
    size_t units = 0;
    for (int below = 0; below < level; below++)
        units += inbox_unit(x, below) + inbox_unit(x, below + 1);
    return units;
}

static size_t positions_units(const exchange_t *x) {
    return (size_t)butterfly_of(x)->most_hosted * units_before(x, butterfly_of(x)->levels);
}

static size_t relay_unit(const exchange_t *x) {
    return x->shape->collective == REDUCE
               ? (size_t)butterfly_positions(butterfly_of(x)) * x->shape->out_size
               : 0;
}

/* A round's results pass through a rank during this many steps. */
static size_t relay_copies(const exchange_t *x) { return (size_t)butterfly_of(x)->levels + 1; }

static char *inbox(const exchange_t *x, int position, int level) {
    const butterfly_t *b = butterfly_of(x);
    size_t index = 0;
    while (b->hosted[index] != position)
        index++;
    return x->network->scratch +
           (index * units_before(x, b->levels) + units_before(x, level)) * x->plan.piece;
}

static size_t stage_count(const exchange_t *x) {
    return (size_t)butterfly_of(x)->levels * (x->shape->collective == REDUCE_SCATTER ? 1 : 2);
}

redop_status_t nodes_plan(exchange_t *x) {
    size_t positions = (size_t)butterfly_positions(butterfly_of(x));
    size_t units = positions_units(x) + relay_copies(x) * relay_unit(x);
    size_t room = x->network->scratch_bytes / units;
    if (room == 0)
        return FAIL(REDOP_UNSUPPORTED,
                    "this op needs %zu bytes of scratch at %d ranks; raise REDOP_SCRATCH", units,
                    x->shape->ranks);
    size_t round_bytes =
        max_size(NODES_ROUND_BYTES, shape_input_count(x->shape) * x->shape->in_size / NODES_ROUNDS);
    room = min_size(room, max_size(round_bytes / positions / x->shape->in_size, 128));

    shape_t cells = *x->shape; /* a scatter's cells are its shares; the others split evenly */
    if (cells.collective != REDUCE_SCATTER) {
        cells.collective = ALLREDUCE;
        cells.ranks = (int)positions;
    }
    x->plan = plan_make(&cells, false, room * max_size(cells.in_size, cells.out_size));
    x->steps = x->plan.rounds + stage_count(x) - 1;
    return REDOP_OK;
}

/* ---- Runs: cells that are adjacent both in the input and in the scratch, and so travel as one
 * ---- */

typedef struct {
    const exchange_t *x;
    size_t round, stride; /* elements from one cell to the next in the scratch */
    int next, end;
    int cell; /* the run's first */
    range_t range;
} runs_t;

static range_t cell_range(const exchange_t *x, size_t round, int cell) {
    if (x->shape->collective != REDUCE_SCATTER)
        return plan_piece(&x->plan, round, cell);
    int owner = butterfly_owner(butterfly_of(x), cell);
    return owner < x->shape->ranks ? plan_piece(&x->plan, round, owner) : (range_t){0, 0};
}

/* What `position` holds after `level`. */
static runs_t runs_of(const exchange_t *x, size_t round, int position, int level) {
    int first = butterfly_first_cell(butterfly_of(x), position, level + 1);
    size_t stride =
        x->shape->collective == REDUCE_SCATTER ? x->plan.piece : cell_range(x, round, 0).count;
    return (runs_t){x, round, stride, first, first + butterfly_width(butterfly_of(x), level + 1),
                    0, {0, 0}};
}

static bool next_run(runs_t *runs) {
    runs->range.count = 0;
    for (; runs->next < runs->end; runs->next++) {
        range_t range = cell_range(runs->x, runs->round, runs->next);
        if (runs->range.count == 0) {
            runs->cell = runs->next;
            runs->range = range;
        } else if (runs->range.count == (size_t)(runs->next - runs->cell) * runs->stride &&
                   range.first == runs->range.first + runs->range.count) {
            runs->range.count += range.count;
        } else {
            break;
        }
    }
    return runs->range.count != 0;
}

/* ---- Where a run is ---- */

/* The accumulators that `position` made at `level`. */
static char *partial_at(const runs_t *runs, int position, int level) {
    const exchange_t *x = runs->x;
    size_t cell = (size_t)(runs->cell - butterfly_first_cell(butterfly_of(x), position, level + 1));
    return inbox(x, position, level) + inbox_unit(x, level) * x->plan.piece +
           cell * runs->stride * x->acc_size;
}

/* What `position`, which is ours, brings to `level`. */
static const char *source_at(const runs_t *runs, int position, int level) {
    return level ? partial_at(runs, position, level - 1)
                 : runs->x->send + runs->range.first * runs->x->shape->in_size;
}

static char *received_at(const runs_t *runs, edge_t edge, int level) {
    const butterfly_t *b = butterfly_of(runs->x);
    int child = edge.from / b->span[level] % butterfly_radix(b, level);
    int cell = child * butterfly_width(b, level + 1) + runs->cell -
               butterfly_first_cell(b, edge.to, level + 1);
    return inbox(runs->x, edge.to, level) + (size_t)cell * runs->stride * wire_size(runs->x, level);
}

static char *result_at(const runs_t *runs) {
    const exchange_t *x = runs->x;
    range_t output = shape_output(x->shape, butterfly_of(x)->rank);
    if (output.count)
        return x->recv + (runs->range.first - output.first) * x->shape->out_size;
    size_t units = positions_units(x) + runs->round % relay_copies(x) * relay_unit(x);
    return x->network->scratch + units * x->plan.piece +
           (size_t)runs->cell * runs->stride * x->shape->out_size;
}

/* ---- Steps ---- */

static redop_status_t post_upward(const exchange_t *x, size_t round, int level, edge_t edge) {
    const butterfly_t *b = butterfly_of(x);
    int sender = butterfly_host(b, edge.from);
    for (runs_t runs = runs_of(x, round, edge.to, level); next_run(&runs);) {
        size_t bytes = runs.range.count * wire_size(x, level);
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
        size_t bytes = runs.range.count * x->shape->out_size;
        TRY(sender == b->rank ? x->carrier->send(x->context, result_at(&runs), bytes,
                                                 butterfly_host(b, edge.from))
                              : x->carrier->receive(x->context, result_at(&runs), bytes, sender));
    }
    return REDOP_OK;
}

redop_status_t nodes_post(const exchange_t *x, size_t step) {
    const butterfly_t *b = butterfly_of(x);
    for (size_t stage = 0; stage < stage_count(x) && stage <= step; stage++) {
        bool upward = stage < (size_t)b->levels;
        int level = upward ? (int)stage : 2 * b->levels - 1 - (int)stage;
        for (int e = 0; step - stage < x->plan.rounds && e < b->edge_count[level]; e++)
            TRY((upward ? post_upward : post_downward)(x, step - stage, level, b->edges[level][e]));
    }
    return REDOP_OK;
}

subtree_t nodes_subtree(const butterfly_t *b, int position, int level) {
    return (subtree_t){.sources = butterfly_children(b, position, level),
                       .first_rank = position / b->span[level + 1] * b->span[level + 1],
                       .ranks = b->ranks,
                       .reads_partials = level > 0,
                       .writes_partials = level + 1 < b->levels};
}

static redop_status_t fold_level(const exchange_t *x, size_t round, int level, int position) {
    const butterfly_t *b = butterfly_of(x);
    subtree_t subtree = nodes_subtree(b, position, level);
    for (runs_t runs = runs_of(x, round, position, level); subtree.sources && next_run(&runs);) {
        const void *src[MAX_RADIX];
        for (int child = 0; child < subtree.sources; child++) {
            int other = butterfly_partner(b, position, level, child);
            src[child] = butterfly_host(b, other) == b->rank
                             ? source_at(&runs, other, level)
                             : received_at(&runs, (edge_t){other, position}, level);
        }
        char *dst = subtree.writes_partials ? partial_at(&runs, position, level) : result_at(&runs);
        TRY(x->carrier->fold(x->context, subtree, src, dst, runs.range.count));
    }
    return REDOP_OK;
}

/* From the top, since a level reads what the one below is about to overwrite with the next round.
 */
redop_status_t nodes_finish(const exchange_t *x, size_t step) {
    const butterfly_t *b = butterfly_of(x);
    for (int level = b->levels - 1; level >= 0; level--)
        for (int h = 0; step - (size_t)level < x->plan.rounds && h < b->hosted_count; h++)
            TRY(fold_level(x, step - (size_t)level, level, b->hosted[h]));
    return REDOP_OK;
}
