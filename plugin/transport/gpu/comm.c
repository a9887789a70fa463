#include "transport/gpu/comm.h"

#include "base/util.h"
#include "cuda/fold.h"

/* A group's buffers must last until it ends, and mostly come from a few blocks of a pool. */
redop_status_t gpu_check_buffers(const call_t *call) {
    const device_t *device = &gpu_comm(call->comm)->device;
    checked_ranges_t *checked = &gpu_comm(call->comm)->checked;
    if (checked->group != call->group)
        *checked = (checked_ranges_t){.group = call->group};
    TRY(check_device_buffer_near(call->group ? &checked->send : NULL, device, call->send,
                                 call_input_bytes(call), call->stream, "the send buffer"));
    if (call->recv != call->send)
        TRY(check_device_buffer_near(call->group ? &checked->recv : NULL, device, call->recv,
                                     call_output_bytes(call), call->stream, "the receive buffer"));
    return check_device_buffer(device, call->op.device, op_device_args_size(&call->op),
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

redop_status_t gpu_load_fold(const gpu_comm_t *comm, const op_t *op, subtree_t subtree,
                             bool takes_general) {
    const kernel_key_t key = gpu_fold_key(op, subtree);
    kernel_choice_t kernel;
    if (key.ranks == 0)
        TRY(kernel_get(&kernel.function, &(kernel_key_t){.kind = KERNEL_PUT}, &comm->device));
    return takes_general ? kernel_choose(&kernel, &key, &comm->device)
                         : kernel_get(&kernel.function, &key, &comm->device);
}

redop_status_t gpu_launch_guard(const gpu_comm_t *comm, int which, size_t blocks,
                                redop_stream_t stream, void *parameter, size_t bytes) {
    gpu_function_t kernel;
    TRY(kernel_get(&kernel, &(kernel_key_t){.kind = &KERNEL_GUARD[which]}, &comm->device));
    return kernel_launch_early(&comm->device, kernel, blocks, GUARD_THREADS, 0, stream, parameter,
                               bytes);
}

redop_status_t gpu_close_call(gpu_comm_t *comm, const call_t *call, guard_state_t *state) {
    closing_t closing = {comm->status, state, call->recv, call_output_bytes(call)};
    return gpu_launch_guard(comm, GUARD_CLOSE, 1, call->stream, &closing, sizeof closing);
}
