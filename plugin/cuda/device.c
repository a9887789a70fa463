#include "cuda/device.h"

#include <stdatomic.h>
#include <string.h>

#include "base/cache.h"
#include "base/util.h"

static redop_status_t describe(device_t *device, gpu_context_t context, int ordinal) {
    enum { EARLY_LAUNCH_SM = 90, EARLY_LAUNCH_IN_GRAPHS = 12030 };
    int major, minor, pageable, driver;
    device->context = context;
    device->ordinal = ordinal;
    TRY(CU(CtxGetId, context, &device->context_id));
    TRY(CU(DeviceGetAttribute, &major, GPU_MAJOR, ordinal));
    TRY(CU(DeviceGetAttribute, &minor, GPU_MINOR, ordinal));
    TRY(CU(DeviceGetAttribute, &device->multiprocessors, GPU_MULTIPROCESSORS, ordinal));
    TRY(CU(DeviceGetAttribute, &pageable, GPU_READS_PAGEABLE, ordinal));
    TRY(CU(DriverGetVersion, &driver));
    cache_note_driver(driver);
    device->sm = 10 * major + minor;
    device->reads_pageable = pageable;
    device->launches_early = device->sm >= EARLY_LAUNCH_SM && driver >= EARLY_LAUNCH_IN_GRAPHS;
    if (device->sm < OLDEST_SM)
        return FAIL(REDOP_UNSUPPORTED, "GPU %d is sm_%d; redop needs sm_%d or later", ordinal,
                    device->sm, OLDEST_SM);
    return REDOP_OK;
}

redop_status_t device_open(device_t *device, int ordinal) {
    TRY(driver_start());
    /* Retained once and never released: loaded kernels live in it. */
    static _Atomic(gpu_context_t) primary[MAX_DEVICES];
    if (ordinal < 0 || ordinal >= MAX_DEVICES)
        return FAIL(REDOP_INVALID, "there is no CUDA device %d", ordinal);
    gpu_context_t context = atomic_load(&primary[ordinal]);
    if (context && describe(device, context, ordinal) == REDOP_OK)
        return REDOP_OK;
    TRY(CU(DevicePrimaryCtxRetain, &context, ordinal)); /* first use, or after a reset */
    atomic_store(&primary[ordinal], context);
    return describe(device, context, ordinal);
}

redop_status_t device_current(device_t *device, int ordinal) {
    TRY(driver_start());
    gpu_context_t context;
    int current;
    TRY(CU(CtxGetCurrent, &context));
    if (context && cu.CtxGetDevice(&current) == 0 && (ordinal < 0 || ordinal == current))
        return describe(device, context, current);
    return device_open(device, ordinal < 0 ? 0 : ordinal);
}

redop_status_t device_enter(device_scope_t *scope, const device_t *device) {
    scope->switched = false;
    TRY(CU(CtxGetCurrent, &scope->previous));
    if (scope->previous != device->context)
        TRY(CU(CtxSetCurrent, device->context));
    scope->switched = scope->previous != device->context;
    return REDOP_OK;
}

void device_leave(const device_scope_t *scope) {
    if (scope->switched)
        cu.CtxSetCurrent(scope->previous);
}

int relaxed_capture_enter(void) {
    int mode = GPU_CAPTURE_RELAXED;
    cu.ThreadExchangeStreamCaptureMode(&mode);
    return mode;
}

void relaxed_capture_leave(int mode) { cu.ThreadExchangeStreamCaptureMode(&mode); }

redop_status_t report_page_make(report_page_t *page) {
    if (report_page_bytes(page))
        return REDOP_OK;
    const size_t size = 64;
    void *bytes, *none = NULL;
    int mode = relaxed_capture_enter();
    redop_status_t status = CU(MemHostAlloc, &bytes, size, GPU_HOST_PORTABLE | GPU_HOST_MAPPED);
    relaxed_capture_leave(mode);
    TRY(status);
    memset(bytes, 0, size);
    /* A thread that loses the race keeps its few bytes: a free would wait for the device. */
    __atomic_compare_exchange_n(&page->bytes, &none, bytes, false, __ATOMIC_RELEASE,
                                __ATOMIC_RELAXED);
    return REDOP_OK;
}

