/* Pinned host memory that a team shares: one part for each rank, at base + rank x stride. It is one
 * file with no name, so it needs no /dev/shm, and it ends with the last process that has it. */
#ifndef REDOP_TEAM_HOST_HEAP_H
#define REDOP_TEAM_HOST_HEAP_H

#include "cuda/device.h"

typedef struct {
    char *base, *gpu_base; /* The second is NULL until it is pinned. */
    size_t stride, bytes;
    size_t counted; /* against this process's limit */
} host_heap_t;

/* Each step fails with REDOP_UNSUPPORTED if the memory is not to be had. All ranks first reserve a
 * part, within the `limit` on all of this process's parts together. */
redop_status_t host_heap_reserve(host_heap_t *heap, int ranks, size_t bytes, size_t limit);
/* One of them makes the file. The caller passes `descriptor` to the others, and closes it. */
redop_status_t host_heap_create(const host_heap_t *heap, int *descriptor);
/* Each maps it, and gives its own part pages, on `numa_node` unless that is negative. */
redop_status_t host_heap_map(host_heap_t *heap, int descriptor, int rank, int numa_node);
/* Once all have, each lets the current device reach it. */
redop_status_t host_heap_pin(host_heap_t *heap);

/* This waits for the device if the heap is pinned. */
void host_heap_close(host_heap_t *heap);

static inline char *host_heap_part(const host_heap_t *heap, int rank) {
    return heap->base + (size_t)rank * heap->stride;
}

#endif
