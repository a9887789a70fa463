/* redop_scatter_reduce: its checks, and the choice of where to accumulate. */
#include "tensor/scatter.h"

#include "op/wire.h"

/* Whether the fast flag selects other code. If not, both ways share a kernel. */
static bool has_lossy_form(const scatter_t *s) {
    return s->op->adds && (s->dst_type->kind == REDOP_KIND_NARROW || s->dst_type->id == REDOP_F32);
}

static redop_status_t check_atomic_form(const op_t *op) {
    if (op->named->atomic.name)
        return op->type->kind != REDOP_KIND_COMPLEX || op->named->atomic.adds
                   ? REDOP_OK
                   : FAIL(REDOP_UNSUPPORTED, "redop_scatter_reduce: %s takes only sum",
                          op->type->name);
    char names[128] = "";
    const char *name;
    definition_t *other;
    for (size_t i = 0; redop_op_at(i, &name, NULL); i++)
        if (registry_find(&other, name) == REDOP_OK && other->atomic.name)
            list_append(names, sizeof names, name);
    return FAIL(
        REDOP_UNSUPPORTED,
        "redop_scatter_reduce: op \"%s\" has no atomic form; use one of %s, or sort the rows "
        "and call redop_segment_reduce_offsets",
        op->named->name, names);
}

redop_status_t redop_scatter_reduce(redop_t op, const void *src, const void *index,
                                    redop_type_t index_type, size_t count, size_t width, void *dst,
                                    size_t rows, unsigned flags, redop_stream_t stream) {
    TRACE(__func__);
    tensor_call_t call = {.function = __func__, .op = op, .stream = stream};
    TRY(op_check(op, call.function));
    TRY(wire_refuse(op, call.function));
    if (flags & ~(unsigned)(REDOP_SCATTER_IN_F32 | REDOP_SCATTER_FAST))
        return FAIL(REDOP_INVALID,
                    "%s: flags is %#x; the flags are REDOP_SCATTER_IN_F32 and REDOP_SCATTER_FAST",
                    call.function, flags);
    scatter_t s = {
        .src_type = op->type, .src = src, .dst = dst, .count = count, .width = width, .rows = rows};
    TRY(check_atomic_form(op));
    s.op = &op->named->atomic;
    if (op->type->kind == REDOP_KIND_COMPLEX) { /* a row of twice as many reals */
        s.src_type = type_find(op->type->id == REDOP_C64 ? REDOP_F32 : REDOP_F64);
        s.width *= 2;
    }
    s.dst_type = op->variant->f32_output ? type_find(REDOP_F32) : s.src_type;
    s.fast = (flags & REDOP_SCATTER_FAST) && has_lossy_form(&s);

    buffer_t buffers[] = {{"dst", dst, 0, s.dst_type->size},
                          {"src", src, 0, s.src_type->size},
                          {"index", index, 0, 0}};
    TRY(call_extent(&call, &buffers[0].bytes, rows, width, op_out_size(op)));
    TRY(call_extent(&call, &buffers[1].bytes, count, width, op_in_size(op)));
    TRY(call_indices(&call, &s.index, &buffers[2], index_type, count, rows));
    TRY(redop_tensor_status());
    if (count == 0 || width == 0)
        return REDOP_OK;
    TRY(call_begin(&call, buffers, COUNT_OF(buffers)));
    bool widens = flags != REDOP_SCATTER_FAST && s.op->rounds &&
                  s.dst_type->kind == REDOP_KIND_NARROW && rows > 0;
    return call_end(&call, widens ? scatter_in_f32(&call, &s) : scatter_by_atomics(&call, &s));
}
