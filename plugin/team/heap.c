#include "team/heap.h"

#include <fcntl.h>

#include "base/util.h"

/* Any refusal but for want of memory only means that this memory cannot be shared. */
#define SHARE(function, ...) sharing_status(cu.function(__VA_ARGS__), "cu" #function)

static redop_status_t sharing_status(int result, const char *call) {
    redop_status_t status = driver_status(result, call);
    return status == REDOP_OK || result == GPU_OUT_OF_MEMORY ? status : REDOP_UNSUPPORTED;
}

/* The mapping keeps the memory, so this releases the handle. */
static redop_status_t map(heap_t *heap, int rank, unsigned long long handle) {
    const gpu_access_t access = {{GPU_LOCATION_DEVICE, heap->ordinal}, GPU_ACCESS_READ_WRITE};
    redop_status_t status = SHARE(MemMap, heap_part(heap, rank), heap->stride, 0, handle, 0);
    cu.MemRelease(handle);
    TRY(status);
    heap->mapped |= 1U << rank;
    return SHARE(MemSetAccess, heap_part(heap, rank), heap->stride, &access, 1);
}

redop_status_t heap_open(heap_t *heap, const device_t *device, int rank, int ranks, size_t bytes,
                         int *descriptor) {
    const gpu_allocation_t kind = {.kind = GPU_ALLOCATION_PINNED,
                                   .handle_kinds = GPU_HANDLE_DESCRIPTOR,
                                   .location = {GPU_LOCATION_DEVICE, device->ordinal}};
    size_t granule;
    unsigned long long handle;
    TRY(SHARE(MemGetAllocationGranularity, &granule, &kind, GPU_GRANULE_RECOMMENDED));
    *heap =
        (heap_t){.stride = round_up(bytes, granule), .ranks = ranks, .ordinal = device->ordinal};
    TRY(SHARE(MemAddressReserve, &heap->base, (size_t)ranks * heap->stride, granule, NULL, 0));
    TRY(SHARE(MemCreate, &handle, heap->stride, &kind, 0));
    redop_status_t exported =
        SHARE(MemExportToShareableHandle, descriptor, handle, GPU_HANDLE_DESCRIPTOR, 0);
    if (exported == REDOP_OK) /* or a program that another thread starts would keep the memory */
        fcntl(*descriptor, F_SETFD, FD_CLOEXEC);
    TRY(map(heap, rank, handle));
    return exported;
}

redop_status_t heap_map_peer(heap_t *heap, int rank, int descriptor) {
    unsigned long long handle;
    if (descriptor < 0)
        return FAIL(REDOP_UNSUPPORTED, "no file descriptor is free for the memory of rank %d",
                    rank);
    TRY(SHARE(MemImportFromShareableHandle, &handle, descriptor, GPU_HANDLE_DESCRIPTOR));
    return map(heap, rank, handle);
}

void heap_close(heap_t *heap) {
    for (int r = 0; r < heap->ranks; r++)
        if (heap->mapped >> r & 1)
            cu.MemUnmap(heap_part(heap, r), heap->stride);
    if (heap->base)
        cu.MemAddressFree(heap->base, (size_t)heap->ranks * heap->stride);
    *heap = (heap_t){0};
}
