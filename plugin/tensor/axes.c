/* The public segment and axis reductions: checks, and a layout in the form that segment.c takes. */
#include <inttypes.h>

#include "op/wire.h"
#include "tensor/segment.h"

_Static_assert(REDOP_MAX_DIMS == SEGMENT_DIMS, "the kernel holds every axis");

static size_t magnitude(int64_t x) { return x < 0 ? -(size_t)x : (size_t)x; }

/* Adds an inner axis, as part of the previous one if it continues it. */
static void append_axis(axes_t *axes, int64_t extent, int64_t stride) {
    int last = axes->dims - 1;
    if (last >= 0 && axes->strides[last] == extent * stride) {
        axes->shape[last] *= extent;
        axes->strides[last] = stride;
    } else {
        axes->shape[axes->dims] = extent;
        axes->strides[axes->dims++] = stride;
    }
}

/* The last kept axis becomes the columns if it is the one that runs along memory. */
static void choose_columns(reduction_t *r) {
    if (r->reduced.dims == 0)
        append_axis(&r->reduced, 1,
                    INT64_C(1) << 56); /* never stepped along, and never preferred */
    int last = r->outer.dims - 1;
    r->columns = 1;
    if (last >= 0 &&
        magnitude(r->outer.strides[last]) < magnitude(r->reduced.strides[r->reduced.dims - 1])) {
        r->columns = (size_t)r->outer.shape[last];
        r->column_stride = r->outer.strides[last];
        r->segments /= r->columns;
        r->outer.dims--;
    }
    if (r->outer.dims == 0)
        append_axis(&r->outer, 1, 0);
}

/* For a tensor that is not empty. Sets all of `r` that describes src. */
static redop_status_t describe(const tensor_call_t *call, reduction_t *r, int dims,
                               const int64_t *shape, const int64_t *strides, unsigned axes) {
    size_t size = op_in_size(call->op), dense = r->segments * r->length, below = 0;
    r->span = (buffer_t){"src", r->src, size, 0};
    for (int d = 0; d < dims; d++) {
        dense /= (size_t)shape[d];
        if (shape[d] == 1)
            continue;
        int64_t stride = strides ? strides[d] : (int64_t)dense;
        size_t reach;
        TRY(call_extent(call, &reach, (size_t)shape[d] - 1, magnitude(stride), size));
        r->span.bytes += reach;
        below += stride < 0 ? reach : 0;
        append_axis(axes >> d & 1 ? &r->reduced : &r->outer, shape[d], stride * (int64_t)size);
    }
    r->span.data = r->src ? r->src - below : NULL;
    choose_columns(r);
    return REDOP_OK;
}

static redop_status_t check_length(const tensor_call_t *call, size_t length) {
    if (length > INT32_MAX)
        return FAIL(
            REDOP_UNSUPPORTED,
            "%s: each result would reduce %zu elements, and the limit is %d; reduce in two steps",
            call->function, length, INT32_MAX);
    if (call->op->sources && call->op->sources != length)
        return FAIL(
            REDOP_INVALID,
            "%s: the op has arguments for %zu sources, but each result reduces %zu elements",
            call->function, call->op->sources, length);
    return op_check_sources(call->op, (int)length);
}

static redop_status_t reduce_axes(tensor_call_t *call, const void *src, int dims,
                                  const int64_t *shape, const int64_t *strides, unsigned axes,
                                  void *dst) {
    reduction_t r = {.src = src, .dst = dst, .segments = 1, .length = 1};
    for (int d = 0; d < dims; d++) {
        size_t *product = axes >> d & 1 ? &r.length : &r.segments;
        TRY(check_extent(product, (size_t)shape[d], *product, call->function));
    }
    size_t dst_bytes, src_bytes;
    TRY(call_extent(call, &dst_bytes, r.segments, 1, op_out_size(call->op)));
    TRY(call_extent(call, &src_bytes, r.segments, r.length, op_in_size(call->op)));
    TRY(check_length(call, r.length));
    TRY(redop_tensor_status());
    if (src_bytes == 0)
        return REDOP_OK;
    TRY(describe(call, &r, dims, shape, strides, axes));
    TRY(call_begin(call, (buffer_t[]){{"dst", dst, dst_bytes, 0}, r.span}, 2));
    return call_end(call, segment_reduce(call, &r));
}