bool stream_is_capturing(redop_stream_t stream) {
    int state = 0;
    return cu.StreamGetCaptureInfo(stream, &state, NULL, NULL, NULL, NULL) == 0 &&
           state == GPU_CAPTURING;
}

int pointer_device(const void *pointer) {
    int kind = 0, ordinal = -1;
    int wanted[] = {GPU_POINTER_KIND, GPU_POINTER_DEVICE};
    void *answers[] = {&kind, &ordinal};
    bool known =
        pointer && driver_in_use() && cu.PointerGetAttributes(2, wanted, answers, pointer) == 0;
    return known && kind == GPU_MEMORY_DEVICE ? ordinal : -1;
}

typedef struct {
    size_t bytes;  /* to the end of the allocation; 0 if CUDA does not know the pointer */
    int other_gpu; /* whose memory it is, or -1 */
    mapped_range_t mapped;
} extent_t;

/* An allocation may be part of one mapping, or a reserved range with several and with holes. */
static extent_t extent_from(const device_t *device, const char *pointer, bool wants_mapping) {
    int kind = 0, ordinal = -1;
    uintptr_t start = 0, mapping = 0;
    size_t size = 0, mapping_size = 0;
    int wanted[] = {GPU_POINTER_KIND, GPU_POINTER_DEVICE,  GPU_POINTER_START,
                    GPU_POINTER_SIZE, GPU_POINTER_MAPPING, GPU_POINTER_MAPPING_SIZE};
    void *answers[] = {&kind, &ordinal, &start, &size, &mapping, &mapping_size};
    if (cu.PointerGetAttributes(wants_mapping ? 6 : 4, wanted, answers, pointer) != 0 || kind == 0)
        return (extent_t){.other_gpu = -1};
    size_t offset = (uintptr_t)pointer - start;
    return (extent_t){offset < size ? size - offset : 1,
                      kind == GPU_MEMORY_DEVICE && ordinal != device->ordinal ? ordinal : -1,
                      {max_size(start, mapping), min_size(start + size, mapping + mapping_size)}};
}

/* CUDA answers for the current context. Managed memory moves to whoever uses it. */
static bool is_reachable(const void *pointer) {
    unsigned managed = 0, access = GPU_ACCESS_READ_WRITE;
    void *as_seen = NULL;
    cu.PointerGetAttribute(&managed, GPU_POINTER_IS_MANAGED, pointer);
    cu.PointerGetAttribute(&as_seen, GPU_POINTER_AS_SEEN, pointer);
    cu.PointerGetAttribute(&access, GPU_POINTER_ACCESS, pointer);
    return managed || (as_seen && access);
}

static bool holds(const mapped_range_t *range, uintptr_t start, size_t bytes) {
    return range && start >= range->start && start < range->end && bytes <= range->end - start;
}

redop_status_t check_device_buffer_near(mapped_range_t *last, const device_t *device,
                                        const void *buffer, size_t bytes, redop_stream_t stream,
                                        const char *what) {
    if (bytes == 0 || holds(last, (uintptr_t)buffer, bytes))
        return REDOP_OK;
    extent_t known = extent_from(device, buffer, last != NULL);
    if (known.other_gpu >= 0 && !is_reachable(buffer))
        return FAIL(REDOP_INVALID,
                    "%s (%p) is memory of GPU %d, which GPU %d cannot reach; allocate it there",
                    what, buffer, known.other_gpu, device->ordinal);
    if (last)
        *last = known.mapped;
    /* A buffer may span adjacent mappings; and memory that a graph allocates does not exist yet. */
    if (known.bytes >= bytes || device->reads_pageable ||
        (known.bytes && extent_from(device, (const char *)buffer + bytes - 1, false).bytes) ||
        stream_is_capturing(stream))
        return REDOP_OK;
    if (known.bytes)
        return FAIL(REDOP_INVALID, "%s needs %zu bytes, but its allocation ends after %zu", what,
                    bytes, known.bytes);
    return FAIL(REDOP_INVALID, "%s (%p) is not memory that the GPU can reach; use cudaMalloc", what,
                buffer);
}
