/* A small call among many ranks, or on nodes with teams: recursive doubling, widened. At each level
 * of the butterfly partners swap all that they hold, and each folds it, so no result has to come
 * back over the network. A team first shards the data, and in the end gathers it. */
#include "base/util.h"
#include "plan/schemes.h"
#include "plan/tuning.h"

enum { SLOTS = MAX_RADIX + 1 }; /* for each level: one for each child, and one for their fold */

static range_t shard_of_position(const exchange_t *x, int position) {
    return plan_piece(&x->plan, 0, position % x->plan.shape.ranks);
}

static size_t slot_bytes(const exchange_t *x) {
    const size_t widest = max_size(x->acc_size, shape_slot_size(x->shape));
    return round_up(x->plan.piece * widest, x->shape->wire_group ? PLAN_MIN_SLOT_BYTES : 256);
}

static char *slot_of(const exchange_t *x, int position, int level, int slot) {
    const butterfly_t *b = butterfly_of(x);
    const int index = (butterfly_hosted_index(b, position) * b->levels + level) * SLOTS + slot;
    return x->network->scratch + (size_t)index * slot_bytes(x);
}

bool doubling_plan(exchange_t *x) {
    const butterfly_t *b = butterfly_of(x);
    const size_t limit = min_size(x->network->one_shot_bytes, SHORT_STEP_BYTES);
    shape_t shards = *x->shape;
    if (shards.collective == REDUCE_SCATTER)
        return false;
    shards.collective = ALLREDUCE;
    shards.ranks = x->network->has_teams ? b->team : 1;
    x->plan = plan_make(&shards, false, SIZE_MAX / 2);
    for (int level = first_message_level(x->network); level < b->levels; level++)
        if (level_bytes(x, level, x->plan.piece) > limit / (size_t)(butterfly_radix(b, level) - 1))
            return false;
    x->scheme = BY_DOUBLING;
    x->steps = (size_t)b->levels + x->network->has_teams;
    x->is_short = true;
    return (size_t)(b->most_hosted * b->levels * SLOTS) * slot_bytes(x) <=
           x->network->scratch_bytes;
}

/* What `position`, which is ours, brings to `level`. */
static const char *source_of(const exchange_t *x, int position, int level) {
    if (level)
        return slot_of(x, position, level - 1, MAX_RADIX);
    return level_is_coded(x, 0)
               ? slot_of(x, position, 0, butterfly_digit(butterfly_of(x), position, 0))
               : x->send;
}

/* NULL if neither this rank nor its team wants any. */
static char *own_results(const exchange_t *x) {
    const butterfly_t *b = butterfly_of(x);
    if (shape_output(x->shape, b->rank).count)
        return x->recv + shard_of_position(x, b->rank).first * x->shape->out_size;
    const bool is_wanted = x->network->has_teams && team_receiver(x) != NO_MEMBER;
    return is_wanted ? slot_of(x, b->rank, b->levels - 1, MAX_RADIX) : NULL;
}

static redop_status_t move_in_team(const exchange_t *x, bool gathers) {
    const butterfly_t *b = butterfly_of(x);
    team_move_t move = {.gathers = gathers,
                        .subtree = level_subtree(x, b->rank, 0),
                        .to = slot_of(x, b->rank, 0, MAX_RADIX),
                        .from = own_results(x),
                        .receiver = team_receiver(x)};
    for (int member = 0; member < b->team; member++)
        move.shards[member] = shard_of_position(x, member);
    return gathers && !move.from ? REDOP_OK : x->carrier->move_in_team(x->context, &move);
}

/* At the top, only real ranks have a use for the fold. */
static bool folds(const butterfly_t *b, int position, int level) {
    return level + 1 < b->levels || position < b->ranks;
}

redop_status_t doubling_post(const exchange_t *x, size_t step) {
    const butterfly_t *b = butterfly_of(x);
    const int level = (int)step;
    if (level < first_message_level(x->network) || level == b->levels)
        return move_in_team(x, level > 0);
    if (level == 0 && level_is_coded(x, 0))
        TRY(encode_input(x, shard_of_position(x, 0), (char *)source_of(x, b->rank, 0)));
    for (const edge_t *edge = b->edges[level]; edge < b->edges[level] + b->edge_count[level];
         edge++) {
        const size_t bytes = level_bytes(x, level, shard_of_position(x, edge->to).count);
        const int sender = butterfly_host(b, edge->from);
        if (bytes == 0 || !folds(b, edge->to, level))
            continue;
        TRY(sender == b->rank ? x->carrier->send(x->context, source_of(x, edge->from, level), bytes,
                                                 butterfly_host(b, edge->to))
                              : x->carrier->receive(x->context,
                                                    slot_of(x, edge->to, level,
                                                            butterfly_digit(b, edge->from, level)),
                                                    bytes, sender));
    }
    return REDOP_OK;
}

redop_status_t doubling_finish(const exchange_t *x, size_t step) {
    const butterfly_t *b = butterfly_of(x);
    const int level = (int)step;
    for (int h = 0;
         level >= first_message_level(x->network) && level < b->levels && h < b->hosted_count;
         h++) {
        const int position = b->hosted[h];
        const subtree_t subtree = level_subtree(x, position, level);
        const size_t count = shard_of_position(x, position).count;
        char *to =
            subtree.writes_partials ? slot_of(x, position, level, MAX_RADIX) : own_results(x);
        const void *src[MAX_RADIX];
        for (int child = 0; child < subtree.sources; child++) {
            const int other = butterfly_partner(b, position, level, child);
            src[child] = butterfly_host(b, other) == b->rank ? source_of(x, other, level)
                                                             : slot_of(x, position, level, child);
        }
        if (subtree.sources && count && to && folds(b, position, level))
            TRY(x->carrier->fold(x->context, subtree, src, to, count));
    }
    return REDOP_OK;
}
