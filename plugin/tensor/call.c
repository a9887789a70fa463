#include "tensor/call.h"

#include <inttypes.h>

static report_page_t fault_word;
static _Thread_local const char *last_path = "none";

void call_took(const char *path) { last_path = path; }

const char *redop_tensor_last_path(void) { return last_path; }

redop_status_t redop_tensor_status(void) {
    uint64_t *word = report_page_bytes(&fault_word);
    uint64_t fault = word ? __atomic_exchange_n(word, 0, __ATOMIC_RELAXED) : 0;
    uint64_t at = fault & ((UINT64_C(1) << FAULT_SHIFT) - 1);
    switch (fault >> FAULT_SHIFT) {
    case FAULT_INDEX:
        return FAIL(REDOP_INVALID,
                    "an earlier redop_scatter_reduce found index[%" PRIu64 "] out of range, and "
                    "skipped every such row; an index must be at least 0 and below dst's rows",
                    at);
    case FAULT_OFFSETS:
        return FAIL(REDOP_INVALID,
                    "an earlier redop_segment_reduce_offsets found that segment %" PRIu64 " runs "
                    "backwards or leaves src; offsets must not decrease, nor exceed src's rows",
                    at);
    case FAULT_TOO_LONG:
        return FAIL(REDOP_UNSUPPORTED,
                    "an earlier redop_segment_reduce_offsets skipped segment %" PRIu64 ", which is "
                    "too long: the limit is %d rows, or %d for avg (use sumpostdiv)",
                    at, INT32_MAX, MAX_AVERAGED);
    case FAULT_ZERO_DIVISOR:
        return FAIL(REDOP_INVALID,
                    "an earlier segment or axis reduction found that its divisor, in "
                    "device memory, was zero, and wrote nothing");
    default:
        return REDOP_OK;
    }
}

redop_status_t call_extent(const tensor_call_t *call, size_t *bytes, size_t rows, size_t width,
                           size_t size) {
    size_t row_bytes;
    TRY(check_extent(&row_bytes, width, size, call->function));
    return check_extent(bytes, rows, row_bytes, call->function);
}

redop_status_t call_indices(const tensor_call_t *call, indices_t *indices, buffer_t *buffer,
                            redop_type_t type, size_t count, size_t limit) {
    if (type != REDOP_I32 && type != REDOP_U32 && type != REDOP_I64 && type != REDOP_U64)
        return FAIL(REDOP_INVALID, "%s: the type of %s is %s; it must be i32, u32, i64 or u64",
                    call->function, buffer->name,
                    redop_type_name(type) ? redop_type_name(type) : "unknown");
    buffer->alignment = redop_type_size(type);
    *indices = (indices_t){.data = buffer->data,
                           .limit = type == REDOP_I32 ? min_size(limit, (size_t)1 << 31) : limit,
                           .wide = buffer->alignment == 8};
    return check_extent(&buffer->bytes, count, buffer->alignment, call->function);
}

static redop_status_t check_placement(const tensor_call_t *call, const buffer_t *buffer,
                                      const buffer_t *dst) {
    if (buffer->bytes && !buffer->data)
        return FAIL(REDOP_INVALID, "%s: %s is NULL", call->function, buffer->name);
    if (buffer->alignment && (uintptr_t)buffer->data % buffer->alignment)
        return FAIL(REDOP_INVALID, "%s: %s (%p) is not aligned to %zu bytes", call->function,
                    buffer->name, buffer->data, buffer->alignment);
    if (buffer != dst && ranges_overlap(buffer->data, buffer->bytes, dst->data, dst->bytes))
        return FAIL(REDOP_INVALID, "%s: dst overlaps %s; they must be apart", call->function,
                    buffer->name);
    return REDOP_OK;
}

static redop_status_t check_reach(const tensor_call_t *call, const buffer_t *buffer) {
    redop_status_t status =
        check_device_buffer(&call->device, buffer->data, buffer->bytes, call->stream, buffer->name);
    return status == REDOP_OK ? status : FAIL(status, "%s: %s", call->function, redop_last_error());
}

static redop_status_t check_on_device(tensor_call_t *call, const buffer_t *buffers, size_t count) {
    const op_t *op = call->op;
    for (size_t i = 0; i < count; i++)
        TRY(check_reach(call, &buffers[i]));
    if (op->device)
        TRY(check_reach(call, &(buffer_t){"args.data", op->device,
                                          max_size(op->sources, 1) * op_args_size(op), 0}));
    TRY(report_page_make(&fault_word));
    call->fault = report_page_bytes(&fault_word);
    return REDOP_OK;
}

redop_status_t call_begin(tensor_call_t *call, const buffer_t *buffers, size_t count) {
    for (size_t i = 0; i < count; i++)
        TRY(check_placement(call, &buffers[i], buffers));
    TRY(device_current(&call->device,
                       pointer_device(buffers[0].bytes ? buffers[0].data : buffers[1].data)));
    TRY(device_enter(&call->scope, &call->device));
    redop_status_t status = check_on_device(call, buffers, count);
    return status == REDOP_OK ? status : call_end(call, status);
}

redop_status_t call_end(const tensor_call_t *call, redop_status_t status) {
    device_leave(&call->scope);
    return status;
}

redop_status_t call_borrow(const tensor_call_t *call, char **scratch, size_t bytes) {
    return CU(MemAllocAsync, scratch, bytes, call->stream);
}

redop_status_t call_give_back(const tensor_call_t *call, char *scratch, redop_status_t status) {
    cu.MemFreeAsync(scratch, call->stream);
    return status;
}
