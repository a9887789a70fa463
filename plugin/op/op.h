/* An op with its arguments, and the checks that every use of one shares. */
#ifndef REDOP_OP_OP_H
#define REDOP_OP_OP_H

#include "op/registry.h"

typedef struct {
    int group;     /* of the int8 wire; 0 if the op is exact */
    bool scatters; /* so its result is not quantised */
} op_wire_t;

/* Self-contained but for `each`, so that a collective keeps a plain copy. */
struct redop_op {
    uint32_t magic;
    const definition_t *named; /* what the caller asked for; `variant` may be another op's */
    const type_t *type;
    variant_t *variant;
    int isa;
    op_wire_t wire;
    bool fixed_args; /* redop chose them, as for integer min */

    bool given;
    bool narrow_scalar; /* the scalar at `device` has the element's type, as in NCCL's PreMulSum */
    const void *device; /* the arguments, if they are on the device */
    size_t sources;     /* 0, or how many the caller gave: in `each`, or at `device` */
    char *each;
    _Alignas(REDOP_LIMIT_ALIGNMENT) char bytes[REDOP_LIMIT_ARGS];
};
typedef struct redop_op op_t;

enum { OP_MAGIC = 0x706f6472 };

static inline size_t op_in_size(const op_t *op) { return op->variant->layout.in_size; }
static inline size_t op_out_size(const op_t *op) { return op->variant->layout.out_size; }
static inline size_t op_args_size(const op_t *op) { return op->variant->layout.args_size; }

/* Source r's arguments are at each + r * stride. */
typedef struct {
    const char *each;
    size_t stride;
} source_args_t;

/* The op's own: the same for every source, unless it was given one for each. */
static inline source_args_t own_args(const op_t *op) {
    return op->each ? (source_args_t){op->each, op_args_size(op)} : (source_args_t){op->bytes, 0};
}

/* Bytes at `device`. */
static inline size_t op_device_args_size(const op_t *op) {
    return !op->device ? 0 : op->narrow_scalar ? op->type->size : op_args_size(op);
}

/* Bytes that go from each rank to the others along with its data. */
static inline size_t op_travelling_size(const op_t *op) {
    return op->variant->layout.prepare_takes_args && !op->fixed_args ? op_args_size(op) : 0;
}

/* A divisor is zero if it has none of these bits. 0 for an op that does not divide. */
uint64_t op_required_bits(const op_t *op);

bool op_divides_by_zero(const op_t *op); /* going by `bytes` */

redop_status_t op_check(const op_t *op, const char *function);
redop_status_t op_check_sources(const op_t *op, int sources);

/* `count` elements of `size` bytes, refused if no address range could hold them. */
redop_status_t check_extent(size_t *bytes, size_t count, size_t size, const char *function);

static inline bool ranges_overlap(const void *a, size_t a_bytes, const void *b, size_t b_bytes) {
    return a_bytes && b_bytes &&
           ((uintptr_t)a - (uintptr_t)b < b_bytes || (uintptr_t)b - (uintptr_t)a < a_bytes);
}

/* All that redop_fold and redop_fold_host refuse alike. */
redop_status_t check_fold(const op_t *op, const void *const *src, int nsrc, const void *dst,
                          size_t count, const char *function);

#endif
