/* Bounce buffers for captured messages. In a graph, NCCL registers each buffer of a send or receive
 * that comes from CUDA's virtual memory calls, as ncclMemAlloc's do. It then hangs unless the other
 * end is registered too, and the other end is our scratch. So such a buffer's bytes go through
 * plain memory. The device must be current, and the thread free to allocate during a capture. */
#ifndef REDOP_TRANSPORT_NCCL_BOUNCE_H
#define REDOP_TRANSPORT_NCCL_BOUNCE_H

#include "cuda/driver.h"

typedef struct {
    char *start;
    size_t bytes, used;
} bounce_chunk_t;

typedef struct {
    const void *buffer;
    char *bounced;
    size_t bytes;
} bounced_t;

/* Chunks are allocated on first need, and kept, since graphs point into them. */
typedef struct {
    size_t chunk_bytes; /* the least to allocate at once */
    bounce_chunk_t *chunks;
    bounced_t *receives, last_send;
    size_t chunk_count, receive_count;
} bounce_t;

/* The next two replace a buffer that NCCL would register, for the messages of one step. */
redop_status_t bounce_send(bounce_t *bounce, const void **from, size_t bytes,
                           redop_stream_t stream);
redop_status_t bounce_receive(bounce_t *bounce, void **to, size_t bytes);

/* Once the step's messages are on the stream, copies what they bring to where it belongs. */
redop_status_t bounce_end_step(bounce_t *bounce, redop_stream_t stream);

/* Frees the chunks only `with_device`. */
void bounce_close(bounce_t *bounce, bool with_device);

#endif
