/* Sums that are the same on any number of ranks (docs/exact-sums.md).
 *
 * A call runs where its output lies. On a GPU it is asynchronous and may be captured; on the host
 * it is done when it returns, and the stream may be NULL. */
#ifndef REDOP_EXACT_H
#define REDOP_EXACT_H

#include <redop/redop.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Exact totals ---------------------------------------------------------------------------- */

/* Collective. Sets *result, on every rank, to the sum of all elements of all ranks, rounded once to
 * nearest even. The type is f16, bf16, f32 or f64. Counts and types may differ between ranks, and
 * a count may be 0.
 *
 * On an NCCL communicator `x` and `result` are device memory. On an MPI one either may be host or
 * device memory, and the call blocks. With a NULL `comm` the sum is local. Not inside a group. */
REDOP_API redop_status_t redop_sum_all(const void *x, size_t count, redop_type_t type,
                                       double *result, redop_comm_t comm, redop_stream_t stream);

#define REDOP_EXACT_WORDS 136

/* An accumulator, which holds a sum of up to 2^62 values or products without rounding. The caller
 * owns it, in host or device memory, and empties it by setting every byte to zero. Equal sums may
 * have different words, so compare what they round to. Calls that write one must not overlap. */
typedef struct {
    int64_t words[REDOP_EXACT_WORDS];
} redop_exact_t;

/* Adds x[0] to x[count - 1], which on a GPU must be aligned to their size. A host accumulator may
 * take device data: the call then waits for the stream. */
REDOP_API redop_status_t redop_exact_add(redop_exact_t *sum, const void *x, size_t count,
                                         redop_type_t type, redop_stream_t stream);

/* The same for each x[i] * y[i], which is not rounded. With y == x it reads the data once. */
REDOP_API redop_status_t redop_exact_add_products(redop_exact_t *sum, const void *x, const void *y,
                                                  size_t count, redop_type_t type,
                                                  redop_stream_t stream);

/* Adds others[i] to sums[i]. The arrays are apart, and both on the host or both on the GPU. */
REDOP_API redop_status_t redop_exact_merge(redop_exact_t *sums, const redop_exact_t *others,
                                           size_t count, redop_stream_t stream);

/* Collective, with the rules of redop_allreduce, groups included. Merges each of `count`
 * accumulators across the ranks, in place. If it fails midway, they round to NaN. */
REDOP_API redop_status_t redop_exact_allreduce(redop_exact_t *sums, size_t count, redop_comm_t comm,
                                               redop_stream_t stream);

/* Sets results[i] to sums[i] / divisor, rounded once to nearest even. The arrays are apart, and
 * both on the host or both on the GPU. */
REDOP_API redop_status_t redop_exact_round(double *results, const redop_exact_t *sums, size_t count,
                                           uint64_t divisor, redop_stream_t stream);

/* Loads the kernels of all the calls above on a CUDA device, which waits for the device. Without
 * it, the first of those calls to run there does so. Local. */
REDOP_API redop_status_t redop_exact_prepare(int device);

/* Puts those kernels in the cache, for architecture `sm`. It needs NVRTC but no GPU. */
REDOP_API redop_status_t redop_exact_precompile(int sm);

/* ---- Microbatches in the contract's tree ----------------------------------------------------- */

/* An elementwise f32 sum of arrays that arrive one at a time. The caller fills it in and owns the
 * memory, which need not be cleared. */
typedef struct {
    float *levels; /* depth * count values, on the host or a GPU */
    size_t count;  /* elements in each array */
    size_t depth;  /* there is room for 2^depth - 1 arrays */
    size_t added;  /* set it to 0 to start a sum */
} redop_tree_t;

/* Adds an array of f32, or of a narrower float, which lies in the same kind of memory as the
 * levels. On a GPU it is made of folds, and loads their kernels on first use. */
REDOP_API redop_status_t redop_tree_add(redop_tree_t *tree, const void *x, redop_type_t type,
                                        redop_stream_t stream);

/* Sets `total` to what the op `sum` gives, in f32, if rank r holds the r-th array. The tree stays
 * as it is. */
REDOP_API redop_status_t redop_tree_total(float *total, const redop_tree_t *tree,
                                          redop_stream_t stream);

#ifdef __cplusplus
}
#endif
#endif
