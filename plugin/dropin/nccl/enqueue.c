/* The wrappers of the calls that put work on a stream. */
#include <redop/interpose.h>

#include "dropin/nccl/connect.h"
#include "dropin/nccl/forward.h"
#include "dropin/nccl/group.h"
#include "dropin/nccl/ops.h"
#include "dropin/nccl/report.h"

/* A call that NCCL will refuse goes to it at once, for its own message and so that the group fails
 * before any of it has run. So does one with no peer to wait for, which NCCL does not put off. */
static int pass_to_group(nccl_call_t *call, bool op_is_known) {
    int ranks;
    bool waits = op_is_known && nccl.CommCount(call->comm, &ranks) == NCCL_SUCCESS && ranks > 1 &&
                 call_check(call, ranks) == REDOP_OK;
    return waits ? group_add(call) : call_forward(call);
}

/* Ranks whose settings differ may not agree on which reductions are NCCL's, so all of those fail.
 */
static int pass_on(nccl_call_t *call, bool op_is_known) {
    comm_t *comm = comm_find(call->comm);
    int result = comm && call_reduces(call) && !comm->falls_back && comm->set_up.status != REDOP_OK
                     ? report(error_repeat(&comm->set_up))
                 : group_is_open() ? pass_to_group(call, op_is_known)
                                   : forward_alone(call, comm);
    comm_release(comm);
    return result;
}

/* Holds the communicator, if NCCL would take a call on it now. ncclCommCount makes NCCL's own check
 * and leaves its message, but is too slow to ask every time. */
static int hold_ready(comm_t **held, nccl_comm_t key) {
    int state, ranks;
    comm_t *comm = *held = comm_find(key);
    if (comm && comm->ranks && real.CommGetAsyncError(key, &state) == NCCL_SUCCESS &&
        state == NCCL_SUCCESS)
        return NCCL_SUCCESS;
    comm_release(comm);
    TRY_NCCL(report_nccl(nccl.CommCount(key, &ranks)));
    if (!(*held = comm_get(key)))
        return report(FAIL_NO_MEMORY());
    (*held)->ranks = ranks;
    return NCCL_SUCCESS;
}

/* NCCL lets one rank make an empty call alone, so it must not start set-up. */
static int serve_empty(const nccl_call_t *call) {
    redop_count_handled();
    return call->config && call->type < NCCL_TYPES ? call_pass(call) : NCCL_SUCCESS;
}

static int serve(nccl_call_t *call) {
    comm_t *comm;
    TRY_NCCL(hold_ready(&comm, call->comm));
    bool declines = call_falls_to_nccl(call, comm);
    /* NCCL does not put off a single rank's collectives, so ours must keep their place among them.
     */
    bool at_once = call->count && !declines && (!group_is_open() || comm->ranks == 1) &&
                   (atomic_load(&comm->redop) || !connect_is_due(comm, call));
    redop_status_t status = call_check(call, comm->ranks);
    if (status == REDOP_OK && at_once && (status = call_check_comm(comm)) == REDOP_OK)
        status = call_serve(call, comm, call->stream);
    comm_release(comm);
    if (status != REDOP_OK || at_once)
        return report(status);
    if (!declines)
        return call->count ? group_add(call) : serve_empty(call);
    call_give_to_nccl(call);
    return pass_on(call, true);
}

/* The cause may be this rank's alone: a file, a library, a setting. The other ranks are told,
 * since they would wait in the call or in set-up. */
static int refuse(const nccl_call_t *call, int result) {
    int ranks;
    if (call->count && ops_served_elsewhere(call) &&
        nccl.CommCount(call->comm, &ranks) == NCCL_SUCCESS && ranks > 1)
        group_add(&(nccl_call_t){.kind = CALL_REFUSED, .comm = call->comm, .stream = call->stream});
    return result;
}

static int route(nccl_call_t *call) {
    bool op_is_known = true;
    TRY_NCCL(comm_enter(call->comm));
    redop_status_t chosen = call_reduces(call) ? ops_choose(call, &op_is_known) : REDOP_OK;
    if (chosen != REDOP_OK)
        return refuse(call, report(chosen));
    return call->served ? serve(call) : pass_on(call, op_is_known);
}

static int submit(nccl_call_t *call) {
    int result = route(call);
    return result == NCCL_SUCCESS ? result : group_note(result);
}

static int collective(call_kind_t kind, BUFFERS, int op, int root, QUEUE, CONFIG) {
    return submit(&(nccl_call_t){.kind = kind,
                                 .comm = comm,
                                 .stream = stream,
                                 .send = send,
                                 .recv = recv,
                                 .count = count,
                                 .type = type,
                                 .op = op,
                                 .root = root,
                                 .config = config});
}

