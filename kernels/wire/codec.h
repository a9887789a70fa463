/* The int8 wire's codec, for the CPU and the GPU. A block is a step, and a level from -127 to 127
 * for each value. A step has eight significant bits, so its product with a level is exact. */
#ifndef REDOP_KERNELS_WIRE_CODEC_H
#define REDOP_KERNELS_WIRE_CODEC_H

#include <redop/formats.h>

#include "kernels/wire/abi.h"

enum {
    WIRE_WORDS = WIRE_BLOCK / 4,
    /* A scale is its step as a bf16. A tiny step is first multiplied by WIRE_LIFT, and marked so.
     */
    WIRE_LIFTED = 0x8000,
    WIRE_NOT_FINITE = 0x7fff,
    /* Values that may not fit an f32 are handled after this many halvings. */
    WIRE_SHRINK_BITS = 7,
    WIRE_SHRINK = 1 << WIRE_SHRINK_BITS,
};
#define WIRE_LIFT 0x1p64F
/* Adding this rounds a quotient to its level, and leaves that plus 128 in the lowest byte. */
#define WIRE_BIAS (0x1p23F + 128)

typedef struct {
    uint32_t levels[WIRE_WORDS]; /* Value i has byte i / WIRE_WORDS of word i % WIRE_WORDS. */
    uint32_t scale;
} wire_block_t;

/* The bits of the largest magnitude, among which a NaN's are greatest. */
REDOP_FN uint32_t wire_largest_bits(const float *x) {
    int32_t largest = 0;
    for (int i = 0; i < WIRE_BLOCK; i++) {
        const int32_t bits = (int32_t)(redop_f32_bits(x[i]) & 0x7fffffffU);
        largest = bits > largest ? bits : largest;
    }
    return (uint32_t)largest;
}

REDOP_FN bool wire_is_finite(uint32_t largest_bits) { return largest_bits < 0x7f800000U; }

/* The least f32 of eight significant bits that is at least largest / 127. The estimate errs high,
 * so once cut short it is the answer or the one before. So is a subnormal once it is rounded. */
REDOP_FN float wire_step_for(float largest) {
    const bool is_tiny = largest < 1 / WIRE_LIFT;
    const float lifted = largest * (is_tiny ? WIRE_LIFT : 1);
    uint32_t bits = redop_f32_bits(lifted * 0x1.02041p-7F) & 0xffff0000U;
    bits += 127 * redop_f32_from_bits(bits) < lifted ? 0x10000U : 0;
    const float step = redop_f32_from_bits(bits) * (is_tiny ? 1 / WIRE_LIFT : 1);
    return redop_f32_from_bits(redop_f32_bits(step) + (127 * step < largest));
}

REDOP_FN float wire_step(const wire_block_t *block) {
    return redop_f32_from_bits((block->scale & ~(uint32_t)WIRE_LIFTED) << 16) *
           (block->scale & WIRE_LIFTED ? 1 / WIRE_LIFT : 1);
}

/* The IEEE quotient, which is a tie between two levels only if the true one is. The GPU's own
 * division is a subroutine for zeros; detail/mean.cuh explains this way round it. */
REDOP_FN float wire_quotient(float x, float step, float reciprocal) {
#if REDOP_SM || defined(FP_FAST_FMAF)
    const float estimate = x * reciprocal;
    return fmaf(fmaf(-estimate, step, x), reciprocal, estimate);
#else
    (void)reciprocal;
    return x / step;
#endif
}

/* `is_shrunk` says that the values have been divided by WIRE_SHRINK. */
REDOP_FN wire_block_t wire_encode(const float *x, uint32_t largest_bits, bool is_shrunk) {
    const float step = wire_step_for(redop_f32_from_bits(largest_bits));
    const bool is_tiny = step < 1 / WIRE_LIFT; /* A quotient's remainder would underflow. */
    const float lift = is_tiny ? WIRE_LIFT : 1, lifted = step * lift;
    const float divisor = lifted > 0 ? lifted : 1, reciprocal = 1 / divisor;
    wire_block_t block;
    for (int w = 0; w < WIRE_WORDS; w++) {
        block.levels[w] = 0 - redop_f32_bits(0x1p23F); /* The first byte's exponent cancels this. */
        for (int b = 0; b < 4; b++) {
            const float quotient = wire_quotient(x[b * WIRE_WORDS + w] * lift, divisor, reciprocal);
            block.levels[w] += redop_f32_bits(quotient + WIRE_BIAS) << 8 * b;
        }
    }
    block.scale = !wire_is_finite(largest_bits) ? WIRE_NOT_FINITE
                  : is_tiny                     ? WIRE_LIFTED | redop_f32_bits(lifted) >> 16
                            : redop_f32_bits(step * (is_shrunk ? WIRE_SHRINK : 1)) >> 16;
    return block;
}

REDOP_FN float wire_level(const wire_block_t *block, int i) {
    const uint32_t word = block->levels[i % WIRE_WORDS], byte = (uint32_t)i / WIRE_WORDS;
#if REDOP_SM
    return redop_f32_from_bits(__byte_perm(word, redop_f32_bits(0x1p23F), 0x7650 + byte)) -
           WIRE_BIAS;
#else
    return redop_f32_from_bits(redop_f32_bits(0x1p23F) | (word >> 8 * byte & 0xff)) - WIRE_BIAS;
#endif
}

/* Whether each value is just its level times the step, and no sum of such values overflows. */
REDOP_FN bool wire_is_plain(float step, float cap) { return step <= cap && step < 0x1p100F; }

REDOP_FN void wire_decode_plain(float *x, const wire_block_t *block) {
    const float step = wire_step(block);
    for (int b = 0; b < 4; b++)
        for (int w = 0; w < WIRE_WORDS; w++)
            x[b * WIRE_WORDS + w] = wire_level(block, b * WIRE_WORDS + w) * step;
}

/* Any other block's values, divided by WIRE_SHRINK as `cap` is. One that passes the cap by half a
 * step or less may have been within it before it was encoded, and so becomes the cap. */
REDOP_FN void wire_decode_shrunk(float *x, const wire_block_t *block, float cap) {
    const float step = wire_step(block) * (1.0F / WIRE_SHRINK);
    for (int i = 0; i < WIRE_BLOCK; i++) {
        const float value = wire_level(block, i) * step, size = fabsf(value);
        x[i] = size > cap && size - step / 2 <= cap ? copysignf(cap, value)
                                                    : redop_canonical_f32(value);
    }
}

/* Rounding may take the mean of values that are all finite just past the largest. */
REDOP_FN float wire_clamp(float x, float largest) {
    return x > largest ? largest : x < -largest ? -largest : x;
}

/* The contract's tree as a binary counter: a source is joined with `all` open subtrees in turn. If
 * it ends a group, the subtotal is quantised after `in_group` of those joins; else that is -1. */
typedef struct {
    int open, all, in_group;
} wire_joins_t;

REDOP_FN int wire_ones(int bits) {
    int ones = 0;
    for (; bits; bits &= bits - 1)
        ones++;
    return ones;
}

REDOP_FN wire_joins_t wire_joins(int source, int sources, int per_group) {
    const bool is_last = source + 1 == sources;
    const bool ends_group = per_group && (is_last || ((source + 1) & (per_group - 1)) == 0);
    const wire_joins_t joins = {wire_ones(source),
                                wire_ones(is_last ? source : source & ~(source + 1)),
                                ends_group ? wire_ones(source & (per_group - 1)) : -1};
    return joins;
}

#endif
