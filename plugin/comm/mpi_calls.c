/* A call on an MPI communicator runs to its end inside `advance`. */
#include "comm/mpi_calls.h"

#include <redop/interpose.h>

#include "base/trace.h"
#include "base/util.h"
#include "cpu/form.h"
#include "handle/create.h"

void redop_comm_trust_op(redop_comm_t comm, int trusted) { host_comm(comm)->trusts_op = trusted; }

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
        !(base->paths_taken >> VIA_SHM_ONE_SHOT & 1) || host_failure(base))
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

void host_destroy(redop_comm_t base) {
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

const transport_t host_transport = {
    .advance = advance, .prepare = prepare, .failure = host_failure, .fail = host_set_failure};
