#include "tools/traffic.h"

#include <sys/mman.h>

#include "base/util.h"
#include "kernels/collective/guard_abi.h"
#include "plan/schemes.h"
#include "plan/tuning.h"

typedef struct {
    exchange_t exchange;
    flow_t *to;
    step_traffic_t step;
} counter_t;

static void touch(counter_t *counter, const void *at, size_t bytes) {
    const network_t *network = counter->exchange.network;
    const size_t offset = (uintptr_t)at - (uintptr_t)network->scratch;
    if (bytes && offset < network->scratch_bytes)
        counter->step.scratch_bytes = max_size(counter->step.scratch_bytes, offset + bytes);
}

static size_t written_bytes(const exchange_t *x, subtree_t subtree, size_t count) {
    return subtree.writes_coded
               ? wire_bytes(count)
               : count * (subtree.writes_partials ? x->acc_size : x->shape->out_size);
}

static redop_status_t count_send(void *context, const void *from, size_t bytes, int peer) {
    counter_t *counter = context;
    counter->to[peer].bytes += bytes;
    counter->to[peer].messages++;
    touch(counter, from, bytes);
    return REDOP_OK;
}

static redop_status_t count_receive(void *context, void *to, size_t bytes, int peer) {
    (void)peer;
    touch(context, to, bytes);
    return REDOP_OK;
}

static redop_status_t count_fold(void *context, subtree_t subtree, const void *const *src,
                                 void *dst, size_t count) {
    (void)src;
    counter_t *counter = context;
    const exchange_t *x = &counter->exchange;
    const size_t each = subtree.reads_coded
                            ? wire_bytes(count)
                            : count * (subtree.reads_partials ? x->acc_size : x->shape->in_size);
    counter->step.folds++;
    counter->step.folded_bytes += (size_t)subtree.sources * each;
    touch(counter, dst, written_bytes(x, subtree, count));
    return REDOP_OK;
}

static redop_status_t count_move(void *context, const team_move_t *move) {
    counter_t *counter = context;
    const exchange_t *x = &counter->exchange;
    const int team = butterfly_of(x)->team, own = butterfly_of(x)->rank % team;
    const size_t count = move->shards[own].count;
    const size_t results = move->is_coded ? wire_bytes(count) : count * x->shape->out_size;
    counter->step.moves_in_team = true;
    for (int member = 0; member < team; member++) {
        if (member != own && !move->gathers)
            counter->step.team_bytes += move->shards[member].count * x->shape->in_size;
        else if (member != own && (move->receiver == EVERY_MEMBER || move->receiver == member))
            counter->step.team_bytes += results;
    }
    if (!move->gathers)
        touch(counter, move->to, written_bytes(x, move->subtree, count));
    return REDOP_OK;
}

static redop_status_t count_steps(counter_t *counter, step_visitor_t *visit, void *context) {
    const exchange_t *x = &counter->exchange;
    /* The fused paths have the flat exchange's plan at rank counts that its fold cannot take. */
    const bool can_fold = x->scheme != BY_FLAT || x->shape->ranks <= MAX_FLAT_RANKS;
    for (size_t step = 0; step < x->steps; step++) {
        memset(counter->to, 0, (size_t)x->shape->ranks * sizeof *counter->to);
        counter->step = (step_traffic_t){.to = counter->to};
        TRY(exchange_post(x, step));
        TRY(can_fold ? exchange_finish(x, step) : REDOP_OK);
        visit(context, step, &counter->step);
    }
    return REDOP_OK;
}

redop_status_t traffic_count(const exchange_t *planned, step_visitor_t *visit, void *context) {
    static const carrier_t carrier = {count_send, count_receive, NULL, count_fold, count_move};
    const shape_t *shape = planned->shape;
    network_t network = *planned->network;
    counter_t counter = {.exchange = *planned,
                         .to = malloc((size_t)shape->ranks * sizeof *counter.to)};
    /* The plans work out addresses, so they get a range that has no memory behind it. */
    const size_t range = network.scratch_bytes +
                         shape_input_count(shape) * max_size(shape->in_size, shape->out_size);
    network.scratch = mmap(NULL, range, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    redop_status_t status = REDOP_OK;
    if (counter.to && network.scratch != MAP_FAILED) {
        counter.exchange.carrier = &carrier;
        counter.exchange.context = &counter;
        counter.exchange.network = &network;
        counter.exchange.send = counter.exchange.recv = network.scratch + network.scratch_bytes;
        status = count_steps(&counter, visit, context);
    } else {
        status = FAIL_NO_MEMORY();
    }
    if (network.scratch != MAP_FAILED)
        munmap(network.scratch, range);
    free(counter.to);
    return status;
}

/* This follows `allocate` in transport/nccl/connect.c. */
size_t traffic_nccl_scratch(size_t setting, int ranks, bool has_teams) {
    const size_t guards =
        round_up((size_t)ranks * sizeof(call_record_t), 256) + round_up(sizeof(guard_state_t), 256);
    const size_t eighth =
        round_down((setting - min_size(guards, setting)) / 8, PLAN_MIN_SLOT_BYTES);
    return min_size((has_teams ? 4 : 6) * eighth, NCCL_ROUND_BYTES);
}
