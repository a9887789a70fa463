/* What the calls of <redop/tensor.h> share: checks, the device, scratch memory and late faults. */
#ifndef REDOP_TENSOR_CALL_H
#define REDOP_TENSOR_CALL_H

#include <redop/tensor.h>

#include "base/trace.h"
#include "base/util.h"
#include "cuda/kernels.h"
#include "kernels/tensor/abi.h"

typedef struct {
    const char *name;
    const void *data;
    size_t bytes;
    size_t alignment; /* 0: any */
} buffer_t;

typedef struct {
    const char *function;
    const op_t *op;
    redop_stream_t stream;
    /* Set by call_begin. */
    device_t device;
    device_scope_t scope;
    uint64_t *fault;
} tensor_call_t;

/* The bytes in rows x width elements, refused if no address range could hold them. */
redop_status_t call_extent(const tensor_call_t *call, size_t *bytes, size_t rows, size_t width,
                           size_t size);

/* Describes `count` integers of `type`, of which the good ones are below `limit`. */
redop_status_t call_indices(const tensor_call_t *call, indices_t *indices, buffer_t *buffer,
                            redop_type_t type, size_t count, size_t limit);

/* Checks the buffers, of which the first is dst, and makes their device current. If it succeeds,
 * call_end must follow. */
redop_status_t call_begin(tensor_call_t *call, const buffer_t *buffers, size_t count);
/* Returns `status`. */
redop_status_t call_end(const tensor_call_t *call, redop_status_t status);

/* What redop_tensor_last_path is to say. */
void call_took(const char *path);

/* Scratch memory, in stream order. */
redop_status_t call_borrow(const tensor_call_t *call, char **scratch, size_t bytes);
/* Returns `status`. */
redop_status_t call_give_back(const tensor_call_t *call, char *scratch, redop_status_t status);

#endif
