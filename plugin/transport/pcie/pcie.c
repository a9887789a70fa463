/* The PCIe transport's table of functions: the peer transport's stages, and the CPU's part. */
#include "transport/pcie/pcie.h"

#include "base/util.h"
#include "transport/peer/stages.h"

static bool suits_cpu(const pcie_t *pcie, const call_t *call) {
    if (call->plan.is_ll || call->op.wire.group || !pcie->cpu_collectives[call->shape.collective] ||
        call_input_bytes(call) < pcie->cpu_least_bytes)
        return false;
    const int op = general_op_index(call->op.variant);
    return op >= 0 && op < CPU_JOB_OPS && pcie->cpu_ops[op];
}

static bool may_be_captured(const call_t *call) {
    device_scope_t scope;
    const bool is_captured = device_enter(&scope, &gpu_comm(call->comm)->device) != REDOP_OK ||
                             stream_is_capturing(call->stream);
    device_leave(&scope);
    return is_captured;
}

/* Each tile of this rank's shard is a job. */
static size_t jobs_of(const call_t *call) {
    const work_shape_t shape = peer_work_shape(&call->plan);
    const int rank = call->comm->rank;
    const size_t own = call->shape.offsets
                           ? shape_output(&call->shape, rank).count
                           : shard_of(&shape, (uint32_t)rank, (uint32_t)call->comm->ranks).count;
    return divide_up(own, shape.tile);
}

/* The threads hear of every call before any is launched, since a later launch may block. */
static void plan(call_t *calls, size_t count) {
    const pcie_t *pcie = gpu_comm(calls->comm)->pcie;
    peer_plan(calls, count);
    for (call_t *call = calls; pcie->threads && call < calls + count; call++) {
        call->folds_on_cpu = !call_is_idle(call) && suits_cpu(pcie, call);
        if (call->folds_on_cpu)
            fold_threads_announce(pcie->threads, jobs_of(call), may_be_captured(call));
    }
}

static void fail(redop_comm_t base, uint32_t failure) {
    const host_heap_t *heap = &gpu_comm(base)->pcie->heap;
    gpu_set_failure(base, failure);
    for (int r = 0; r < base->ranks; r++) {
        scratch_header_t *header = (scratch_header_t *)host_heap_part(heap, r);
        uint32_t none = 0;
        __atomic_compare_exchange_n(&header->failure, &none, gpu_failure(base), false,
                                    __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    }
}

const transport_t pcie_transport = {.admit = peer_admit,
                                    .plan = plan,
                                    .advance = peer_advance,
                                    .prepare = peer_prepare,
                                    .failure = gpu_failure,
                                    .fail = fail,
                                    .is_fused = true};