int ncclAllReduce(BUFFERS, int op, QUEUE) {
    return collective(CALL_ALLREDUCE, send, recv, count, type, op, 0, comm, stream, NULL);
}

int ncclAllReduceConfig(BUFFERS, int op, QUEUE, CONFIG) {
    return collective(CALL_ALLREDUCE, send, recv, count, type, op, 0, comm, stream, config);
}

int ncclReduce(BUFFERS, int op, int root, QUEUE) {
    return collective(CALL_REDUCE, send, recv, count, type, op, root, comm, stream, NULL);
}

int ncclReduceConfig(BUFFERS, int op, int root, QUEUE, CONFIG) {
    return collective(CALL_REDUCE, send, recv, count, type, op, root, comm, stream, config);
}

int ncclReduceScatter(BUFFERS, int op, QUEUE) {
    return collective(CALL_REDUCE_SCATTER, send, recv, count, type, op, 0, comm, stream, NULL);
}

int ncclReduceScatterConfig(BUFFERS, int op, QUEUE, CONFIG) {
    return collective(CALL_REDUCE_SCATTER, send, recv, count, type, op, 0, comm, stream, config);
}

int ncclBroadcast(BUFFERS, int root, QUEUE) {
    return collective(CALL_BROADCAST, send, recv, count, type, 0, root, comm, stream, NULL);
}

int ncclBroadcastConfig(BUFFERS, int root, QUEUE, CONFIG) {
    return collective(CALL_BROADCAST, send, recv, count, type, 0, root, comm, stream, config);
}

int ncclAllGather(BUFFERS, QUEUE) {
    return collective(CALL_ALLGATHER, send, recv, count, type, 0, 0, comm, stream, NULL);
}

int ncclAllGatherConfig(BUFFERS, QUEUE, CONFIG) {
    return collective(CALL_ALLGATHER, send, recv, count, type, 0, 0, comm, stream, config);
}

int ncclAlltoAll(BUFFERS, QUEUE) {
    return collective(CALL_ALLTOALL, send, recv, count, type, 0, 0, comm, stream, NULL);
}

int ncclAlltoAllConfig(BUFFERS, QUEUE, CONFIG) {
    return collective(CALL_ALLTOALL, send, recv, count, type, 0, 0, comm, stream, config);
}

int ncclGather(BUFFERS, int root, QUEUE) {
    return collective(CALL_GATHER, send, recv, count, type, 0, root, comm, stream, NULL);
}

int ncclGatherConfig(BUFFERS, int root, QUEUE, CONFIG) {
    return collective(CALL_GATHER, send, recv, count, type, 0, root, comm, stream, config);
}

int ncclScatter(BUFFERS, int root, QUEUE) {
    return collective(CALL_SCATTER, send, recv, count, type, 0, root, comm, stream, NULL);
}

int ncclScatterConfig(BUFFERS, int root, QUEUE, CONFIG) {
    return collective(CALL_SCATTER, send, recv, count, type, 0, root, comm, stream, config);
}

int ncclBcast(void *buffer, size_t count, int type, int root, QUEUE) {
    return collective(CALL_BROADCAST, buffer, buffer, count, type, 0, root, comm, stream, NULL);
}

int ncclSend(const void *send, size_t count, int type, int peer, QUEUE) {
    return collective(CALL_SEND, send, NULL, count, type, 0, peer, comm, stream, NULL);
}

int ncclRecv(void *recv, size_t count, int type, int peer, QUEUE) {
    return collective(CALL_RECV, NULL, recv, count, type, 0, peer, comm, stream, NULL);
}

int ncclPutSignal(const void *send, size_t count, int type, int peer, void *window, size_t offset,
                  int signal, int context, unsigned flags, QUEUE) {
    remote_t remote = {window, offset, signal, context, flags};
    return submit(&(nccl_call_t){.kind = CALL_PUT,
                                 .comm = comm,
                                 .stream = stream,
                                 .send = send,
                                 .count = count,
                                 .type = type,
                                 .root = peer,
                                 .remote = &remote});
}

int ncclSignal(int peer, int signal, int context, unsigned flags, QUEUE) {
    remote_t remote = {.signal = signal, .context = context, .flags = flags};
    return submit(&(nccl_call_t){
        .kind = CALL_SIGNAL, .comm = comm, .stream = stream, .root = peer, .remote = &remote});
}

int ncclWaitSignal(int count, signal_wait_t *waits, QUEUE) {
    return submit(&(nccl_call_t){
        .kind = CALL_WAIT, .comm = comm, .stream = stream, .count = (size_t)count, .waits = waits});
}
