/* NCCL's PreMulSum scalar has the element's type; premulsum's has the accumulator's. */
#include <redop/interpose.h>

#include "base/error.h"
#include "op/op.h"

static float widen(redop_type_t type, const void *scalar, size_t size) {
    uint16_t bits = 0;
    memcpy(&bits, scalar, size);
    switch (type) {
    case REDOP_E4M3:
        return redop_widen_e4m3((redop_e4m3_t){(uint8_t)bits});
    case REDOP_E5M2:
        return redop_widen_e5m2((redop_e5m2_t){(uint8_t)bits});
    case REDOP_F16:
        return redop_widen_f16((redop_f16_t){bits});
    default:
        return redop_widen_bf16((redop_bf16_t){bits});
    }
}

redop_status_t redop_set_element_scalar(redop_t op, const void *scalar, int on_device) {
    TRY(op_check(op, "redop_set_element_scalar"));
    size_t size = op->type->size, taken = op_args_size(op);
    bool widens = op->type->kind == REDOP_KIND_NARROW && (op->named->traits & OP_BUILT_IN);
    if (!scalar || taken != (widens ? sizeof(float) : size))
        return FAIL(REDOP_INVALID, "redop_set_element_scalar: %s",
                    scalar ? "the op takes no scalar of its type" : "the scalar is NULL");
    char copy[REDOP_LIMIT_ARGS]; /* Managed memory counts as the host's here. */
    if (!on_device)
        memcpy(copy, widens ? &(float){widen(op->type->id, scalar, size)} : scalar, taken);
    redop_args_t args = {.size = sizeof args,
                         .data = on_device ? scalar : copy,
                         .data_size = taken,
                         .flags = on_device ? REDOP_DATA_ON_DEVICE : 0};
    TRY(redop_set_args(op, &args));
    op->narrow_scalar = widens && on_device;
    return REDOP_OK;
}
