/* Which ops and types a switch can reduce, and their kernels. */
#include <redop/detail/multimem_forms.h>

#include "base/util.h"
#include "cuda/nvrtc.h"
#include "transport/peer/multimem.h"

#define KIND(op, mean, stand_in)                                                                   \
    {                                                                                              \
        "collective/multimem", "redop_multimem",                                                   \
            "#define REDOP_SWITCH_OP " #op "\n#define REDOP_SWITCH_MEAN " #mean                    \
            "\n#define REDOP_SWITCH_STAND_IN " #stand_in                                           \
    }
#define THROUGH(op, mean)                                                                          \
#op, { KIND(op, mean, 0), KIND(op, mean, 1) }

/* Integer min and max arrive here as minmax. */
static const struct {
    const char *ours, *switch_op;
    kernel_kind_t kinds[2];
} ops[] = {{"sum", THROUGH(add, 0)},        {"premulsum", THROUGH(add, 0)},
           {"sumpostdiv", THROUGH(add, 0)}, {"avg", THROUGH(add, 1)},
           {"min", THROUGH(min, 0)},        {"minmax", THROUGH(min, 0)},
           {"max", THROUGH(max, 0)},        {"band", THROUGH(bit_and, 0)},
           {"bor", THROUGH(bit_or, 0)},     {"bxor", THROUGH(bit_xor, 0)}};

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
const kernel_kind_t *multimem_find_kernel(const gpu_comm_t *comm, const op_t *op) {
    const variant_t *variant = op->variant;
    bool stand_in = comm->peer->multimem == MULTIMEM_STAND_IN;
    bool wraps = (op->named->traits & OP_AVERAGES) &&
                 (op->type->kind & (REDOP_KIND_SIGNED | REDOP_KIND_UNSIGNED));
    bool too_early = op->type->size == 1 && !stand_in && comm->device.sm < FIRST_FP8_SM;
    if (variant->f32_output || wraps || too_early)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        if (strcmp(ops[i].ours, variant->definition->name) == 0 &&
            has_form(ops[i].switch_op, variant->type->id))
            return &ops[i].kinds[stand_in];
    return NULL;
}

redop_status_t multimem_get(gpu_function_t *kernel, const gpu_comm_t *comm, const op_t *op) {
    device_t target = comm->device;
    if (op->type->size == 1 && comm->peer->multimem == MULTIMEM_ON)
        target.sm |= SM_SPECIFIC;
    return kernel_get(kernel, op->variant, multimem_find_kernel(comm, op), comm->base.ranks,
                      &target);
}
