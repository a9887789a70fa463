/* Reductions within one GPU: scatter, segments, and the axes of a strided tensor (docs/tensors.md).
 *
 * All are asynchronous on `stream` and may be captured in a CUDA graph. Buffers are device memory,
 * aligned for their elements, and dst overlaps no input. Elements are the op's: redop_get_info
 * gives their sizes. A row is `width` adjacent elements; a width of 1 reduces plain values. */
#ifndef REDOP_TENSOR_H
#define REDOP_TENSOR_H

#include <redop/redop.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    /* Accumulate f16, bf16 and fp8 in f32 even with REDOP_SCATTER_FAST. Without that they always
     * are. */
    REDOP_SCATTER_IN_F32 = 1,
    /* Quicker, and lossy: f16, bf16 and fp8 are rounded at each update, sums in f32 flush
     * subnormals to zero, and a NaN beside an updated f16 or bf16 may change sign or payload. */
    REDOP_SCATTER_FAST = 2,
};

/* dst[index[i]][j] = op(dst[index[i]][j], src[i][j]) for i < count and j < width, where dst has
 * `rows` rows. `index_type` is REDOP_I32, REDOP_U32, REDOP_I64 or REDOP_U64.
 *
 * The op is sum, prod, min, max, min_nan, max_nan, band, bor or bxor. If it was made with
 * REDOP_OUTPUT_F32, dst is f32. Sums and products of f16, bf16 and fp8 accumulate in f32 and are
 * rounded once. That borrows memory from the stream's pool, in proportion to src.
 *
 * This is the one call in redop whose float sums and products depend on timing: they may differ in
 * rounding from run to run. A row whose index is negative or not below `rows` is skipped, and
 * redop_tensor_status reports it. */
REDOP_API redop_status_t redop_scatter_reduce(redop_t op, const void *src, const void *index,
                                              redop_type_t index_type, size_t count, size_t width,
                                              void *dst, size_t rows, unsigned flags,
                                              redop_stream_t stream);

/* The three calls below take any op. Each result has the bits that redop_fold would give with the n
 * reduced elements, in order, as its n sources; n is below 2^31. An op has no value for n = 0, so
 * the result of an empty segment is not written: fill dst beforehand with what it should be. */

/* dst[s][j] reduces src[s * length + i][j] over i < length, for s < segments and j < width. */
REDOP_API redop_status_t redop_segment_reduce(redop_t op, const void *src, size_t segments,
                                              size_t length, size_t width, void *dst,
                                              redop_stream_t stream);

/* dst[s][j] reduces src[i][j] over offsets[s] <= i < offsets[s + 1], where src has `rows` rows.
 * `offsets` is segments + 1 integers in device memory, of one of the index types above. A segment
 * that runs backwards or leaves src is not written, and redop_tensor_status reports it; the others
 * may then go unwritten too. */
REDOP_API redop_status_t redop_segment_reduce_offsets(redop_t op, const void *src, size_t rows,
                                                      const void *offsets, redop_type_t offset_type,
                                                      size_t segments, size_t width, void *dst,
                                                      redop_stream_t stream);

#define REDOP_MAX_DIMS 8

/* Reduces the axes whose bits are set in `axes` (bit 0 is shape[0]), taking their elements in
 * row-major order. dst is contiguous and has the other axes, in order. `strides` count elements and
 * may be zero or negative; NULL means contiguous. `shape` and `strides` are host memory, read
 * before the call returns. */
REDOP_API redop_status_t redop_reduce_axes(redop_t op, const void *src, int dims,
                                           const int64_t *shape, const int64_t *strides,
                                           unsigned axes, void *dst, redop_stream_t stream);

/* Indices, offsets and device arguments are seen only when a kernel runs. Once the stream has
 * finished, this reports a bad one, once; so does the process's next call from this header, which
 * is then refused. */
REDOP_API redop_status_t redop_tensor_status(void);

/* The kind of kernel that this thread last launched from here, such as "scatter-table", or "none".
 * The text is static. */
REDOP_API const char *redop_tensor_last_path(void);

#ifdef __cplusplus
}
#endif
#endif
