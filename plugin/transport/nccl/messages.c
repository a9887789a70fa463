/* A call on the NCCL transport: plan/exchange.c with NCCL as the carrier. */
#include "transport/nccl/messages.h"

#include "base/util.h"
#include "transport/nccl/carrier.h"
#include "transport/nccl/fusion.h"
#include "transport/nccl/letters.h"
#include "transport/nccl/team_work.h"
#include "transport/nccl/watchdog.h"

static path_t path_of(const exchange_t *exchange, const network_t *network) {
    if (network->has_teams)
        return exchange->is_short ? VIA_NODES_FUSED_ONE_SHOT : VIA_NODES_FUSED;
    return exchange->scheme != BY_FLAT     ? VIA_NODES
           : exchange->plan.shares_results ? VIA_NCCL_TWO_SHOT
                                           : VIA_NCCL_ONE_SHOT;
}

static redop_status_t plan_call(exchange_t *exchange, call_t *call) {
    const gpu_comm_t *comm = gpu_comm(call->comm);
    *exchange = (exchange_t){.context = call, .is_short = true};
    if (call->shape.count) {
        *exchange = call_exchange(call, nccl_carrier(comm), &comm->messages->network);
        TRY(exchange_plan(exchange));
    }
    call->path = path_of(exchange, &comm->messages->network);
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

static redop_status_t load_all(const gpu_comm_t *comm, const op_t *op, bool takes_general) {
    const network_t *network = &comm->messages->network;
    TRY(network->has_teams ? team_work_load(comm, op, takes_general) : REDOP_OK);
    return exchange_each_fold(network, load_fold, &(loading_t){comm, op, takes_general});
}

static redop_status_t prepare(redop_comm_t base, const op_t *op) {
    const gpu_comm_t *comm = gpu_comm(base);
    ON_DEVICE(&comm->device);
    return load_all(comm, op, false);
}

/* This plan is not kept: it points into the call, which a group moves or makes part of another. */
static redop_status_t admit(call_t *call) {
    const gpu_comm_t *comm = gpu_comm(call->comm);
    ON_DEVICE(&comm->device);
    exchange_t exchange;
    TRY(gpu_check_buffers(call));
    TRY(plan_call(&exchange, call));
    return load_all(comm, &call->op, true);
}

/* The call that goes over the network. */
static call_t *running(call_t *call) {
    return call->fused_calls ? &messages_of(call)->fusion.call : call;
}

/* A call's steps are the exchange's, and then the vote's. A call without data has only letters. */
static size_t step_count(const gpu_comm_t *comm) {
    const exchange_t *exchange = &comm->messages->exchange;
    return exchange->is_short ? max_size(exchange->steps, 1)
                              : exchange->steps + letters_vote_steps(&comm->messages->network);
}

/* The members compare their calls, and one that has failed fails the others. */
static redop_status_t meet_team(const gpu_comm_t *comm, const call_t *call) {
    const butterfly_t *b = &comm->messages->network.butterfly;
    if (!comm->messages->network.has_teams)
        return REDOP_OK;
    const subtree_t team = {.first_rank = b->rank / b->team * b->team, .ranks = b->ranks};
    TRY(team_work_add(call, &(team_move_t){.gathers = true, .subtree = team, .receiver = -1}));
    return team_work_launch(call, false);
}

static redop_status_t post_exchange(gpu_comm_t *comm, const call_t *call, size_t step) {
    messages_t *messages = comm->messages;
    const exchange_t *exchange = &messages->exchange;
    messages->step_messages = 0;
    if (exchange->steps == 0) {
        TRY(meet_team(comm, call));
        return letters_post(comm, call, EVERY_LEVEL);
    }
    TRY(!exchange->is_short && step == 0 ? letters_post(comm, call, EVERY_LEVEL) : REDOP_OK);
    TRY(exchange_post(exchange, step));
    const bool is_teams = messages->network.has_teams &&
                          (step == 0 || step == (size_t)messages->network.butterfly.levels);
    TRY(exchange->is_short && !is_teams ? letters_post(comm, call, (int)step) : REDOP_OK);
    return team_work_launch(call, messages->step_messages != 0);
}

static redop_status_t begin_call(gpu_comm_t *comm, call_t *call) {
    comm->messages->fusion.call.recv = NULL;
    TRY(fusion_visit_streams(call));
    TRY(order_begin(&comm->order, call->stream));
    comm->messages->in_graphs |= order_is_capturing(&comm->order);
    TRY(call->fused_calls ? fusion_pack(call) : REDOP_OK);
    return plan_call(&comm->messages->exchange, running(call));
}

static redop_status_t post_messages(gpu_comm_t *comm, call_t *call) {
    ON_DEVICE(&comm->device);
    const exchange_t *exchange = &comm->messages->exchange;
    TRY(call->step == 0 ? begin_call(comm, call) : REDOP_OK);
    if (!comm->messages->nccl)
        return comm_explain(gpu_failure(call->comm));
    if (call->step > 0 && call->step >= exchange->steps)
        return letters_post_vote(comm, running(call), call->step - exchange->steps);
    if (!order_is_capturing(&comm->order))
        return post_exchange(comm, running(call), call->step);
    const int mode = relaxed_capture_enter(); /* A captured step may allocate bounce buffers. */
    const redop_status_t status = post_exchange(comm, running(call), call->step);
    relaxed_capture_leave(mode);
    return status;
}

static redop_status_t end_call(gpu_comm_t *comm, call_t *call) {
    ON_DEVICE(&comm->device);
    const bool is_packed = call->fused_calls && running(call)->recv;
    TRY(fork_join(&comm->messages->team_work.fork, call->stream));
    TRY(gpu_close_call(comm, is_packed ? running(call) : call, comm->messages->state));
    TRY(is_packed ? fusion_unpack(call) : REDOP_OK);
    TRY(order_end(&comm->order, call->stream));
    return fusion_visit_streams(call);
}

/* A call that cannot go on may have written part of its output. */
static redop_status_t give_up(call_t *call, redop_status_t status) {
    messages_t *messages = messages_of(call);
    saved_error_t cause = {0};
    error_save(&cause, gpu_launched(call, status));
    messages->team_work.count = messages->letters.message_count[false] =
        messages->letters.message_count[true] = 0;
    end_call(gpu_comm(call->comm), call);
    return error_take(&cause);
}

/* NCCL's groups nest, so nothing is launched until the last flush of a step. The lock is held from
 * post to advance, or to a flush that ends the call. */
static redop_status_t post(call_t *call) {
    if (call->launched)
        return REDOP_OK;
    pthread_mutex_lock(&messages_of(call)->lock);
    nccl.GroupStart();
    redop_status_t status = post_messages(gpu_comm(call->comm), call);
    messages_of(call)->posted = status == REDOP_OK;
    return status;
}

static redop_status_t flush(call_t *call) {
    if (call->launched)
        return REDOP_OK;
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

static redop_status_t finish_step(gpu_comm_t *comm, call_t *call) {
    ON_DEVICE(&comm->device);
    const exchange_t *exchange = &comm->messages->exchange;
    TRY(bounce_end_step(&comm->messages->bounce, call->stream));
    TRY(letters_open(comm, call));
    TRY(call->step < exchange->steps ? exchange_finish(exchange, call->step) : REDOP_OK);
    TRY(fork_join(&comm->messages->team_work.fork, call->stream));
    if (call->step + 1 < step_count(comm))
        return REDOP_OK;
    /* Results that a team has gathered stand or fall by each member's vote. */
    if (!exchange->is_short && call->shape.collective != REDUCE_SCATTER)
        TRY(meet_team(comm, running(call)));
    return end_call(comm, call);
}

static redop_status_t advance(call_t *call, bool *done) {
    messages_t *messages = messages_of(call);
    *done = call->launched || call->step + 1 == step_count(gpu_comm(call->comm));
    if (call->launched)
        return REDOP_OK;
    /* Only with NCCL_COMM_BLOCKING=0 is the launch still under way. */
    int result = messages->nccl
                     ? nccl_settle(messages->nccl, NCCL_IN_PROGRESS, comm_deadline(call->comm))
                     : 0;
    pthread_mutex_unlock(&messages->lock);
    if (result != NCCL_SUCCESS)
        gpu_set_failure(call->comm,
                        failure_of_rank(FAILED_IN_TRANSPORT, (uint32_t)call->comm->rank));
    redop_status_t status = nccl_status(result, "NCCL");
    status = status == REDOP_OK
                 ? finish_step(gpu_comm(call->comm), call)
                 : FAIL(status, "%s; the communicator has failed", redop_last_error());
    return status == REDOP_OK ? status : give_up(call, status);
}

static void fail(redop_comm_t comm, uint32_t failure) {
    gpu_set_failure(comm, failure);
    watchdog_wake(gpu_comm(comm));
}

const transport_t message_transport = {.admit = admit,
                                       .plan = fusion_plan,
                                       .post = post,
                                       .flush = flush,
                                       .advance = advance,
                                       .prepare = prepare,
                                       .failure = gpu_failure,
                                       .fail = fail};
