/* What the routes share, and the route of a single rank. */
#include "transport/gpu/comm.h"

#include "base/util.h"
#include "cuda/fold.h"
#include "transport/nccl/bracket.h"
#include "transport/nccl/watchdog.h"

redop_status_t gpu_check_buffers(const call_t *call) {
    const device_t *device = &gpu_comm(call->comm)->device;
    TRY(check_device_buffer(device, call->send, call_input_bytes(call), call->stream,
                            "the send buffer"));
    if (call->recv != call->send)
        TRY(check_device_buffer(device, call->recv, call_output_bytes(call), call->stream,
                                "the receive buffer"));
    size_t args_bytes = call->op.narrow_scalar ? call->op.type->size : op_args_size(&call->op);
    return check_device_buffer(device, call->op.device, call->op.device ? args_bytes : 0,
                               call->stream, "args.data");
}

uint32_t gpu_failure(redop_comm_t comm) {
    return __atomic_load_n(&gpu_comm(comm)->status->failure, __ATOMIC_RELAXED);
}

void gpu_set_failure(redop_comm_t comm, uint32_t failure) {
    uint32_t none = 0;
    __atomic_compare_exchange_n(&gpu_comm(comm)->status->failure, &none, failure, false,
                                __ATOMIC_SEQ_CST, __ATOMIC_RELAXED);
}

redop_status_t gpu_launched(const call_t *call, redop_status_t status) {
    if (status == REDOP_OK)
        return REDOP_OK;
    saved_error_t cause = {0};
    error_save(&cause, status);
    call->comm->transport->fail(call->comm,
                                failure_of_rank(FAILED_LOCALLY, (uint32_t)call->comm->rank));
    return error_take(&cause);
}

redop_status_t gpu_on_device(redop_comm_t comm, redop_status_t (*action)(gpu_comm_t *, void *),
                             void *data) {
    device_scope_t scope;
    TRY(device_enter(&scope, &gpu_comm(comm)->device));
    redop_status_t status = action(gpu_comm(comm), data);
    device_leave(&scope);
    return status;
}

static redop_status_t drain(gpu_comm_t *comm, void *unused) {
    (void)unused;
    int mode = relaxed_capture_enter();
    redop_status_t status = order_drain(&comm->order);
    relaxed_capture_leave(mode);
    return status;
}

redop_status_t redop_comm_drain(redop_comm_t comm) {
    TRY(comm_check(comm, "redop_comm_drain"));
    return comm->blocks_the_caller ? REDOP_OK : gpu_on_device(comm, drain, NULL);
}

static redop_status_t around_nccl(redop_comm_t comm, redop_stream_t stream, const char *function,
                                  redop_status_t (*step)(order_t *, redop_stream_t)) {
    device_scope_t scope;
    TRY(comm_check(comm, function));
    if (comm->blocks_the_caller)
        return REDOP_OK;
    TRY(device_enter(&scope, &gpu_comm(comm)->device));
    redop_status_t status = step(&gpu_comm(comm)->order, stream);
    device_leave(&scope);
    return status;
}

redop_status_t redop_comm_before_nccl(redop_comm_t comm, redop_stream_t stream) {
    return around_nccl(comm, stream, __func__, order_begin);
}

redop_status_t redop_comm_after_nccl(redop_comm_t comm, redop_stream_t stream) {
    return around_nccl(comm, stream, __func__, order_end);
}

static redop_status_t release(gpu_comm_t *comm, void *unused) {
    (void)unused;
    int mode = relaxed_capture_enter();
    message_abandon(comm);
    if (comm->order.device)
        order_drain(&comm->order);
    if (comm->stream)
        cu.StreamSynchronize(comm->stream);
    watchdog_stop(comm); /* only now, since the wait above may have needed it */
    order_destroy(&comm->order);
    peer_disconnect(comm);
    message_disconnect(comm);
    /* Nothing tells when NCCL's thread has given up a launch, so that keeps these two. */
    if (comm->stream && comm->stuck != STUCK_IN_NCCL)
        cu.StreamDestroy(comm->stream);
    if (comm->status && comm->stuck != STUCK_IN_NCCL)
        cu.MemFreeHost(comm->status);
    if (comm->check_values)
        cu.MemFreeHost(comm->check_values);
    relaxed_capture_leave(mode);
    return REDOP_OK;
}

