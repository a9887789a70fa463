#include "transport/cpu/comm.h"

void host_set_failure(redop_comm_t base, uint32_t failure) {
    host_comm_t *comm = host_comm(base);
    unsigned none = 0;
    if (comm->node.regions)
        node_fail(&comm->node, failure);
    else
        atomic_compare_exchange_strong(&comm->failure, &none, failure);
    redop_comm_t gpu = __atomic_load_n(&comm->gpu, __ATOMIC_ACQUIRE);
    if (gpu)
        gpu->transport->fail(gpu, failure);
}

redop_status_t host_fail(host_comm_t *comm, uint32_t failure) {
    host_set_failure(&comm->base, failure);
    return comm_explain(host_failure(&comm->base));
}

bool call_is_eager(const host_comm_t *comm, const call_t *call) {
    const shape_t *shape = &call->shape;
    if (!comm->eager || shape->collective != REDUCE || op_travelling_size(&call->op))
        return false;
    const size_t tiny = 1024, most_for_one_core = 256 << 10; /* in a node the root folds all */
    size_t bytes = shape->count * shape->in_size;
    return (comm->trusts_op || (call->op.named->traits & OP_BUILT_IN)) && bytes <= PARCEL_BYTES &&
           shape->count * call->op.variant->layout.acc_size <= LETTER_BYTES &&
           (bytes <= tiny || !comm->node.regions ||
            bytes * (size_t)shape->ranks <= most_for_one_core);
}

handshake_t handshake_make(const call_t *call, unsigned buffers) {
    uint32_t digest = digest_of_args(call->op.bytes, (uint32_t)call_compared_args_size(call));
    handshake_t handshake = {.buffers = buffers & 7, .shared_args = digest & 0x1fffffff};
    call_signature(call, handshake.signature);
    return handshake;
}

static uint32_t objection_to(const handshake_t *handshake, uint32_t rank,
                             const handshake_t *of_first, uint32_t first) {
    if (handshake->buffers == BUFFERS_FAILED || of_first->buffers == BUFFERS_FAILED)
        return failure_of_rank(FAILED_LOCALLY, of_first->buffers == BUFFERS_FAILED ? first : rank);
    uint32_t mismatch =
        compare_signatures(of_first->signature, first, handshake->signature, rank, SIGNATURE_WORDS);
    if (mismatch)
        return mismatch;
    /* Arguments on a device are compared once on the host, or by the GPU's communicator. */
    if ((handshake->buffers | of_first->buffers) == BUFFERS_READY &&
        handshake->shared_args != of_first->shared_args)
        return failure_word(FAILED_MISMATCH, first, rank, SIGN_SHARED_ARGS);
    return 0;
}

void handshake_compare(uint32_t *objection, const handshake_t *handshake, int rank,
                       const handshake_t *of_first, int first, unsigned *heard) {
    *heard |= handshake->buffers;
    if (!*objection)
        *objection = objection_to(handshake, (uint32_t)rank, of_first, (uint32_t)first);
}

redop_status_t handshake_explain(uint32_t objection) {
    if (failure_kind(objection) == FAILED_LOCALLY)
        return FAIL(REDOP_TRANSPORT,
                    "rank %u refused the call or could not prepare it, and its own error says why",
                    failure_reporter(objection));
    return objection ? comm_explain(objection) : REDOP_OK;
}
