/* Device memory that a team shares: one part for each rank, at base + rank x stride. CUDA counts
 * the mappings of each part, so a rank may close while a peer's kernel still reads. Nothing here
 * waits for the device, which must be current. */
#ifndef REDOP_TEAM_HEAP_H
#define REDOP_TEAM_HEAP_H

#include "cuda/device.h"

typedef struct {
    char *base;
    size_t stride;
    int ranks, ordinal;
    uint32_t mapped; /* a bit for each rank */
} heap_t;

/* Allocates and maps this rank's part. The caller passes `descriptor` to the others, and closes it.
 * These two fail with REDOP_UNSUPPORTED if the GPU cannot share memory so. */
redop_status_t heap_open(heap_t *heap, const device_t *device, int rank, int ranks, size_t bytes,
                         int *descriptor);
redop_status_t heap_map_peer(heap_t *heap, int rank, int descriptor);
void heap_close(heap_t *heap);

static inline char *heap_part(const heap_t *heap, int rank) {
    return heap->base + (size_t)rank * heap->stride;
}

#endif