static void *destroy(void *data) {
    gpu_comm_t *comm = data;
    if (comm->device.context && gpu_on_device(&comm->base, release, NULL) != REDOP_OK) {
        watchdog_stop(comm); /* CUDA has shut down, and taken the rest with it. */
        order_destroy(&comm->order);
    }
    sockets_close(&comm->sockets);
    free(comm);
    return NULL;
}

/* A kernel of a set-up that was given up runs until the caller aborts its communicator. */
static void *destroy_when_idle(void *data) {
    gpu_comm_t *comm = data;
    int result = cu.CtxSetCurrent(comm->device.context);
    relaxed_capture_enter();
    message_abandon(comm);
    while (result == 0 && (result = cu.StreamQuery(comm->stream)) == GPU_NOT_READY) {
        sleep_microseconds(10000);
        result = 0;
    }
    return result == 0 ? destroy(comm) : NULL;
}

void gpu_destroy(redop_comm_t comm) {
    pthread_t thread;
    if (!gpu_comm(comm)->stuck)
        destroy(comm);
    else if (pthread_create(&thread, NULL, destroy_when_idle, comm) == 0)
        pthread_detach(thread);
}

redop_status_t gpu_load_fold(const gpu_comm_t *comm, const op_t *op, subtree_t subtree,
                             bool takes_general) {
    const kernel_key_t key = gpu_fold_key(op->variant, subtree);
    kernel_choice_t kernel;
    if (key.ranks == 0)
        TRY(kernel_get(&kernel.function, NULL, KERNEL_PUT, 0, &comm->device));
    return takes_general
               ? kernel_choose(&kernel, &key, &comm->device)
               : kernel_get(&kernel.function, key.variant, key.kind, key.ranks, &comm->device);
}

static redop_status_t load_local(gpu_comm_t *comm, void *op) {
    return gpu_load_fold(comm, op, whole_tree(1), false);
}

static redop_status_t prepare_local(redop_comm_t comm, const op_t *op) {
    return gpu_on_device(comm, load_local, (void *)op);
}

static redop_status_t check_and_load_local(gpu_comm_t *comm, void *data) {
    call_t *call = data;
    call->path = VIA_LOCAL;
    TRY(gpu_check_buffers(call));
    return gpu_load_fold(comm, &call->op, whole_tree(1), true);
}

static redop_status_t admit_local(call_t *call) {
    return gpu_on_device(call->comm, check_and_load_local, call);
}

/* One rank still prepares, finishes and rounds. */
static redop_status_t launch_local(gpu_comm_t *comm, void *data) {
    const call_t *call = data;
    fold_launch_t launch = {.device = &comm->device,
                            .stream = call->stream,
                            .max_blocks = INT32_MAX,
                            .takes_general = true,
                            .status = comm->status,
                            .failure = failure_of_rank(FAILED_ZERO_DIVISOR, 0)};
    TRY(order_begin(&comm->order, call->stream));
    TRY(gpu_fold(&launch, &call->op, whole_tree(1), (const void *[]){call->send}, call->recv,
                 call->shape.count));
    bool can_fail = call->op.device && op_required_bits(&call->op);
    return can_fail ? bracket_close(comm, call, false) : order_end(&comm->order, call->stream);
}

static redop_status_t advance_local(call_t *call, bool *done) {
    *done = true;
    return gpu_launched(call, gpu_on_device(call->comm, launch_local, call));
}

const transport_t local_transport = {.admit = admit_local,
                                     .advance = advance_local,
                                     .prepare = prepare_local,
                                     .failure = gpu_failure,
                                     .fail = gpu_set_failure,
                                     .destroy = gpu_destroy};
