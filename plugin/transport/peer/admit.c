/* Checking a call's buffers and loading its kernels, before anything has started. */
#include "transport/peer/multimem.h"
#include "transport/peer/stages.h"

redop_status_t peer_kernel(kernel_choice_t *kernel, gpu_comm_t *comm, const op_t *op, bool is_ll,
                           bool takes_general) {
    const kernel_key_t key = peer_kernel_key(op, is_ll, comm->base.ranks);
    kernel->general_op = -1;
    if (!is_ll && multimem_takes(comm, op))
        return multimem_get(&kernel->function, comm, op);
    return takes_general ? kernel_choose(kernel, &key, &comm->device)
                         : kernel_get(&kernel->function, &key, &comm->device);
}

redop_status_t peer_load(gpu_comm_t *comm, const op_t *op, bool takes_general) {
    kernel_choice_t kernel;
    if (op_takes_ll(op))
        TRY(peer_kernel(&kernel, comm, op, true, takes_general));
    return peer_kernel(&kernel, comm, op, false, takes_general);
}

redop_status_t peer_prepare(redop_comm_t base, const op_t *op) {
    gpu_comm_t *comm = gpu_comm(base);
    ON_DEVICE(&comm->device);
    return peer_load(comm, op, false);
}

/* Both protocols are loaded, because the rest of the group decides between them. */
redop_status_t peer_admit(call_t *call) {
    gpu_comm_t *comm = gpu_comm(call->comm);
    ON_DEVICE(&comm->device);
    TRY(gpu_check_buffers(call));
    return peer_load(comm, &call->op, true);
}
