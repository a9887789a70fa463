/* A call on the NCCL transport: plan/exchange.c with NCCL as the carrier. */
#include "transport/nccl/messages.h"

#include "base/util.h"
#include "cuda/fold.h"
#include "plan/exchange.h"
#include "transport/nccl/guard.h"
#include "transport/nccl/watchdog.h"

static messages_t *messages_of(const call_t *call) { return gpu_comm(call->comm)->messages; }

static bool is_captured(const call_t *call) {
    return order_is_capturing(&gpu_comm(call->comm)->order);
}

static redop_status_t send_bytes(void *context, const void *from, size_t bytes, int peer) {
    const call_t *call = context;
    if (is_captured(call))
        TRY(bounce_send(&messages_of(call)->bounce, &from, bytes, call->stream));
    return NCCL(Send, from, bytes, NCCL_BYTE, peer, messages_of(call)->nccl, call->stream);
}

static redop_status_t receive_bytes(void *context, void *to, size_t bytes, int peer) {
    const call_t *call = context;
    if (is_captured(call))
        TRY(bounce_receive(&messages_of(call)->bounce, &to, bytes));
    return NCCL(Recv, to, bytes, NCCL_BYTE, peer, messages_of(call)->nccl, call->stream);
}

static redop_status_t gather_bytes(void *context, const void *part, void *all, size_t bytes) {
    const call_t *call = context;
    return NCCL(AllGather, part, all, bytes, NCCL_BYTE, messages_of(call)->nccl, call->stream);
}

static redop_status_t fold(void *context, subtree_t subtree, const void *const *src, void *dst,
                           size_t count) {
    const call_t *call = context;
    gpu_comm_t *comm = gpu_comm(call->comm);
    fold_launch_t launch = {
        .device = &comm->device,
        .stream = call->stream,
        .max_blocks = min_size(comm->blocks, call->max_blocks),
        .takes_general = true,
        .records = op_travelling_size(&call->op) ? comm->messages->records : NULL,
        .status = comm->status,
        .failure = failure_of_rank(FAILED_ZERO_DIVISOR, (uint32_t)comm->base.rank)};
    return gpu_fold(&launch, &call->op, subtree, src, dst, count);
}

static const carrier_t carrier = {send_bytes, receive_bytes, gather_bytes, fold};
static const carrier_t carrier_without_collectives = {send_bytes, receive_bytes, NULL, fold};

static redop_status_t plan_call(exchange_t *exchange, call_t *call) {
    const gpu_comm_t *comm = gpu_comm(call->comm);
    *exchange = (exchange_t){.context = call};
    if (call->shape.count) {
        *exchange = call_exchange(
            call, comm->rules.restricts_collectives ? &carrier_without_collectives : &carrier,
            &comm->messages->network);
        TRY(exchange_plan(exchange));
    }
    call->path = exchange->by_nodes              ? VIA_NODES
                 : exchange->plan.shares_results ? VIA_NCCL_TWO_SHOT
                                                 : VIA_NCCL_ONE_SHOT;
    return REDOP_OK;
}

typedef struct {
    const gpu_comm_t *comm;
    const op_t *op;
    bool takes_general;
} loading_t;

static redop_status_t load_fold(void *data, subtree_t subtree) {
    const loading_t *loading = data;
    return gpu_load_fold(loading->comm, loading->op, subtree, loading->takes_general);
}

static redop_status_t prepare(redop_comm_t base, const op_t *op) {
    const gpu_comm_t *comm = gpu_comm(base);
    ON_DEVICE(&comm->device);
    return exchange_each_fold(&comm->messages->network, load_fold, &(loading_t){comm, op, false});
}

/* This plan is not kept: it points into the call, which a group moves. */
static redop_status_t admit(call_t *call) {
    const gpu_comm_t *comm = gpu_comm(call->comm);
    ON_DEVICE(&comm->device);
    exchange_t exchange;
    loading_t loading = {comm, &call->op, true};
    TRY(gpu_check_buffers(call));
    TRY(plan_call(&exchange, call));
    return exchange.by_nodes ? exchange_each_fold(&comm->messages->network, load_fold, &loading)
                             : load_fold(&loading, whole_tree(comm->base.ranks));
}

/* A call's steps are the exchange's, with the handshake in the first, and then the vote's. A call
 * without data has nothing that could be spoilt, and so has no vote. */
static size_t step_count(const gpu_comm_t *comm) {
    const size_t steps = comm->messages->exchange.steps;
    return steps ? steps + guard_vote_steps(comm) : 1;
}

