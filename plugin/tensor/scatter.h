/* What the parts of redop_scatter_reduce share. */
#ifndef REDOP_TENSOR_SCATTER_H
#define REDOP_TENSOR_SCATTER_H

#include "tensor/call.h"

typedef struct {
    const atomic_form_t *op;
    const type_t *src_type, *dst_type;
    const char *src;
    char *dst;
    indices_t index;
    size_t count, width, rows;
    bool fast; /* sums may flush subnormals, and rewrite a NaN beside their element */
} scatter_t;

/* Accumulates in dst's own type. */
redop_status_t scatter_by_atomics(const tensor_call_t *call, const scatter_t *s);

/* Accumulates a narrow float in f32 scratch, and rounds it once. dst has at least one row. */
redop_status_t scatter_in_f32(const tensor_call_t *call, const scatter_t *s);

/* `which` is one of the kernels of kernels/tensor/scatter.cuh. */
redop_status_t scatter_kernel(gpu_function_t *kernel, const tensor_call_t *call, const scatter_t *s,
                              uint32_t which, size_t lanes);

/* As many elements of a row as one atomic can take, and one if that would not fill a word. */
size_t scatter_lanes(const scatter_t *s, int sm);

/* The kernels loop over whatever the largest grid leaves. */
static inline size_t scatter_blocks(size_t items, size_t per_block) {
    return min_size(divide_up(items, per_block), INT32_MAX);
}

#endif
