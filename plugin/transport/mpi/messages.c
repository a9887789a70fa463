/* Collectives between nodes: plan/exchange.c with MPI as the carrier. */
#include "base/util.h"
#include "plan/exchange.h"
#include "transport/cpu/comm.h"

static redop_status_t send_bytes(void *context, const void *from, size_t bytes, int peer) {
    host_comm_t *comm = host_comm(((call_t *)context)->comm);
    return link_status(comm, comm->bridge->send(comm->link, from, bytes, peer));
}

static redop_status_t receive_bytes(void *context, void *to, size_t bytes, int peer) {
    host_comm_t *comm = host_comm(((call_t *)context)->comm);
    return link_status(comm, comm->bridge->receive(comm->link, to, bytes, peer));
}

static redop_status_t fold(void *context, subtree_t subtree, const void *const *src, void *dst,
                           size_t count) {
    const call_t *call = context;
    host_fold_subtree(&call->op, host_call_args(host_comm(call->comm), call), subtree, src, dst,
                      count);
    return REDOP_OK;
}

static const carrier_t carrier = {send_bytes, receive_bytes, NULL, fold, NULL};

/* Gathers `size` bytes from each rank, packed, into comm->records. */
static redop_status_t gather_records(host_comm_t *comm, const void *mine, size_t size) {
    memcpy((char *)comm->records + (size_t)comm->base.rank * size, mine, size);
    TRY(link_status(comm, comm->bridge->all_gather(comm->link, comm->records, size)));
    return link_await(comm);
}

static redop_status_t run(host_comm_t *comm, call_t *call, unsigned buffers, unsigned *heard) {
    bool done = false;
    /* Before any other message, whose size would not match if the calls differed. */
    TRY(letters_run(comm, call, buffers, heard, &done));
    if (done || *heard != BUFFERS_READY || call->shape.count == 0)
        return REDOP_OK;
    size_t args_size = op_travelling_size(&call->op);
    if (args_size) {
        TRY(gather_records(comm, call->op.bytes, args_size));
        memcpy(comm->args, comm->records, (size_t)comm->base.ranks * args_size);
    }

    exchange_t exchange = call_exchange(call, &carrier, &comm->network);
    TRY(exchange_plan(&exchange));
    call->path = path_by_message(&exchange);
    for (size_t step = 0; step < exchange.steps; step++) {
        TRY(exchange_post(&exchange, step));
        TRY(link_await(comm));
        TRY(exchange_finish(&exchange, step));
    }
    return REDOP_OK;
}

redop_status_t messages_run(host_comm_t *comm, call_t *call, unsigned buffers, unsigned *heard) {
    if (scratch_borrow(comm) != REDOP_OK) {
        host_fail(comm, failure_of_rank(FAILED_LOCALLY, (uint32_t)comm->base.rank));
        return FAIL_NO_MEMORY();
    }
    redop_status_t status = run(comm, call, buffers, heard);
    scratch_return(comm);
    return status;
}
