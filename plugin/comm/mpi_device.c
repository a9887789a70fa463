/* Device buffers on an MPI communicator. If every rank's are on a GPU the call runs there, over an
 * NCCL communicator made on first need. Otherwise, or if NCCL cannot start, they go through the
 * host. No device pointer ever reaches MPI. */
#include <redop/interpose.h>

#include "base/log.h"
#include "base/patience.h"
#include "base/util.h"
#include "comm/group.h"
#include "comm/mpi_calls.h"
#include "mpi/copy.h"
#include "transport/gpu/comm.h"
#include "transport/lockstep.h"

bool device_involved(const call_t *call) {
    return driver_in_use() && (call->op.device || pointer_device(call->send) >= 0 ||
                               (call_output_bytes(call) && pointer_device(call->recv) >= 0));
}

static redop_status_t start_nccl(host_comm_t *comm, device_t *device, int ordinal, nccl_id_t *id) {
    TRY(device_open(device, ordinal));
    TRY(nccl_load());
    return comm->base.rank == 0 ? NCCL(GetUniqueId, id) : REDOP_OK;
}

redop_status_t nccl_from_link(host_comm_t *comm, nccl_comm_t *made, int ordinal) {
    device_t device = {0};
    device_scope_t scope;
    nccl_id_t id = {0};
    TRY(link_agree(comm, start_nccl(comm, &device, ordinal, &id), &id, sizeof id));
    memcpy(&id, comm->records[0].payload, sizeof id);
    redop_status_t status = device_enter(&scope, &device);
    if (status == REDOP_OK)
        status = nccl_create(made, comm->base.ranks, &id, comm->base.rank, 0);
    device_leave(&scope);
    status = link_agree(comm, status, NULL, 0);
    if (status != REDOP_OK && *made) {
        nccl.CommAbort(*made);
        *made = NULL;
    }
    return status;
}

static void connect_gpu(host_comm_t *comm, int ordinal) {
    redop_comm_t gpu = NULL;
    unsigned flags = comm->base.timeout_seconds ? 0 : REDOP_COMM_PATIENT;
    redop_status_t status = nccl_from_link(comm, &comm->nccl, ordinal);
    if (status == REDOP_OK)
        status = link_agree(comm, redop_comm_create_nccl_with(&gpu, comm->nccl, flags), NULL, 0);
    comm->gpu_ordinal = ordinal;
    comm->gpu_refused = status != REDOP_OK;
    if (comm->gpu_refused && comm->base.rank == 0)
        log_line("device buffers go through the host, because %s", redop_last_error());
    if (comm->gpu_refused)
        redop_comm_destroy(gpu);
    else
        __atomic_store_n(&comm->gpu, gpu, __ATOMIC_RELEASE);
}

void device_disconnect(host_comm_t *comm) {
    bool failed = comm->gpu && comm->gpu->transport->failure(comm->gpu);
    redop_comm_destroy(comm->gpu);
    if (comm->nccl && failed)
        nccl.CommAbort(comm->nccl);
    else if (comm->nccl)
        nccl_destroy(comm->nccl);
}

/* The GPU that holds all of the call's buffers, or -1. */
static int home_device(const host_comm_t *comm, const call_t *call) {
    int ordinal = pointer_device(call->send);
    bool together = !call_output_bytes(call) || pointer_device(call->recv) == ordinal;
    bool reachable = !comm->gpu_refused && (!comm->gpu || comm->gpu_ordinal == ordinal);
    return together && reachable ? ordinal : -1;
}

static redop_status_t await_stream(host_comm_t *comm, redop_stream_t stream) {
    patience_t patience = {.timeout_seconds = comm->base.timeout_seconds};
    int result;
    while ((result = cu.StreamQuery(stream)) == GPU_NOT_READY) {
        if (comm->bridge->progress(comm->link))
            host_fail(comm, failure_of_rank(FAILED_IN_TRANSPORT, (uint32_t)comm->base.rank));
        if (!patience_spin(&patience) && !patience_yield(&patience))
            host_fail(comm, failure_of_rank(FAILED_TIMEOUT, (uint32_t)comm->base.rank));
    }
    return driver_status(result, "the reduction on the GPU");
}

static redop_status_t launch_and_wait(gpu_comm_t *gpu, call_t *call) {
    ON_DEVICE(&gpu->device);
    call_t inner = *call;
    host_comm_t *comm = host_comm(call->comm);
    inner.comm = &gpu->base;
    inner.step = 0;
    inner.group = 0; /* Earlier calls have ended, and a buffer here may be our own. */
    __atomic_store(&gpu->base.timeout_seconds, &comm->base.timeout_seconds, __ATOMIC_RELAXED);
    TRY(call_admit(&inner));
    TRY(call_run(&inner));
    call->path = inner.path;
    TRY(await_stream(comm, call->stream));
    uint32_t failure = gpu->base.transport->failure(&gpu->base);
    return failure ? host_fail(comm, failure) : REDOP_OK;
}

static redop_status_t run_on_gpu(host_comm_t *comm, call_t *call) {
    saved_error_t error = {0};
    if (error_save(&error, launch_and_wait(gpu_comm(comm->gpu), call)) != REDOP_OK)
        host_fail(comm, failure_of_rank(FAILED_LOCALLY, (uint32_t)comm->base.rank));
    return error_take(&error);
}

typedef struct {
    call_t call;
    char *in, *out;
} staged_t;

static redop_status_t stage(staged_t *staged) {
    call_t *call = &staged->call;
    size_t in_bytes = call_input_bytes(call), out_bytes = call_output_bytes(call);
    if (call->op.device) {
        TRY(copy_anywhere(call->op.bytes, call->op.device, op_args_size(&call->op), call->stream));
        if (op_divides_by_zero(&call->op))
            return FAIL(REDOP_INVALID, "the divisor, in device memory, is zero");
    }
    if (pointer_device(call->send) >= 0) {
        if (!(staged->in = malloc(in_bytes)))
            return FAIL_NO_MEMORY();
        TRY(copy_anywhere(staged->in, call->send, in_bytes, call->stream));
        call->send = staged->in;
    }
    if (out_bytes && pointer_device(call->recv) >= 0 &&
        !(call->recv = staged->out = malloc(out_bytes)))
        return FAIL_NO_MEMORY();
    return REDOP_OK;
}

static redop_status_t run_through_host(host_comm_t *comm, call_t *call) {
    staged_t staged = {.call = *call};
    saved_error_t error = {0};
    if (error_save(&error, stage(&staged)) != REDOP_OK) {
        host_decline(comm, call, error.status);
    } else {
        bool done = error_save(&error, host_run_ready(comm, &staged.call)) == REDOP_OK;
        call->path = staged.call.path;
        if (staged.out && (done || host_failure(&comm->base)))
            error_save(&error, copy_anywhere(call->recv, staged.out, call_output_bytes(call),
                                             call->stream));
    }
    free(staged.in);
    free(staged.out);
    return error_take(&error);
}

redop_status_t device_run(host_comm_t *comm, call_t *call) {
    int ordinal = call_is_eager(comm, call) ? -1 : home_device(comm, call);
    if (ordinal >= 0) {
        unsigned heard;
        TRY(host_run(comm, call, BUFFERS_ON_DEVICE, &heard));
        if (heard == BUFFERS_ON_DEVICE && !comm->gpu)
            connect_gpu(comm, ordinal);
        if (heard == BUFFERS_ON_DEVICE && comm->gpu)
            return run_on_gpu(comm, call);
    }
    return run_through_host(comm, call);
}
