#include "dropin/nccl/forward.h"

#include <redop/interpose.h>

#include "dropin/nccl/report.h"

/* NCCL drops an empty collective, and refuses any call while it is still launching the last. */
static redop_comm_t orderer_of(const nccl_call_t *call, const comm_t *comm) {
    bool launches = call->count || call->kind >= CALL_SEND;
    return comm && launches && !atomic_load(&comm->owes_mark) ? atomic_load(&comm->redop) : NULL;
}

static int mark(comm_t *comm, redop_stream_t stream, int result) {
    if (result == NCCL_IN_PROGRESS) {
        comm_owe_mark(comm, stream);
        return result;
    }
    redop_status_t status = redop_comm_after_nccl(atomic_load(&comm->redop), stream);
    return result == NCCL_SUCCESS ? report(status) : result;
}

int forward_alone(const nccl_call_t *call, comm_t *comm) {
    redop_comm_t redop = orderer_of(call, comm);
    if (!redop)
        return call_forward(call);
    int result = report(redop_comm_before_nccl(redop, call->stream));
    return mark(comm, call->stream, result == NCCL_SUCCESS ? call_forward(call) : result);
}

/* Holds the communicator in `list` if this is its first call that launches. */
static int begin_once(comm_t **list, const nccl_call_t *call) {
    comm_t *comm = comm_find(call->comm);
    redop_comm_t redop = comm && !comm->forwarding.is_listed ? orderer_of(call, comm) : NULL;
    if (!redop) {
        comm_release(comm);
        return NCCL_SUCCESS;
    }
    comm->forwarding = (forwarding_t){true, call->stream, *list};
    *list = comm;
    return report(redop_comm_before_nccl(redop, call->stream));
}

int forward_and_end_group(const nccl_call_t *calls, size_t count) {
    comm_t *list = NULL;
    int failure = NCCL_SUCCESS;
    for (const nccl_call_t *call = calls; call < calls + count && accepted(failure); call++)
        if (call_enqueues(call) && !call->served)
            failure = begin_once(&list, call);
    for (const nccl_call_t *call = calls; call < calls + count && accepted(failure); call++)
        if (call_enqueues(call) && !call->served)
            failure = call_forward(call);
    int result = real.GroupEnd();
    result = accepted(failure) ? report_nccl(result) : failure;
    while (list) {
        comm_t *comm = list;
        list = comm->forwarding.next;
        comm->forwarding.is_listed = false;
        result = mark(comm, comm->forwarding.stream, result);
        comm_release(comm);
    }
    return result;
}
