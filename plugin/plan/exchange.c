#include "plan/exchange.h"

redop_status_t exchange_plan(exchange_t *x) {
    bool small = plan_is_small(x->shape, x->network->one_shot_bytes);
    /* Among few ranks, a small call is quickest in one step, whatever it sends. */
    x->by_nodes = x->network->butterfly.levels && !(small && x->shape->ranks <= MAX_FLAT_RANKS);
    if (x->by_nodes)
        return nodes_plan(x);
    flat_plan(x, small);
    return REDOP_OK;
}

redop_status_t exchange_post(const exchange_t *x, size_t step) {
    return x->by_nodes ? nodes_post(x, step) : flat_post(x, step);
}

redop_status_t exchange_finish(const exchange_t *x, size_t step) {
    return x->by_nodes ? nodes_finish(x, step) : flat_finish(x, step);
}

redop_status_t exchange_each_fold(const network_t *network,
                                  redop_status_t (*visit)(void *, subtree_t), void *context) {
    const butterfly_t *b = &network->butterfly;
    for (int level = 0; level < b->levels; level++)
        for (int h = 0; h < b->hosted_count; h++)
            if (butterfly_children(b, b->hosted[h], level))
                TRY(visit(context, nodes_subtree(b, b->hosted[h], level)));
    return b->ranks <= MAX_FLAT_RANKS ? visit(context, whole_tree(b->ranks)) : REDOP_OK;
}
