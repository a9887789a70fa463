/* The wrappers that follow the life of communicators, windows and ops. */
#include "dropin/nccl/connect.h"
#include "dropin/nccl/group.h"
#include "dropin/nccl/ops.h"
#include "dropin/nccl/report.h"

int ncclCommRevoke(nccl_comm_t comm, int flags) {
    TRY_NCCL(report(real_bind()));
    if (flags == 0 && real.CommRevoke)
        comm_stop_and_wait(comm);
    return REAL(CommRevoke, comm, flags);
}

/* Our kernels must end before NCCL frees memory, which waits for the device; and NCCL's must end
 * before we do. */
int ncclCommAbort(nccl_comm_t key) {
    TRY_NCCL(report(real_bind()));
    if (key)
        group_drop(key);
    comm_t *comm = comm_find(key);
    if (comm)
        comm_abort(comm);
    int result = REAL(CommAbort, key);
    if (comm)
        group_add(&(nccl_call_t){.kind = CALL_DISPOSE, .aborted = comm});
    return result;
}

/* These two stay behind the calls of their group. */
int ncclCommFinalize(nccl_comm_t comm) {
    TRY_NCCL(comm_enter(comm));
    return comm ? group_add(&(nccl_call_t){.kind = CALL_FINALIZE, .comm = comm}) : NCCL_SUCCESS;
}

int ncclCommDestroy(nccl_comm_t comm) {
    TRY_NCCL(comm_enter(comm));
    return comm ? group_add(&(nccl_call_t){.kind = CALL_DESTROY, .comm = comm}) : NCCL_SUCCESS;
}

static int state_of(comm_t *comm, int nccls) {
    /* The program polls a revoked or shrunk communicator until it reports success. */
    if (!accepted(nccls) || comm_is_stopped(comm))
        return nccls;
    if (atomic_load(&comm->late_error))
        return atomic_load(&comm->late_error);
    redop_comm_t redop = atomic_load(&comm->redop);
    int failure = redop ? report(redop_comm_status(redop)) : NCCL_SUCCESS;
    if (failure != NCCL_SUCCESS) /* so that a watchdog's polling prints it once */
        atomic_store(&comm->late_error, failure);
    return failure != NCCL_SUCCESS ? failure : nccls;
}

/* NCCL asks this itself before most calls, set-up's and destroy's among them, and must hear only of
 * its own state. */
int ncclCommGetAsyncError(nccl_comm_t key, int *state) {
    TRY_NCCL(report(real_bind()));
    if (real_holds_code(__builtin_return_address(0)))
        return real.CommGetAsyncError(key, state);
    comm_t *comm = state ? comm_find(key) : NULL;
    int result = NCCL_SUCCESS;
    /* Asking NCCL would race with the background thread, as it joins a finished job. */
    if (comm && atomic_load(&comm->busy))
        *state = NCCL_IN_PROGRESS;
    else if ((result = REAL(CommGetAsyncError, key, state)) == NCCL_SUCCESS && comm)
        *state = comm_pay_mark(comm) ? state_of(comm, *state) : NCCL_IN_PROGRESS;
    comm_release(comm);
    return result;
}

/* Registration is collective already, so the ranks can agree here and later calls need not. */
int ncclCommWindowRegister(nccl_comm_t comm, void *buffer, size_t bytes, void **window, int flags) {
    TRY_NCCL(comm_enter(comm));
    int result = REAL(CommWindowRegister, comm, buffer, bytes, window, flags);
    bool symmetric = (flags & NCCL_SYMMETRIC) && !(flags & WINDOW_NETWORK_ONLY);
    if (!accepted(result) || !symmetric || !nccl.GetPeerDevicePointer || !ops_any_served())
        return result;
    int state = NCCL_IN_PROGRESS;
    if (!group_is_open())
        real.CommGetAsyncError(comm, &state);
    int added = group_add(&(nccl_call_t){.kind = CALL_ADOPT_WINDOW,
                                         .comm = comm,
                                         .recv = buffer,
                                         .count = bytes,
                                         .window = window,
                                         .window_is_made = state != NCCL_IN_PROGRESS});
    return accepted(added) ? result : added;
}

int ncclCommWindowDeregister(nccl_comm_t key, void *window) {
    TRY_NCCL(report(real_bind()));
    if (!real_holds_code(__builtin_return_address(0))) {
        comm_enter(key);
        comm_t *comm = comm_find(key);
        if (comm)
            connect_drop_window(comm, window);
        comm_release(comm);
    }
    return REAL(CommWindowDeregister, key, window);
}

int ncclRedOpDestroy(int op, nccl_comm_t comm) {
    TRY_NCCL(comm_enter(comm));
    if (ops_forget(comm, op) && group_uses_op(comm, op))
        return group_add(&(nccl_call_t){.kind = CALL_DESTROY_OP, .comm = comm, .op = op});
    return REAL(RedOpDestroy, op, comm);
}
