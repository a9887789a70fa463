/* What the host and the kernels must agree on for the int8 wire. docs/contract.md defines it. */
#ifndef REDOP_KERNELS_WIRE_ABI_H
#define REDOP_KERNELS_WIRE_ABI_H

#include "kernels/failure.h"

enum {
    WIRE_BLOCK = 32,          /* values to a scale */
    WIRE_MOST_GROUP = 64,     /* The step of a larger group's subtotal might not fit an f32. */
    WIRE_MOST_SOURCES = 4096, /* of a fold on the GPU, whose open subtrees take local memory */
    /* A chunk has the first halves of its blocks' levels, then the second halves, then the scales.
     * So a warp, with a block for each thread, reads and writes whole cache lines. */
    WIRE_CHUNK_BLOCKS = 32,
    WIRE_CHUNK = WIRE_CHUNK_BLOCKS * WIRE_BLOCK,
    WIRE_CHUNK_BYTES = WIRE_CHUNK + 2 * WIRE_CHUNK_BLOCKS,
};

ABI_FN uint64_t wire_bytes(uint64_t count) {
    return (count + WIRE_CHUNK - 1) / WIRE_CHUNK * WIRE_CHUNK_BYTES;
}

ABI_FN uint64_t wire_levels_at(uint64_t block, uint32_t half) {
    return block / WIRE_CHUNK_BLOCKS * WIRE_CHUNK_BYTES + half * (WIRE_CHUNK / 2) +
           block % WIRE_CHUNK_BLOCKS * (WIRE_BLOCK / 2);
}

ABI_FN uint64_t wire_scale_at(uint64_t block) {
    return block / WIRE_CHUNK_BLOCKS * WIRE_CHUNK_BYTES + WIRE_CHUNK +
           block % WIRE_CHUNK_BLOCKS * 2;
}

/* One fold's part in a reduction. The first four are as in subtree_t. */
typedef struct {
    uint8_t reads_partials, reads_coded, writes_partials, writes_coded;
    uint8_t per_group;    /* It quantises the tree of each so many sources, unless this is 0. */
    uint8_t codes_result; /* false in a reduce-scatter */
    uint8_t averages;
    float largest; /* the output type's largest finite value */
    float cap;     /* what subtotals are decoded with; see wire_decode_shrunk */
} wire_stage_t;

#endif
