#include "transport/call.h"

#include "base/hash.h"
#include "base/util.h"

void call_signature(const call_t *call, uint32_t signature[SIGNATURE_WORDS]) {
    const shape_t *shape = &call->shape;
    if (call->refused) {
        memset(signature, 0, SIGNATURE_WORDS * sizeof *signature);
        signature[SIGN_COLLECTIVE] = CALL_REFUSED;
        return;
    }
    uint64_t count = shape->count;
    if (shape->offsets)
        count = hash_to_64(
            hash_bytes(HASH_START, shape->offsets, ((size_t)shape->ranks + 1) * sizeof(size_t)));
    signature[SIGN_COLLECTIVE] = shape->collective;
    signature[SIGN_ROOT] = (uint32_t)shape->root;
    signature[SIGN_TYPE] = (uint32_t)call->op.type->id | (uint32_t)call->op.variant->f32_output
                                                             << 16;
    signature[SIGN_OP] = call->op.named->signature ^ (call->op.wire.group ? 1U << 31 : 0);
    signature[SIGN_COUNT_LOW] = (uint32_t)count;
    signature[SIGN_COUNT_HIGH] = (uint32_t)(count >> 32);
}

redop_status_t call_admit(call_t *call) {
    redop_comm_t comm = call->comm;
    redop_status_t status = comm->transport->admit ? comm->transport->admit(call) : REDOP_OK;
    if (status != REDOP_OK && status != REDOP_INVALID && status != REDOP_UNSUPPORTED &&
        !comm->tells_refusals)
        comm->transport->fail(comm, failure_of_rank(FAILED_LOCALLY, (uint32_t)comm->rank));
    return status;
}
