#include "op/wire.h"

#include <float.h>

#include "base/error.h"
#include "kernels/wire/codec.h"

redop_status_t wire_check_pair(const definition_t *definition, const type_t *type) {
    if (!(definition->traits & OP_ADDS))
        return FAIL(REDOP_UNSUPPORTED,
                    "op \"%s\" has no int8 wire; that is for sum, avg, premulsum and sumpostdiv",
                    definition->name);
    if (type->id != REDOP_BF16 && type->id != REDOP_F16 && type->id != REDOP_F32)
        return FAIL(REDOP_UNSUPPORTED, "%s has no int8 wire; that is for bf16, f16 and f32",
                    type->name);
    return REDOP_OK;
}

redop_status_t wire_refuse(const op_t *op, const char *function) {
    return op->wire.group ? FAIL(REDOP_UNSUPPORTED,
                                 "%s has no int8 wire; create \"%s\" without REDOP_WIRE_INT8",
                                 function, op->named->name)
                          : REDOP_OK;
}

static float largest_result(const op_t *op) {
    if (op_out_size(op) == sizeof(float))
        return FLT_MAX;
    return op->type->id == REDOP_F16 ? 0x1.ffcp15F : 0x1.fep127F;
}

wire_stage_t wire_stage_of(const op_t *op, subtree_t subtree) {
    int group = op->wire.group;
    while (group / 2 >= subtree.ranks)
        group /= 2;
    const bool is_quantised = subtree.reads_partials && subtree.span >= group;
    const bool ends_groups = !subtree.writes_partials || subtree.reach >= group;
    const bool encodes = subtree.writes_partials && subtree.writes_coded;
    wire_stage_t stage = {
        .reads_partials = subtree.reads_partials,
        .reads_coded = subtree.reads_coded,
        .writes_partials = subtree.writes_partials,
        .writes_coded = subtree.writes_coded,
        .per_group = (uint8_t)(ends_groups && !is_quantised && !encodes ? group / subtree.span : 0),
        .codes_result = !op->wire.scatters,
        .averages = (op->named->traits & OP_AVERAGES) != 0,
        .largest = largest_result(op)};
    stage.cap = stage.largest / WIRE_SHRINK;
    if (stage.averages) /* ops/avg.h scales bf16 down. */
        stage.cap *= (float)group * (op->type->id == REDOP_BF16 ? 0x1p-16F : 1);
    return stage;
}
