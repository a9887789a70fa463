/* The public calls that order other work with a GPU communicator's calls. MPI's have always ended.
 */
#include "transport/gpu/comm.h"

redop_status_t redop_comm_drain(redop_comm_t comm) {
    TRY(comm_check(comm, __func__));
    if (comm->blocks_the_caller)
        return REDOP_OK;
    ON_DEVICE(&gpu_comm(comm)->device);
    int mode = relaxed_capture_enter();
    redop_status_t status = order_drain(&gpu_comm(comm)->order);
    relaxed_capture_leave(mode);
    return status;
}

static redop_status_t around_nccl(redop_comm_t comm, redop_stream_t stream, const char *function,
                                  redop_status_t (*step)(order_t *, redop_stream_t)) {
    TRY(comm_check(comm, function));
    if (comm->blocks_the_caller)
        return REDOP_OK;
    ON_DEVICE(&gpu_comm(comm)->device);
    return step(&gpu_comm(comm)->order, stream);
}

redop_status_t redop_comm_before_nccl(redop_comm_t comm, redop_stream_t stream) {
    return around_nccl(comm, stream, __func__, order_begin);
}

redop_status_t redop_comm_after_nccl(redop_comm_t comm, redop_stream_t stream) {
    return around_nccl(comm, stream, __func__, order_end);
}

redop_status_t redop_comm_share_order(redop_comm_t comm, redop_comm_t with) {
    TRY(comm_check(comm, __func__));
    TRY(comm_check(with, __func__));
    if (comm->blocks_the_caller || comm->context != with->context)
        return FAIL(REDOP_INVALID, "%s: the communicators must be NCCL's, on one GPU", __func__);
    ON_DEVICE(&gpu_comm(comm)->device);
    TRY(order_share(&gpu_comm(comm)->order, &gpu_comm(with)->order));
    comm->shared_order = with->shared_order = gpu_comm(with)->order.shared;
    return REDOP_OK;
}
