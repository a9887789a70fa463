/* The public folds: checks, then cpu/fold.c or cuda/fold.c. */
#include "base/trace.h"
#include "base/util.h"
#include "cpu/fold.h"
#include "cpu/form.h"
#include "cuda/fold.h"
#include "kernels/wire/abi.h"

redop_status_t redop_fold_host(redop_t op, const void *const *src, int nsrc, void *dst,
                               size_t count) {
    TRACE(__func__);
    TRY(check_fold(op, src, nsrc, dst, count, __func__));
    if (op->device)
        return FAIL(REDOP_INVALID, "redop_fold_host: the op's arguments are on the device; give "
                                   "them in host memory, or use redop_fold");
    if (count == 0)
        return REDOP_OK;
    bool may_be_on_device = driver_in_use();
    for (int r = 0; may_be_on_device && r <= nsrc; r++)
        if (pointer_device(r < nsrc ? src[r] : dst) >= 0)
            return FAIL(REDOP_INVALID, "redop_fold_host: %s is device memory; use redop_fold",
                        r < nsrc ? "a source" : "dst");
    TRY(host_form_load(op->variant));
    host_fold(op, own_args(op), src, nsrc, dst, count);
    return REDOP_OK;
}

/* Where folds report a zero divisor. */
static report_page_t late_status;

redop_status_t redop_fold_status(void) {
    host_status_t *status = report_page_bytes(&late_status);
    if (status && __atomic_exchange_n(&status->failure, 0, __ATOMIC_RELAXED))
        return FAIL(REDOP_INVALID, "an earlier redop_fold found that its divisor, in device "
                                   "memory, was zero, and wrote nothing");
    return REDOP_OK;
}

static redop_status_t fold_on_device(const device_t *device, const op_t *op, const void *const *src,
                                     int nsrc, void *dst, size_t count, redop_stream_t stream) {
    TRY(check_device_buffer(device, dst, count * op_out_size(op), stream, "redop_fold: dst"));
    for (int r = 0; r < nsrc; r++)
        TRY(check_device_buffer(device, src[r], count * op_in_size(op), stream,
                                "redop_fold: a source"));
    if (op->device)
        TRY(check_device_buffer(device, op->device, max_size(op->sources, 1) * op_args_size(op),
                                stream, "redop_fold: args.data"));
    if (op->device && op_required_bits(op))
        TRY(report_page_make(&late_status));
    fold_launch_t launch = {.device = device,
                            .stream = stream,
                            .max_blocks = INT32_MAX,
                            .status = report_page_bytes(&late_status),
                            .failure = FAILED_ZERO_DIVISOR};
    return gpu_fold(&launch, op, whole_tree(nsrc), src, dst, count);
}

redop_status_t redop_fold(redop_t op, const void *const *src, int nsrc, void *dst, size_t count,
                          redop_stream_t stream) {
    TRACE(__func__);
    TRY(check_fold(op, src, nsrc, dst, count, __func__));
    TRY(redop_fold_status());
    if (op->wire.group && nsrc > WIRE_MOST_SOURCES)
        return FAIL(REDOP_UNSUPPORTED,
                    "redop_fold takes at most %d sources on the int8 wire, not %d",
                    WIRE_MOST_SOURCES, nsrc);
    if (count == 0)
        return REDOP_OK;
    device_t device;
    device_scope_t scope;
    TRY(device_current(&device, pointer_device(dst)));
    TRY(device_enter(&scope, &device));
    redop_status_t status = fold_on_device(&device, op, src, nsrc, dst, count, stream);
    device_leave(&scope);
    return status;
}
