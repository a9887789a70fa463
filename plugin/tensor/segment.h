/* Cuts a reduction into passes of kernels/tensor/segment.cuh, and launches them. */
#ifndef REDOP_TENSOR_SEGMENT_H
#define REDOP_TENSOR_SEGMENT_H

#include "tensor/call.h"

/* dst[segment][column] reduces the elements at src + outer(segment) + reduced(position) +
 * column * column_stride. With offsets, the first term is reduced(offsets[segment]) instead. */
typedef struct {
    const char *src;
    char *dst;
    buffer_t span; /* from the lowest byte of src to the highest */
    axes_t outer, reduced;
    size_t segments, columns;
    int64_t column_stride;
    size_t length;     /* of each segment; with offsets, of all of src */
    indices_t offsets; /* `data` is NULL if there are none */
} reduction_t;

/* Between call_begin and call_end. There is at least one segment and one column. */
redop_status_t segment_reduce(const tensor_call_t *call, const reduction_t *reduction);

#endif
