/* The transport of an MPI communicator: a call runs to its end inside `advance`. */
#include "transport/cpu/comm.h"

#include <redop/interpose.h>

#include "base/trace.h"
#include "base/util.h"
#include "cpu/form.h"
#include "handle/create.h"

static uint32_t failure_of(redop_comm_t base) {
    host_comm_t *comm = host_comm(base);
    uint32_t failure = atomic_load_explicit(&comm->failure, memory_order_relaxed);
    if (!failure && comm->node.regions)
        failure = atomic_load_explicit(node_failure(&comm->node), memory_order_relaxed);
    return failure;
}

static void fail(redop_comm_t base, uint32_t failure) {
    host_comm_t *comm = host_comm(base);
    unsigned none = 0;
    if (comm->node.regions)
        node_fail(&comm->node, failure);
    else
        atomic_compare_exchange_strong(&comm->failure, &none, failure);
    redop_comm_t gpu = __atomic_load_n(&comm->gpu, __ATOMIC_ACQUIRE);
    if (gpu)
        gpu->transport->fail(gpu, failure);
}

redop_status_t host_fail(host_comm_t *comm, uint32_t failure) {
    fail(&comm->base, failure);
    return comm_explain(failure_of(&comm->base));
}

bool call_is_eager(const host_comm_t *comm, const call_t *call) {
    const shape_t *shape = &call->shape;
    if (!comm->eager || shape->collective != REDUCE || op_travelling_size(&call->op))
        return false;
    const size_t tiny = 1024, most_for_one_core = 256 << 10; /* in a node the root folds all */
    size_t bytes = shape->count * shape->in_size;
    return (comm->trusts_op || (call->op.named->traits & OP_BUILT_IN)) && bytes <= PARCEL_BYTES &&
           shape->count * call->op.variant->layout.acc_size <= LETTER_BYTES &&
           (bytes <= tiny || !comm->node.regions ||
            bytes * (size_t)shape->ranks <= most_for_one_core);
}

void redop_comm_trust_op(redop_comm_t comm, int trusted) { host_comm(comm)->trusts_op = trusted; }

greeting_t greeting_make(const call_t *call, unsigned buffers) {
    uint32_t digest = digest_of_args(call->op.bytes, (uint32_t)call_compared_args_size(call));
    greeting_t greeting = {.buffers = buffers & 7, .shared_args = digest & 0x1fffffff};
    call_signature(call, greeting.signature);
    return greeting;
}

static uint32_t objection_to(const greeting_t *greeting, uint32_t rank, const greeting_t *of_first,
                             uint32_t first) {
    if (greeting->buffers == BUFFERS_FAILED || of_first->buffers == BUFFERS_FAILED)
        return failure_of_rank(FAILED_LOCALLY, of_first->buffers == BUFFERS_FAILED ? first : rank);
    for (uint32_t word = 0; word < SIGNATURE_WORDS; word++)
        if (greeting->signature[word] != of_first->signature[word])
            return failure_word(FAILED_MISMATCH, first, rank, word);
    /* Arguments on a device are compared once on the host, or by the GPU's communicator. */
    if ((greeting->buffers | of_first->buffers) == BUFFERS_READY &&
        greeting->shared_args != of_first->shared_args)
        return failure_word(FAILED_MISMATCH, first, rank, SIGN_SHARED_ARGS);
    return 0;
}

void greeting_compare(uint32_t *objection, const greeting_t *greeting, int rank,
                      const greeting_t *of_first, int first, unsigned *heard) {
    *heard |= greeting->buffers;
    if (!*objection)
        *objection = objection_to(greeting, (uint32_t)rank, of_first, (uint32_t)first);
}

redop_status_t greeting_explain(uint32_t objection) {
    if (failure_kind(objection) == FAILED_LOCALLY)
        return FAIL(REDOP_TRANSPORT,
                    "rank %u could not compile the op, or bring its buffers to the host; its own "
                    "error says why",
                    failure_reporter(objection));
    return objection ? comm_explain(objection) : REDOP_OK;
}

redop_status_t host_decline(host_comm_t *comm, call_t *call, redop_status_t status) {
    saved_error_t cause = {0};
    unsigned heard;
    error_save(&cause, status);
    host_run(comm, call, BUFFERS_FAILED, &heard);
    return error_take(&cause);
}

