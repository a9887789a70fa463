/* The public calls that make, change and free a redop_t. */
#include <redop/interpose.h>

#include "base/error.h"
#include "base/util.h"
#include "cuda/device.h"
#include "handle/create.h"
#include "kernels/wire/abi.h"

enum {
    KNOWN_FLAGS = REDOP_OUTPUT_F32 | REDOP_DATA_ON_DEVICE | REDOP_WIRE_INT8,
    MAX_STRUCT_BYTES = 4096
};

/* A caller built against a later header may pass a longer struct, if what we don't know is zero. */
static redop_status_t read_args(redop_args_t *args, const redop_args_t *given) {
    *args = (redop_args_t){0};
    if (!given)
        return REDOP_OK;
    if (given->size < sizeof *args || given->size > MAX_STRUCT_BYTES)
        return FAIL(REDOP_INVALID, "args.size is %zu; set it to sizeof(redop_args_t)", given->size);
    bool unknown = (given->flags & ~(unsigned)KNOWN_FLAGS) != 0;
    for (size_t i = sizeof *args; i < given->size; i++)
        unknown |= ((const char *)given)[i] != 0;
    if (unknown)
        return FAIL(REDOP_INVALID, "args has flags or fields that redop %s does not know",
                    redop_version());
    *args = *given;
    return REDOP_OK;
}

static size_t data_size(const op_t *op) { return op->fixed_args ? 0 : op_args_size(op); }

static bool data_required(const op_t *op) {
    return data_size(op) && !(op->named->traits & OP_DIVIDES);
}

static redop_status_t check_data(const op_t *op, const redop_args_t *args) {
    const char *name = op->named->name, *type = op->type->name;
    size_t size = data_size(op);
    if (!args->data && (data_required(op) || args->data_size || args->sources))
        return size ? FAIL(REDOP_INVALID, "op \"%s\" on %s needs args.data, of %zu bytes", name,
                           type, size)
                    : FAIL(REDOP_INVALID, "args.data is NULL, but data_size or sources is set");
    if (!args->data)
        return REDOP_OK;
    if (size == 0)
        return FAIL(REDOP_INVALID, "op \"%s\" takes no args.data", name);
    if (args->data_size != size)
        return FAIL(REDOP_INVALID, "op \"%s\" on %s takes %zu bytes of args.data, not %zu%s", name,
                    type, size, args->data_size,
                    (op->named->traits & OP_BUILT_IN) && op->type->kind == REDOP_KIND_NARROW
                        ? ": it is a float, the accumulator's type"
                        : "");
    if (args->sources > INT32_MAX)
        return FAIL(REDOP_INVALID, "args.sources is %zu, more than a fold can have", args->sources);
    if (args->sources && !op_travelling_size(op))
        return FAIL(REDOP_INVALID,
                    "op \"%s\" has no arguments per source, as its prepare takes none; set "
                    "args.sources to 0",
                    name);
    return REDOP_OK;
}

/* Leaves `op` as it was if it fails. */
static redop_status_t take_args(op_t *op, const redop_args_t *args) {
    TRY(check_data(op, args));
    if (op->fixed_args)
        return REDOP_OK;
    op_t next = *op;
    bool on_host = args->data && !(args->flags & REDOP_DATA_ON_DEVICE);
    if (on_host && pointer_device(args->data) >= 0)
        return FAIL(REDOP_INVALID, "args.data is device memory; add REDOP_DATA_ON_DEVICE");
    next.given = args->data != NULL;
    next.narrow_scalar = false;
    next.device = on_host ? NULL : args->data;
    next.sources = args->sources;
    next.each = NULL;
    memset(next.bytes, 0, op_args_size(op)); /* REDOP_CHECK compares them, given or not */
    if (on_host) {
        memcpy(next.bytes, args->data, args->data_size);
        if (op_divides_by_zero(&next))
            return FAIL(REDOP_INVALID, "the divisor of op \"%s\" is zero", op->named->name);
    }
    if (on_host && args->sources) {
        if (!(next.each = malloc(args->sources * args->data_size)))
            return FAIL_NO_MEMORY();
        memcpy(next.each, args->data, args->sources * args->data_size);
    }
    free(op->each);
    *op = next;
    return REDOP_OK;
}

