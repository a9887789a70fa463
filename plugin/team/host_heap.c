#include "team/host_heap.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/mempolicy.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/files.h"
#include "base/util.h"

static atomic_size_t reserved_bytes;

static redop_status_t refused(int cause) {
    return FAIL(REDOP_UNSUPPORTED, "shared host memory is not to be had: %s", strerror(cause));
}

redop_status_t host_heap_reserve(host_heap_t *heap, int ranks, size_t bytes, size_t limit) {
    const size_t stride = round_up(bytes, (size_t)getpagesize());
    size_t before = atomic_load(&reserved_bytes);
    do
        if (before + stride > limit)
            return FAIL(REDOP_UNSUPPORTED, "REDOP_PINNED_MEMORY has no room for %zu KiB more",
                        stride >> 10);
    while (!atomic_compare_exchange_weak(&reserved_bytes, &before, before + stride));
    *heap = (host_heap_t){.stride = stride, .bytes = (size_t)ranks * stride, .counted = stride};
    return REDOP_OK;
}

redop_status_t host_heap_create(const host_heap_t *heap, int *descriptor) {
    const int cause = anonymous_file(descriptor, "redop-pinned", heap->bytes);
    return cause ? refused(cause) : REDOP_OK;
}

/* Containers often forbid this, and the pages then come from the node that the thread is on. */
static void prefer_node(char *start, size_t bytes, int numa_node) {
    unsigned long nodes[16] = {0};
    const size_t bits = 8 * sizeof *nodes;
    if (numa_node < 0 || (size_t)numa_node >= 8 * sizeof nodes)
        return;
    nodes[(size_t)numa_node / bits] = 1UL << (size_t)numa_node % bits;
    syscall(SYS_mbind, start, bytes, MPOL_PREFERRED, nodes, 8 * sizeof nodes + 1, 0);
}

redop_status_t host_heap_map(host_heap_t *heap, int descriptor, int rank, int numa_node) {
    if (descriptor < 0)
        return refused(EMFILE);
    void *base = mmap(NULL, heap->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (base == MAP_FAILED)
        return refused(errno);
    heap->base = base;
    madvise(base, heap->bytes, MADV_DONTFORK); /* A data loader would keep it past a kill. */
    char *own = host_heap_part(heap, rank);
    prefer_node(own, heap->stride, numa_node);
    int cause; /* A lack of memory is then an error, and not a signal. */
    while ((cause = posix_fallocate(descriptor, own - heap->base, (off_t)heap->stride)) == EINTR) {
    }
    return cause ? refused(cause) : REDOP_OK;
}

redop_status_t host_heap_pin(host_heap_t *heap) {
    if (CU(MemHostRegister, heap->base, heap->bytes, GPU_REGISTER_MAPPED) != REDOP_OK)
        return REDOP_UNSUPPORTED;
    heap->gpu_base = heap->base;
    return CU(MemHostGetDevicePointer, (void *)&heap->gpu_base, heap->base, 0) == REDOP_OK
               ? REDOP_OK
               : REDOP_UNSUPPORTED;
}

void host_heap_close(host_heap_t *heap) {
    if (heap->gpu_base)
        cu.MemHostUnregister(heap->base);
    if (heap->base)
        munmap(heap->base, heap->bytes);
    atomic_fetch_sub(&reserved_bytes, heap->counted);
    *heap = (host_heap_t){0};
}
