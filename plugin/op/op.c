#include "op/op.h"

#include "base/error.h"

uint64_t op_required_bits(const op_t *op) {
    if (!(op->named->traits & OP_DIVIDES) || !op->given)
        return 0;
    bool is_float = op->type->kind & (REDOP_KIND_NARROW | REDOP_KIND_WIDE);
    return UINT64_MAX >> (64 - 8 * op_args_size(op) + is_float); /* -0.0 is zero too */
}

bool op_divides_by_zero(const op_t *op) {
    uint64_t required = op_required_bits(op), bits = 0;
    memcpy(&bits, op->bytes, required ? op_args_size(op) : 0);
    return required && !(bits & required);
}

redop_status_t op_check(const op_t *op, const char *function) {
    if (op && op->magic == OP_MAGIC)
        return REDOP_OK;
    return FAIL(REDOP_INVALID, "%s: the op is %s; make one with redop_create", function,
                op ? "not a live handle" : "NULL");
}

redop_status_t op_check_sources(const op_t *op, int sources) {
    if ((op->named->traits & OP_AVERAGES) && sources > MAX_AVERAGED)
        return FAIL(REDOP_UNSUPPORTED, "avg takes at most %d sources, not %d; use sumpostdiv",
                    MAX_AVERAGED, sources);
    return REDOP_OK;
}

redop_status_t check_extent(size_t *bytes, size_t count, size_t size, const char *function) {
    const size_t address_space = (size_t)1 << 56;
    if (__builtin_mul_overflow(count, size, bytes) || *bytes >= address_space)
        return FAIL(REDOP_INVALID,
                    "%s: count %zu overflows: at %zu bytes each, no buffer is so large", function,
                    count, size);
    return REDOP_OK;
}

redop_status_t check_fold(const op_t *op, const void *const *src, int nsrc, const void *dst,
                          size_t count, const char *function) {
    TRY(op_check(op, function));
    if (nsrc < 1)
        return FAIL(REDOP_INVALID, "%s: nsrc is %d; a fold needs at least one source", function,
                    nsrc);
    TRY(op_check_sources(op, nsrc));
    if (op->sources && op->sources != (size_t)nsrc)
        return FAIL(REDOP_INVALID, "%s: the op has arguments for %zu sources, but nsrc is %d",
                    function, op->sources, nsrc);
    size_t in_bytes, out_bytes;
    TRY(check_extent(&in_bytes, count, op_in_size(op), function));
    TRY(check_extent(&out_bytes, count, op_out_size(op), function));
    if (count == 0)
        return REDOP_OK;
    if (!src || !dst)
        return FAIL(REDOP_INVALID, "%s: %s is NULL", function, src ? "dst" : "src");
    for (int r = 0; r < nsrc; r++) {
        if (!src[r])
            return FAIL(REDOP_INVALID, "%s: src[%d] is NULL", function, r);
        bool in_place = src[r] == dst && in_bytes == out_bytes;
        if (!in_place && ranges_overlap(src[r], in_bytes, dst, out_bytes))
            return FAIL(REDOP_INVALID,
                        "%s: dst partly overlaps src[%d]; it must be apart from every source, or "
                        "be one of them with elements of the same size",
                        function, r);
    }
    return REDOP_OK;
}
