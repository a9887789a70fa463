/* Exact accumulators on a GPU. */
#ifndef REDOP_EXACT_GPU_H
#define REDOP_EXACT_GPU_H

#include <redop/exact.h>

#include "cuda/kernels.h"
#include "kernels/exact/abi.h"

/* These depend on no op, and take a NULL variant. */
enum { EXACT_ADD, EXACT_MERGE, EXACT_ROUND, EXACT_KERNELS };
extern const kernel_kind_t KERNEL_EXACT[EXACT_KERNELS];

typedef struct {
    const char *function;
    redop_stream_t stream;
    /* Set by exact_gpu_begin. */
    device_t device;
    device_scope_t scope;
    gpu_function_t kernels[EXACT_KERNELS];
} exact_gpu_t;

/* Whether a call that writes here runs on a GPU. CUDA does not yet know memory that a graph will
 * allocate, so every captured call does. */
static inline bool runs_on_gpu(const void *output, redop_stream_t stream) {
    return pointer_device(output) >= 0 ||
           (stream && driver_in_use() && stream_is_capturing(stream));
}

/* Makes `device` current, or if that is NULL the device that holds `memory`, and loads the kernels.
 * If it succeeds, exact_gpu_end must follow, which returns `status`. */
redop_status_t exact_gpu_begin(exact_gpu_t *gpu, const device_t *device, const void *memory);
redop_status_t exact_gpu_end(const exact_gpu_t *gpu, redop_status_t status);

/* Refuses an array that a kernel would fault on. */
redop_status_t exact_gpu_check(const exact_gpu_t *gpu, const void *array, size_t count, size_t size,
                               const char *name);

/* Checks the terms, but not `sum`. It leaves words below 2^42, for up to 2^38 terms. */
redop_status_t exact_gpu_add(const exact_gpu_t *gpu, redop_exact_t *sum, exact_terms_t terms);

/* These check nothing. With no `others`, a merge only carries. */
redop_status_t exact_gpu_merge(const exact_gpu_t *gpu, redop_exact_t *sums,
                               const redop_exact_t *others, size_t count);
redop_status_t exact_gpu_round(const exact_gpu_t *gpu, double *results, const redop_exact_t *sums,
                               size_t count, uint64_t divisor);

/* Sets *sum to a new accumulator that holds the terms. Both calls are in stream order, and the
 * second returns `status`. */
redop_status_t exact_gpu_borrow(const exact_gpu_t *gpu, redop_exact_t **sum, exact_terms_t terms);
redop_status_t exact_gpu_give_back(const exact_gpu_t *gpu, redop_exact_t *sum,
                                   redop_status_t status);

#endif
