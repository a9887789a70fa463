#include "transport/nccl/bounce.h"

#include "base/util.h"

/* This is NCCL's own test. */
static bool would_be_registered(const void *buffer) {
    unsigned long long handle;
    if (cu.MemRetainAllocationHandle(&handle, (void *)buffer) != 0)
        return false;
    cu.MemRelease(handle);
    return true;
}

static redop_status_t add_chunk(bounce_t *bounce, size_t least_bytes) {
    bounce_chunk_t *grown = array_grow(bounce->chunks, bounce->chunk_count, sizeof *grown);
    if (!grown)
        return FAIL_NO_MEMORY();
    bounce->chunks = grown;
    bounce_chunk_t chunk = {.bytes = max_size(least_bytes, bounce->chunk_bytes)};
    TRY(CU(MemAlloc, (void *)&chunk.start, chunk.bytes));
    grown[bounce->chunk_count++] = chunk;
    return REDOP_OK;
}

static redop_status_t take(bounce_t *bounce, char **room, size_t bytes) {
    const size_t alignment = 256, padded = round_up(bytes, alignment);
    size_t i = 0;
    while (i < bounce->chunk_count && bounce->chunks[i].bytes - bounce->chunks[i].used < padded)
        i++;
    TRY(i == bounce->chunk_count ? add_chunk(bounce, padded) : REDOP_OK);
    *room = bounce->chunks[i].start + bounce->chunks[i].used;
    bounce->chunks[i].used += padded;
    return REDOP_OK;
}

/* The same bytes often go to one peer after another, and are then copied once. */
redop_status_t bounce_send(bounce_t *bounce, const void **from, size_t bytes,
                           redop_stream_t stream) {
    if (bytes == 0 || !would_be_registered(*from))
        return REDOP_OK;
    if (bounce->last_send.buffer != *from || bounce->last_send.bytes != bytes) {
        char *room;
        TRY(take(bounce, &room, bytes));
        TRY(CU(MemcpyAsync, room, *from, bytes, stream));
        bounce->last_send = (bounced_t){*from, room, bytes};
    }
    *from = bounce->last_send.bounced;
    return REDOP_OK;
}

redop_status_t bounce_receive(bounce_t *bounce, void **to, size_t bytes) {
    if (bytes == 0 || !would_be_registered(*to))
        return REDOP_OK;
    bounced_t *grown = array_grow(bounce->receives, bounce->receive_count, sizeof *grown);
    if (!grown)
        return FAIL_NO_MEMORY();
    bounce->receives = grown;
    char *room;
    TRY(take(bounce, &room, bytes));
    grown[bounce->receive_count++] = (bounced_t){*to, room, bytes};
    *to = room;
    return REDOP_OK;
}

redop_status_t bounce_end_step(bounce_t *bounce, redop_stream_t stream) {
    while (bounce->receive_count) {
        const bounced_t *got = &bounce->receives[--bounce->receive_count];
        TRY(CU(MemcpyAsync, (void *)got->buffer, got->bounced, got->bytes, stream));
    }
    for (size_t i = 0; i < bounce->chunk_count; i++)
        bounce->chunks[i].used = 0;
    bounce->last_send = (bounced_t){0};
    return REDOP_OK;
}

void bounce_close(bounce_t *bounce, bool with_device) {
    for (size_t i = 0; with_device && i < bounce->chunk_count; i++)
        cu.MemFree(bounce->chunks[i].start);
    free(bounce->chunks);
    free(bounce->receives);
}
