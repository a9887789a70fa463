/* The flat exchange: every rank sends each piece straight to its owner, who folds all ranks. */
#include "base/util.h"
#include "plan/exchange.h"

static int own_rank(const exchange_t *x) { return x->network->butterfly.rank; }

static size_t slot_bytes(const exchange_t *x) {
    return round_down(x->network->scratch_bytes / (size_t)x->shape->ranks, PLAN_MIN_SLOT_BYTES);
}

static const char *input_of(const exchange_t *x, range_t piece) {
    return x->send + piece.first * x->shape->in_size;
}

static char *slot_of(const exchange_t *x, int rank) {
    return x->network->scratch + (size_t)rank * slot_bytes(x);
}

/* In our own slot, if it is only passing through. */
static char *own_result(const exchange_t *x, range_t own) {
    char *result = plan_result(&x->plan, own, own_rank(x), own_rank(x), x->recv);
    return result ? result : slot_of(x, own_rank(x));
}

static redop_status_t scatter(const exchange_t *x, size_t round) {
    const shape_t *shape = x->shape;
    range_t own = plan_piece(&x->plan, round, own_rank(x));
    for (int k = 1; k < shape->ranks; k++) {
        int to = (own_rank(x) + k) % shape->ranks,
            from = (own_rank(x) + shape->ranks - k) % shape->ranks;
        range_t theirs = plan_piece(&x->plan, round, to);
        if (own.count)
            TRY(x->carrier->receive(x->context, slot_of(x, from), own.count * shape->in_size,
                                    from));
        if (theirs.count)
            TRY(x->carrier->send(x->context, input_of(x, theirs), theirs.count * shape->in_size,
                                 to));
    }
    return REDOP_OK;
}

static redop_status_t fold(const exchange_t *x, size_t round) {
    range_t own = plan_piece(&x->plan, round, own_rank(x));
    if (own.count == 0)
        return REDOP_OK;
    const void *src[MAX_FLAT_RANKS];
    for (int r = 0; r < x->shape->ranks; r++)
        src[r] = r == own_rank(x) ? input_of(x, own) : slot_of(x, r);
    return x->carrier->fold(x->context, whole_tree(x->shape->ranks), src, own_result(x, own),
                            own.count);
}

static redop_status_t gather(const exchange_t *x, size_t round) {
    const shape_t *shape = x->shape;
    range_t own = plan_piece(&x->plan, round, own_rank(x)), first = plan_piece(&x->plan, round, 0);
    bool even = plan_piece(&x->plan, round, shape->ranks - 1).count == first.count;
    if (x->carrier->all_gather && shape->collective == ALLREDUCE && even)
        return x->carrier->all_gather(x->context, own_result(x, own),
                                      plan_result(&x->plan, first, 0, own_rank(x), x->recv),
                                      own.count * shape->out_size);
    for (int k = 1; k < shape->ranks; k++) {
        int to = (own_rank(x) + k) % shape->ranks,
            from = (own_rank(x) + shape->ranks - k) % shape->ranks;
        range_t theirs = plan_piece(&x->plan, round, from);
        char *result = plan_result(&x->plan, theirs, from, own_rank(x), x->recv);
        if (result)
            TRY(x->carrier->receive(x->context, result, theirs.count * shape->out_size, from));
        if (own.count && plan_delivers(&x->plan, own_rank(x), to))
            TRY(x->carrier->send(x->context, own_result(x, own), own.count * shape->out_size, to));
    }
    return REDOP_OK;
}

/* A round is one step, or two if it shares results. */
void flat_plan(exchange_t *x, bool one_shot) {
    x->plan = plan_make(x->shape, one_shot, slot_bytes(x));
    x->steps = x->plan.rounds << x->plan.shares_results;
}

redop_status_t flat_post(const exchange_t *x, size_t step) {
    return (x->plan.shares_results && step % 2 ? gather : scatter)(x,
                                                                   step >> x->plan.shares_results);
}

redop_status_t flat_finish(const exchange_t *x, size_t step) {
    return x->plan.shares_results && step % 2 ? REDOP_OK : fold(x, step >> x->plan.shares_results);
}
