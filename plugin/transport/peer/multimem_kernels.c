/* Which ops and types a switch can reduce, and their kernels. */
#include <redop/detail/multimem_forms.h>

#include "base/util.h"
#include "cuda/nvrtc.h"
#include "transport/peer/multimem.h"

#define LIST_FORM(op, TYPE, type, how, as, registers) {#op, REDOP_##TYPE},
static const struct {
    const char *op;
    redop_type_t type;
} forms[] = {REDOP_MULTIMEM_FORMS(LIST_FORM) REDOP_MULTIMEM_FP8_FORMS(LIST_FORM)};

enum { FIRST_FP8_SM = 100 };

static bool has_form(const char *op, redop_type_t type) {
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        if (forms[i].type == type && strcmp(forms[i].op, op) == 0)
            return true;
    return false;
}

/* GPUs on one switch are of one architecture, so every rank answers alike. */
bool multimem_takes(const gpu_comm_t *comm, const op_t *op) {
    const variant_t *variant = op->variant;
    if (!comm->peer->multimem || !variant->definition->switch_form || variant->f32_output ||
        op->wire.group)
        return false;
    bool stand_in = comm->peer->multimem == MULTIMEM_STAND_IN;
    bool wraps = (op->named->traits & OP_AVERAGES) &&
                 (op->type->kind & (REDOP_KIND_SIGNED | REDOP_KIND_UNSIGNED));
    bool too_early = op->type->size == 1 && !stand_in && comm->device.sm < FIRST_FP8_SM;
    return !wraps && !too_early && has_form(variant->definition->switch_form, variant->type->id);
}

redop_status_t multimem_get(gpu_function_t *kernel, const gpu_comm_t *comm, const op_t *op) {
    static const kernel_kind_t kind = {.header = "collective/multimem",
                                       .function = "redop_multimem",
                                       .numbers = {"REDOP_SWITCH_MEAN", "REDOP_SWITCH_STAND_IN"},
                                       .words = {"REDOP_SWITCH_OP"}};
    const definition_t *definition = op->variant->definition;
    const bool stand_in = comm->peer->multimem == MULTIMEM_STAND_IN;
    const kernel_key_t key = {op->variant,
                              &kind,
                              comm->base.ranks,
                              {(definition->traits & OP_AVERAGES) != 0, stand_in},
                              {definition->switch_form}};
    device_t target = comm->device;
    if (op->type->size == 1 && !stand_in)
        target.sm |= SM_SPECIFIC;
    return kernel_get(kernel, &key, &target);
}