redop_status_t redop_reduce_axes(redop_t op, const void *src, int dims, const int64_t *shape,
                                 const int64_t *strides, unsigned axes, void *dst,
                                 redop_stream_t stream) {
    TRACE(__func__);
    tensor_call_t call = {.function = __func__, .op = op, .stream = stream};
    TRY(op_check(op, call.function));
    TRY(wire_refuse(op, call.function));
    if (dims < 0 || dims > REDOP_MAX_DIMS)
        return FAIL(REDOP_INVALID, "%s: dims is %d; it must be from 0 to %d", call.function, dims,
                    REDOP_MAX_DIMS);
    if (dims > 0 && !shape)
        return FAIL(REDOP_INVALID, "%s: shape is NULL", call.function);
    if (axes >> dims)
        return FAIL(REDOP_INVALID, "%s: axes is %#x, but there are only %d; it has a bit for each",
                    call.function, axes, dims);
    for (int d = 0; d < dims; d++)
        if (shape[d] < 0)
            return FAIL(REDOP_INVALID, "%s: shape[%d] is %" PRId64 "; it may not be negative",
                        call.function, d, shape[d]);
    return reduce_axes(&call, src, dims, shape, strides, axes, dst);
}

redop_status_t redop_segment_reduce(redop_t op, const void *src, size_t segments, size_t length,
                                    size_t width, void *dst, redop_stream_t stream) {
    TRACE(__func__);
    tensor_call_t call = {.function = __func__, .op = op, .stream = stream};
    TRY(op_check(op, call.function));
    TRY(wire_refuse(op, call.function));
    const int64_t shape[] = {(int64_t)segments, (int64_t)length, (int64_t)width};
    return reduce_axes(&call, src, 3, shape, NULL, 1U << 1, dst);
}

redop_status_t redop_segment_reduce_offsets(redop_t op, const void *src, size_t rows,
                                            const void *offsets, redop_type_t offset_type,
                                            size_t segments, size_t width, void *dst,
                                            redop_stream_t stream) {
    TRACE(__func__);
    tensor_call_t call = {.function = __func__, .op = op, .stream = stream};
    TRY(op_check(op, call.function));
    TRY(wire_refuse(op, call.function));
    if (op->sources)
        return FAIL(
            REDOP_INVALID,
            "%s: the op has arguments for each of %zu sources, which needs segments of that "
            "length; use redop_segment_reduce",
            call.function, op->sources);
    reduction_t r = {
        .src = src, .dst = dst, .segments = segments, .columns = width, .length = rows};
    buffer_t buffers[] = {{"dst", dst, 0, 0}, {"src", src, 0, 0}, {"offsets", offsets, 0, 0}};
    TRY(call_extent(&call, &buffers[0].bytes, segments, width, op_out_size(op)));
    TRY(call_extent(&call, &buffers[1].bytes, rows, width, op_in_size(op)));
    TRY(call_indices(&call, &r.offsets, &buffers[2], offset_type, segments + 1, rows + 1));
    TRY(redop_tensor_status());
    if (segments == 0 || width == 0)
        return REDOP_OK;
    r.span = buffers[1];
    r.column_stride = (int64_t)op_in_size(op);
    append_axis(&r.outer, 1, 0);
    append_axis(&r.reduced, (int64_t)rows, (int64_t)width * r.column_stride);
    TRY(call_begin(&call, buffers, COUNT_OF(buffers)));
    return call_end(&call, segment_reduce(&call, &r));
}