redop_status_t redop_create(redop_t *op, const char *name, redop_type_t type,
                            const redop_args_t *given) {
    if (!op)
        return FAIL(REDOP_INVALID, "redop_create: op is NULL");
    *op = NULL;
    redop_args_t args;
    op_t made;
    TRY(read_args(&args, given));
    TRY(op_resolve(&made, name, type, args.flags, false));
    TRY(take_args(&made, &args));
    if (!(*op = malloc(sizeof made))) {
        free(made.each);
        return FAIL_NO_MEMORY();
    }
    **op = made;
    return REDOP_OK;
}

redop_status_t redop_set_args(redop_t op, const redop_args_t *given) {
    redop_args_t args;
    TRY(op_check(op, "redop_set_args"));
    TRY(read_args(&args, given));
    if ((args.flags & REDOP_OUTPUT_F32) && !op->variant->f32_output && op->type->id != REDOP_F32)
        return FAIL(REDOP_INVALID, "redop_set_args cannot add REDOP_OUTPUT_F32; create another op");
    if ((args.flags & REDOP_WIRE_INT8) && !op->wire.group)
        return FAIL(REDOP_INVALID, "redop_set_args cannot add REDOP_WIRE_INT8; create another op");
    return take_args(op, &args);
}

redop_status_t redop_follow_wire(redop_t op, int group, int scatters) {
    TRY(op_check(op, __func__));
    if (!op->wire.group)
        return FAIL(REDOP_INVALID, "%s: the op was made without REDOP_WIRE_INT8", __func__);
    if (group < 0 || group > WIRE_MOST_GROUP || (group & (group - 1)))
        return FAIL(REDOP_INVALID, "%s: the group is %d; use 0, or a power of two up to %d",
                    __func__, group, WIRE_MOST_GROUP);
    op->wire = (op_wire_t){group ? group : op->wire.group, scatters};
    return REDOP_OK;
}

redop_status_t redop_clone(redop_t *copy, redop_t op) {
    TRY(op_check(op, "redop_clone"));
    if (!copy)
        return FAIL(REDOP_INVALID, "redop_clone: copy is NULL");
    size_t each_bytes = op->each ? op->sources * op_args_size(op) : 0;
    char *each = each_bytes ? malloc(each_bytes) : NULL;
    if ((each_bytes && !each) || !(*copy = malloc(sizeof *op))) {
        free(each);
        return FAIL_NO_MEMORY();
    }
    **copy = *op;
    (*copy)->each = each ? memcpy(each, op->each, each_bytes) : NULL;
    return REDOP_OK;
}

redop_status_t redop_destroy(redop_t op) {
    if (!op)
        return REDOP_OK;
    TRY(op_check(op, "redop_destroy"));
    *(volatile uint32_t *)&op->magic = 0; /* or the store before free would be dropped */
    free(op->each);
    free(op);
    return REDOP_OK;
}

redop_status_t redop_get_info(redop_t op, redop_info_t *info) {
    TRY(op_check(op, "redop_get_info"));
    if (!info || info->size < sizeof *info)
        return FAIL(REDOP_INVALID, "info is NULL, or info.size is not sizeof(redop_info_t)");
    *info = (redop_info_t){.size = info->size,
                           .name = op->named->name,
                           .type = op->type->id,
                           .input_size = op_in_size(op),
                           .output_size = op_out_size(op),
                           .data_size = data_size(op),
                           .data_required = data_required(op),
                           .input_is_struct = (int)op->variant->layout.own_in,
                           .output_is_own_type = (int)op->variant->layout.own_out};
    return REDOP_OK;
}

redop_status_t redop_describe(const char *name, redop_type_t type, redop_info_t *info) {
    op_t op;
    TRY(op_resolve(&op, name, type, 0, false));
    return redop_get_info(&op, info);
}
