/* The flat exchange: every rank sends each piece straight to its owner, who folds all ranks. */
#include "base/util.h"
#include "plan/schemes.h"
#include "plan/tuning.h"

static int own_rank(const exchange_t *x) { return x->network->butterfly.rank; }

static size_t slot_bytes(const exchange_t *x) {
    return round_down(x->network->scratch_bytes / (size_t)x->shape->ranks, PLAN_MIN_SLOT_BYTES);
}

static char *slot_of(const exchange_t *x, int rank) {
    return x->network->scratch + (size_t)rank * slot_bytes(x);
}

static bool codes_inputs(const exchange_t *x) { return x->shape->wire_group == 1; }
static bool codes_results(const exchange_t *x) {
    return x->shape->wire_group && x->plan.shares_results;
}

static size_t input_bytes(const exchange_t *x, size_t count) {
    return codes_inputs(x) ? wire_bytes(count) : count * x->shape->in_size;
}

static size_t result_bytes(const exchange_t *x, size_t count) {
    return codes_results(x) ? wire_bytes(count) : count * x->shape->out_size;
}

/* Whose slot has the coded input for `owner`, in its second half. Owners may all take the same. */
static int encoded_for(const exchange_t *x, int owner) {
    return x->shape->collective == ALLREDUCE && !x->plan.shares_results ? own_rank(x) : owner;
}

static const char *input_for(const exchange_t *x, size_t round, int owner) {
    return codes_inputs(x) ? slot_of(x, encoded_for(x, owner)) + slot_bytes(x) / 2
                           : x->send + plan_piece(&x->plan, round, owner).first * x->shape->in_size;
}

/* Where `owner`'s results are on this rank: in its slot if they are coded or only passing through.
 */
static char *results_of(const exchange_t *x, range_t piece, int owner) {
    char *result = plan_result(&x->plan, piece, owner, own_rank(x), x->recv);
    return result && !codes_results(x) ? result : slot_of(x, owner);
}

static redop_status_t scatter(const exchange_t *x, size_t round) {
    const shape_t *shape = x->shape;
    range_t own = plan_piece(&x->plan, round, own_rank(x));
    for (int owner = 0; codes_inputs(x) && owner < shape->ranks; owner++) {
        const range_t piece = plan_piece(&x->plan, round, owner);
        if (piece.count && encoded_for(x, owner) == owner)
            TRY(encode_input(x, piece, (char *)input_for(x, round, owner)));
    }
    for (int k = 1; k < shape->ranks; k++) {
        int to = (own_rank(x) + k) % shape->ranks,
            from = (own_rank(x) + shape->ranks - k) % shape->ranks;
        range_t theirs = plan_piece(&x->plan, round, to);
        if (own.count)
            TRY(x->carrier->receive(x->context, slot_of(x, from), input_bytes(x, own.count), from));
        if (theirs.count)
            TRY(x->carrier->send(x->context, input_for(x, round, to), input_bytes(x, theirs.count),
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
        src[r] = r == own_rank(x) ? input_for(x, round, r) : slot_of(x, r);
    subtree_t all = whole_tree(x->shape->ranks);
    all.reads_partials = all.reads_coded = codes_inputs(x);
    all.writes_coded = codes_results(x);
    return x->carrier->fold(x->context, all, src, results_of(x, own, own_rank(x)), own.count);
}

static redop_status_t gather(const exchange_t *x, size_t round) {
    const shape_t *shape = x->shape;
    range_t own = plan_piece(&x->plan, round, own_rank(x)), first = plan_piece(&x->plan, round, 0);
    bool even = plan_piece(&x->plan, round, shape->ranks - 1).count == first.count;
    if (x->carrier->all_gather && shape->collective == ALLREDUCE && even && !codes_results(x))
        return x->carrier->all_gather(x->context, results_of(x, own, own_rank(x)),
                                      plan_result(&x->plan, first, 0, own_rank(x), x->recv),
                                      own.count * shape->out_size);
    for (int k = 1; k < shape->ranks; k++) {
        int to = (own_rank(x) + k) % shape->ranks,
            from = (own_rank(x) + shape->ranks - k) % shape->ranks;
        range_t theirs = plan_piece(&x->plan, round, from);
        if (theirs.count && plan_delivers(&x->plan, from, own_rank(x)))
            TRY(x->carrier->receive(x->context, results_of(x, theirs, from),
                                    result_bytes(x, theirs.count), from));
        if (own.count && plan_delivers(&x->plan, own_rank(x), to))
            TRY(x->carrier->send(x->context, results_of(x, own, own_rank(x)),
                                 result_bytes(x, own.count), to));
    }
    return REDOP_OK;
}

static redop_status_t decode(const exchange_t *x, size_t round) {
    for (int owner = 0; codes_results(x) && owner < x->shape->ranks; owner++) {
        const range_t piece = plan_piece(&x->plan, round, owner);
        char *result = plan_result(&x->plan, piece, owner, own_rank(x), x->recv);
        if (result)
            TRY(decode_results(x, slot_of(x, owner), result, piece.count));
    }
    return REDOP_OK;
}

/* A round is one step, or two if it shares results. */
void flat_plan(exchange_t *x, bool one_shot) {
    x->plan = plan_make(x->shape, one_shot, slot_bytes(x));
    x->steps = x->plan.rounds << x->plan.shares_results;
    x->scheme = BY_FLAT;
    x->is_short =
        one_shot && x->steps == 1 &&
        input_bytes(x, x->shape->count) * (size_t)(x->shape->ranks - 1) <= SHORT_STEP_BYTES;
}

redop_status_t flat_post(const exchange_t *x, size_t step) {
    return (x->plan.shares_results && step % 2 ? gather : scatter)(x,
                                                                   step >> x->plan.shares_results);
}

redop_status_t flat_finish(const exchange_t *x, size_t step) {
    return (x->plan.shares_results && step % 2 ? decode : fold)(x, step >> x->plan.shares_results);
}
