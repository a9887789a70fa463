/* plan/exchange.c, a step at a time, for the drop-in's non-blocking calls. */
#include "base/util.h"
#include "cpu/form.h"
#include "plan/tuning.h"
#include "transport/cpu/comm.h"

struct redop_steps {
    redop_steps_call_t call;
    const op_t *op;
    shape_t shape;
    network_t network;
    exchange_t exchange;
    size_t posted;
};

static redop_status_t send_bytes(void *context, const void *from, size_t bytes, int peer) {
    const redop_steps_call_t *call = context;
    return call->post(call->context, true, (void *)from, bytes, peer);
}

static redop_status_t receive_bytes(void *context, void *to, size_t bytes, int peer) {
    const redop_steps_call_t *call = context;
    return call->post(call->context, false, to, bytes, peer);
}

static redop_status_t fold(void *context, subtree_t subtree, const void *const *src, void *dst,
                           size_t count) {
    const op_t *op = ((redop_steps_t)context)->op;
    host_fold_subtree(op, own_args(op), subtree, src, dst, count);
    return REDOP_OK;
}

static const carrier_t carrier = {send_bytes, receive_bytes, NULL, fold, NULL};

/* About the size of the input, so that many calls in flight take no more than in MPI. */
static size_t scratch_for_call(const shape_t *shape, const op_t *op, const settings_t *settings) {
    size_t element = max_size(shape->in_size, shape->out_size), ranks = (size_t)shape->ranks;
    size_t share = max_size(shape->count * element / (ranks - 1),
                            64 * max_size(element, op->variant->layout.acc_size));
    return min_size(ranks * round_up(share, PLAN_MIN_SLOT_BYTES),
                    scratch_bytes_for(shape->ranks, settings));
}

redop_status_t redop_steps_create(redop_steps_t *result, redop_t op, const redop_steps_call_t *call,
                                  uint64_t *node) {
    settings_t settings;
    TRY(settings_read(&settings));
    TRY(op_check_sources(op, call->ranks));
    TRY(host_form_load(op->variant));
    *node = node_identity(&settings);
    redop_steps_t steps = *result = calloc(1, sizeof *steps);
    if (!steps)
        return FAIL_NO_MEMORY();
    steps->call = *call;
    steps->op = op;
    steps->shape = (shape_t){.collective = call->root < 0 ? ALLREDUCE : REDUCE,
                             .ranks = call->ranks,
                             .root = call->root < 0 ? 0 : call->root,
                             .count = call->count,
                             .in_size = op_in_size(op),
                             .out_size = op_out_size(op)};
    steps->network.one_shot_bytes = MESSAGE_ONE_SHOT_BYTES;
    steps->network.scratch_bytes = scratch_for_call(&steps->shape, op, &settings);
    steps->network.scratch = malloc(steps->network.scratch_bytes);
    return steps->network.scratch ? REDOP_OK : FAIL_NO_MEMORY();
}

redop_status_t redop_steps_start(redop_steps_t steps, const uint64_t *nodes) {
    exchange_t *exchange = &steps->exchange;
    butterfly_make(&steps->network.butterfly, nodes, steps->call.ranks, steps->call.rank);
    *exchange = (exchange_t){.carrier = &carrier,
                             .context = steps,
                             .network = &steps->network,
                             .shape = &steps->shape,
                             .acc_size = steps->op->variant->layout.acc_size,
                             .send = steps->call.send,
                             .recv = steps->call.recv};
    TRY(exchange_plan(exchange));
    stats_count(path_by_message(exchange));
    return REDOP_OK;
}

redop_status_t redop_steps_advance(redop_steps_t steps, int *done) {
    if (steps->posted)
        TRY(exchange_finish(&steps->exchange, steps->posted - 1));
    *done = steps->posted == steps->exchange.steps;
    return *done ? REDOP_OK : exchange_post(&steps->exchange, steps->posted++);
}

void redop_steps_destroy(redop_steps_t steps) {
    if (steps)
        free(steps->network.scratch);
    free(steps);
}
