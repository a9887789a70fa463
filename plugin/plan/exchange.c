#include "plan/schemes.h"

/* Among few ranks with no teams, a small call is quickest in one step, whatever it sends. */
redop_status_t exchange_plan(exchange_t *x) {
    const bool small = plan_is_small(x->shape, x->network->one_shot_bytes);
    if (!butterfly_of(x)->levels ||
        (small && x->shape->ranks <= MAX_FLAT_RANKS && !x->network->has_teams)) {
        flat_plan(x, small);
        return REDOP_OK;
    }
    return doubling_plan(x) ? REDOP_OK : halving_plan(x);
}

redop_status_t exchange_post(const exchange_t *x, size_t step) {
    return (x->scheme == BY_FLAT      ? flat_post
            : x->scheme == BY_HALVING ? halving_post
                                      : doubling_post)(x, step);
}

redop_status_t exchange_finish(const exchange_t *x, size_t step) {
    return (x->scheme == BY_FLAT      ? flat_finish
            : x->scheme == BY_HALVING ? halving_finish
                                      : doubling_finish)(x, step);
}

redop_status_t exchange_each_fold(const network_t *network,
                                  redop_status_t (*visit)(void *, subtree_t), void *context) {
    const butterfly_t *b = &network->butterfly;
    for (int level = first_message_level(network); level < b->levels; level++)
        for (int h = 0; h < b->hosted_count; h++)
            if (butterfly_children(b, b->hosted[h], level))
                TRY(visit(context, butterfly_subtree(b, b->hosted[h], level)));
    return b->ranks <= MAX_FLAT_RANKS && !network->has_teams ? visit(context, whole_tree(b->ranks))
                                                             : REDOP_OK;
}