/* A captured step may allocate bounce buffers. */
static redop_status_t post_step(const exchange_t *exchange, const call_t *call) {
    if (!is_captured(call))
        return exchange_post(exchange, call->step);
    const int mode = relaxed_capture_enter();
    const redop_status_t status = exchange_post(exchange, call->step);
    relaxed_capture_leave(mode);
    return status;
}

static redop_status_t post_messages(gpu_comm_t *comm, call_t *call) {
    ON_DEVICE(&comm->device);
    exchange_t *exchange = &comm->messages->exchange;
    TRY(call->step == 0 ? order_begin(&comm->order, call->stream) : REDOP_OK);
    if (!comm->messages->nccl)
        return comm_explain(gpu_failure(call->comm));
    comm->messages->in_graphs |= order_is_capturing(&comm->order);
    if (call->step == 0) {
        TRY(plan_call(exchange, call));
        TRY(guard_open(comm, call));
    }
    if (call->step < exchange->steps)
        return post_step(exchange, call);
    return exchange->steps
               ? nccl_status(guard_post_vote(comm, call->stream, call->step - exchange->steps),
                             "the vote")
               : REDOP_OK;
}

static redop_status_t close_without_vote(gpu_comm_t *comm, const call_t *call) {
    ON_DEVICE(&comm->device);
    return guard_close(comm, call, false);
}

/* A call that cannot go on may have written part of its output. */
static redop_status_t give_up(call_t *call, redop_status_t status) {
    saved_error_t cause = {0};
    error_save(&cause, gpu_launched(call, status));
    close_without_vote(gpu_comm(call->comm), call);
    return error_take(&cause);
}

/* NCCL's groups nest, so nothing is launched until the last flush of a step. The lock is held from
 * post to advance, or to a flush that ends the call. */
static redop_status_t post(call_t *call) {
    pthread_mutex_lock(&messages_of(call)->lock);
    nccl.GroupStart();
    redop_status_t status = post_messages(gpu_comm(call->comm), call);
    messages_of(call)->posted = status == REDOP_OK;
    return status;
}

static redop_status_t flush(call_t *call) {
    messages_t *messages = messages_of(call);
    messages->launch = nccl.GroupEnd();
    if (messages->posted &&
        (messages->launch == NCCL_SUCCESS || messages->launch == NCCL_IN_PROGRESS))
        return REDOP_OK;
    pthread_mutex_unlock(&messages->lock);
    /* An abort makes NCCL's calls fail too, and is then the cause. */
    redop_status_t status = comm_explain(gpu_failure(call->comm));
    if (status == REDOP_OK)
        status = messages->posted ? nccl_status(messages->launch, "ncclGroupEnd") : REDOP_TRANSPORT;
    return give_up(call, status);
}

static redop_status_t finish_step(gpu_comm_t *comm, const call_t *call) {
    ON_DEVICE(&comm->device);
    const exchange_t *exchange = &comm->messages->exchange;
    TRY(bounce_end_step(&comm->messages->bounce, call->stream));
    TRY(call->step < exchange->steps ? exchange_finish(exchange, call->step) : REDOP_OK);
    TRY(call->step + 1 == max_size(exchange->steps, 1) ? guard_decide(comm, call) : REDOP_OK);
    return call->step + 1 == step_count(comm) ? guard_close(comm, call, exchange->steps != 0)
                                              : REDOP_OK;
}

static redop_status_t advance(call_t *call, bool *done) {
    messages_t *messages = messages_of(call);
    *done = call->step + 1 == step_count(gpu_comm(call->comm));
    /* Only with NCCL_COMM_BLOCKING=0 is the launch still under way. */
    int result = messages->nccl
                     ? nccl_settle(messages->nccl, NCCL_IN_PROGRESS, comm_deadline(call->comm))
                     : 0;
    pthread_mutex_unlock(&messages->lock);
    if (result != NCCL_SUCCESS)
        gpu_set_failure(call->comm,
                        failure_of_rank(FAILED_IN_TRANSPORT, (uint32_t)call->comm->rank));
    redop_status_t status = nccl_status(result, "NCCL");
    if (status == REDOP_OK)
        status = finish_step(gpu_comm(call->comm), call);
    return status == REDOP_OK ? status : give_up(call, status);
}

static void fail(redop_comm_t comm, uint32_t failure) {
    gpu_set_failure(comm, failure);
    watchdog_wake(gpu_comm(comm));
}

const transport_t message_transport = {.admit = admit,
                                       .post = post,
                                       .flush = flush,
                                       .advance = advance,
                                       .prepare = prepare,
                                       .failure = gpu_failure,
                                       .fail = fail};