redop_status_t redop_comm_decline(redop_comm_t comm) {
    TRY(comm_check(comm, __func__));
    if (comm->transport != &host_transport)
        return FAIL(REDOP_UNSUPPORTED, "%s is for MPI communicators; abort any other", __func__);
    call_t nothing = {.comm = comm};
    TRY(redop_comm_status(comm));
    TRY(op_resolve(&nothing.op, "sum", REDOP_U8, 0, false));
    host_decline(host_comm(comm), &nothing, REDOP_OK);
    return redop_comm_status(comm);
}

redop_status_t host_run_ready(host_comm_t *comm, call_t *call) {
    unsigned heard;
    redop_status_t status =
        call->op.variant->host_form ? REDOP_OK : host_form_load(call->op.variant);
    if (status != REDOP_OK)
        return host_decline(comm, call, status);
    status = host_run(comm, call, BUFFERS_READY, &heard);
    /* Ranks with device buffers have now heard us, and are copying theirs to the host. */
    if (status == REDOP_OK && heard != BUFFERS_READY)
        status = host_run(comm, call, BUFFERS_READY, &heard);
    if (status != REDOP_OK && failure_of(&comm->base) && call_output_bytes(call))
        memset(call->recv, 0xff, call_output_bytes(call));
    return status;
}

static redop_status_t prepare(redop_comm_t comm, const op_t *op) {
    (void)comm;
    return host_form_load(op->variant);
}

static redop_status_t advance(call_t *call, bool *done) {
    *done = true;
    host_comm_t *comm = host_comm(call->comm);
    return call->shape.count && device_involved(call) ? device_run(comm, call)
                                                      : host_run_ready(comm, call);
}

/* The general way costs as much again as a whole small call. */
int redop_comm_try_small(redop_comm_t base, redop_t op, const void *send, void *recv, size_t count,
                         int root, redop_status_t *status) {
    host_comm_t *comm = host_comm(base);
    size_t size = op_in_size(op), bytes = count * size;
    bool receives = root < 0 || root == base->rank;
    /* The first call of a path takes the general way, which logs it. */
    if (count - 1 >= PARCEL_BYTES || root >= base->ranks || !send || op->device ||
        size != op_out_size(op) ||
        (receives && (!recv || (send != recv && ranges_overlap(send, bytes, recv, bytes)))) ||
        !(base->paths_taken >> VIA_SHM_ONE_SHOT & 1) || failure_of(base))
        return false;
    call_t call; /* field by field, since its arguments are long */
    call.comm = base;
    call.shape = (shape_t){.collective = root < 0 ? ALLREDUCE : REDUCE,
                           .ranks = base->ranks,
                           .root = root < 0 ? 0 : root,
                           .count = count,
                           .in_size = size,
                           .out_size = size};
    call.send = send;
    call.recv = recv;
    call.stream = NULL;
    call.max_blocks = 0;
    call.path = VIA_NONE;
    call.step = 0;
    call.refused = false;
    memcpy(&call.op, op, offsetof(op_t, bytes));
    if (op_args_size(op))
        memcpy(call.op.bytes, op->bytes, op_args_size(op));
    if (device_involved(&call))
        return false;
    TRACE(root < 0 ? "redop_allreduce" : "redop_reduce");
    *status = host_run_ready(comm, &call);
    base->last_path = call.path;
    if (comm->counts) /* an atomic add would wait for the stores to shared memory */
        stats_count(call.path);
    return true;
}

static void destroy(redop_comm_t base) {
    host_comm_t *comm = host_comm(base);
    device_disconnect(comm);
    node_detach(&comm->node, true);
    if (comm->link)
        comm->bridge->close(comm->link);
    free((void *)comm->sources);
    free(comm->args);
    free(comm->addresses);
    if (comm->abandoned) { /* kept within reach, so that a leak checker has nothing to say */
        static _Atomic(host_comm_t *) abandoned;
        comm->earlier_abandoned = atomic_exchange(&abandoned, comm);
        return;
    }
    free(comm->records);
    free(comm);
}

const transport_t host_transport = {.advance = advance,
                                    .prepare = prepare,
                                    .failure = failure_of,
                                    .fail = fail,
                                    .destroy = destroy};
