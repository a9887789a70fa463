/* The transport of a single rank, which still prepares, finishes and rounds. */
#include "cuda/fold.h"
#include "transport/gpu/comm.h"

static redop_status_t prepare(redop_comm_t base, const op_t *op) {
    const gpu_comm_t *comm = gpu_comm(base);
    ON_DEVICE(&comm->device);
    return gpu_load_fold(comm, op, whole_tree(1), false);
}

static redop_status_t admit(call_t *call) {
    const gpu_comm_t *comm = gpu_comm(call->comm);
    ON_DEVICE(&comm->device);
    call->path = VIA_LOCAL;
    TRY(gpu_check_buffers(call));
    return gpu_load_fold(comm, &call->op, whole_tree(1), true);
}

static redop_status_t launch(gpu_comm_t *comm, const call_t *call) {
    ON_DEVICE(&comm->device);
    fold_launch_t fold = {.device = &comm->device,
                          .stream = call->stream,
                          .max_blocks = INT32_MAX,
                          .takes_general = true,
                          .status = comm->status,
                          .failure = failure_of_rank(FAILED_ZERO_DIVISOR, 0)};
    TRY(order_begin(&comm->order, call->stream));
    TRY(gpu_fold(&fold, &call->op, whole_tree(1), (const void *[]){call->send}, call->recv,
                 call->shape.count));
    bool can_fail = call->op.device && op_required_bits(&call->op);
    TRY(can_fail ? gpu_close_call(comm, call, NULL) : REDOP_OK);
    return order_end(&comm->order, call->stream);
}

static redop_status_t advance(call_t *call, bool *done) {
    *done = true;
    return gpu_launched(call, launch(gpu_comm(call->comm), call));
}

const transport_t local_transport = {.admit = admit,
                                     .advance = advance,
                                     .prepare = prepare,
                                     .failure = gpu_failure,
                                     .fail = gpu_set_failure,
                                     .is_fused = true};
