#include "handle/create.h"

#include "base/settings.h"
#include "base/util.h"
#include "cpu/form.h"
#include "cpu/isa.h"
#include "cuda/kernels.h"
#include "op/plugin.h"
#include "op/wire.h"

static redop_status_t describe_with_cc(variant_t *variant) {
    TRY(host_form_load(variant));
    variant->layout = atomic_load(&variant->host_form)->layout;
    return REDOP_OK;
}

/* Either compiler can tell a user's op's layout. Ask the one that is likelier to be needed. */
static redop_status_t describe(variant_t *variant, bool for_gpu) {
    atomic_store(&variant->host_form, registry_builtin_form(variant->definition, variant->type));
    if (atomic_load(&variant->host_form))
        return describe_with_cc(variant);
    if (for_gpu)
        return kernel_describe(variant);
    bool has_gpu = driver_bind() == REDOP_OK;
    redop_status_t status = has_gpu ? kernel_describe(variant) : describe_with_cc(variant);
    if (status != REDOP_MISSING)
        return status;
    saved_error_t first = {0};
    error_save(&first, status);
    status = has_gpu ? describe_with_cc(variant) : kernel_describe(variant);
    if (status == REDOP_MISSING)
        return error_take(&first);
    free(first.text);
    return status;
}

static redop_status_t find_variant(variant_t **variant, definition_t *definition,
                                   const type_t *type, bool f32_output, bool for_gpu) {
    if ((*variant = registry_find_variant(definition, type, f32_output)))
        return REDOP_OK;
    variant_t described = {.definition = definition, .type = type, .f32_output = f32_output};
    TRY(describe(&described, for_gpu));
    if (f32_output && described.layout.own_out)
        return FAIL(REDOP_UNSUPPORTED,
                    "op \"%s\" has an output type of its own; drop REDOP_OUTPUT_F32",
                    definition->name);
    if (f32_output)
        described.layout.out_size = sizeof(float);
    if ((definition->traits & OP_AVERAGES) &&
        (type->kind & (REDOP_KIND_WIDE | REDOP_KIND_COMPLEX))) {
        TRY(registry_find(&definition, "sum"));
        described.plain_sum = registry_builtin_form(definition, type);
    }
    return registry_add_variant(variant, &described);
}

static void fix_mask(op_t *op) {
    uint64_t sign =
        op->type->kind == REDOP_KIND_SIGNED ? UINT64_C(1) << (8 * op->type->size - 1) : 0;
    uint64_t mask = op->named->traits & OP_GREATEST_BY_MASK ? ~sign : sign;
    memcpy(op->bytes, &mask, sizeof mask); /* little-endian, as every GPU's host is */
    op->fixed_args = op->given = true;
}

static redop_status_t check_pair(const definition_t *definition, const type_t *type,
                                 bool f32_output) {
    if (!(definition->takes & type->kind)) {
        char types[256];
        type_list(types, sizeof types, definition->takes);
        return FAIL(REDOP_UNSUPPORTED, "op \"%s\" does not take %s; it takes %s", definition->name,
                    type->name, types);
    }
    if (f32_output && type->kind != REDOP_KIND_NARROW)
        return FAIL(REDOP_UNSUPPORTED, "REDOP_OUTPUT_F32 is for f16, bf16 and fp8 input, not %s",
                    type->name);
    return REDOP_OK;
}

redop_status_t op_resolve(op_t *op, const char *name, redop_type_t type_id, unsigned flags,
                          bool for_gpu) {
    settings_t settings;
    definition_t *definition;
    const type_t *type;
    if (!name)
        return FAIL(REDOP_INVALID, "the op's name is NULL");
    TRY(settings_read(&settings));
    TRY(plugins_load_listed(settings.plugins));
    TRY(registry_find(&definition, name));
    TRY(type_require(&type, type_id));
    bool f32_output = (flags & REDOP_OUTPUT_F32) && type_id != REDOP_F32;
    if (definition->refusal)
        return FAIL(REDOP_COMPILE, "op \"%s\" is refused: %s", name, definition->refusal);
    TRY(check_pair(definition, type, f32_output));
    TRY(flags & REDOP_WIRE_INT8 ? wire_check_pair(definition, type) : REDOP_OK);

    *op = (op_t){.magic = OP_MAGIC,
                 .named = definition,
                 .type = type,
                 .wire.group = flags & REDOP_WIRE_INT8 ? settings_wire_group(&settings, 1) : 0,
                 .isa = (int)min_size(settings.cpu_isa, (size_t)isa_widest())};
    if (!(definition->compiled & type->kind) &&
        (definition->traits & (OP_ARGMIN_ON_INTEGERS | OP_ARGMAX_ON_INTEGERS)))
        TRY(registry_find(&definition,
                          definition->traits & OP_ARGMIN_ON_INTEGERS ? "argmin" : "argmax"));
    bool as_unsigned = !(definition->compiled & type->kind) ||
                       ((definition->traits & OP_KEEPS_BITS) && !f32_output);
    if (as_unsigned && (definition->traits & (OP_LEAST_BY_MASK | OP_GREATEST_BY_MASK))) {
        fix_mask(op);
        TRY(registry_find(&definition, "minmax"));
    }
    return find_variant(&op->variant, definition, as_unsigned ? type_unsigned(type->size) : type,
                        f32_output, for_gpu);
}
