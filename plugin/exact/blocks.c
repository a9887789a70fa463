/* A block's terms become f64 without rounding. The block is then cut into slices of 51 bits, from
 * its largest exponent down. Within a slice the terms are integers, which vector units add exactly.
 * Two slices hold all of most blocks, and what four leave over is added term by term. */
#include "exact/blocks.h"

#include <redop/detail/host_form.h>

#include "base/util.h"
#include "cpu/convert.h"

enum { SLICE_BITS = 51, MOST_PASSES = 2, CACHE_LINE = 64 };

_Static_assert(BLOCK_TERMS < 1 << (63 - SLICE_BITS), "the sum of a slice fits 64 bits");

/* An array may have any alignment. */
typedef double loose_f64_t __attribute__((aligned(1), may_alias));
typedef float loose_f32_t __attribute__((aligned(1), may_alias));
typedef uint16_t loose_u16_t __attribute__((aligned(1), may_alias));

REDOP_FN void add_term(int64_t *words, exact_term_t term) {
    for (int k = 0; k < 3; k++)
        words[term.at + k] += term.part[k];
}

/* Out of line, because vector stores of overlapping words would stall each other. */
static REDOP_OUT_OF_LINE void add_one_by_one(int64_t *words, const loose_f64_t *x, size_t count) {
    for (size_t i = 0; i < count; i++)
        add_term(words, exact_term_of(x[i]));
}

static REDOP_OUT_OF_LINE void multiply_one_by_one(int64_t *words, const loose_f64_t *x,
                                                  const loose_f64_t *y, size_t count) {
    for (size_t i = 0; i < count; i++) {
        exact_product_t product = exact_product_of(x[i], y[i]);
        add_term(words, product.low);
        add_term(words, product.high);
    }
}

REDOP_FN int largest_exponent_field(const loose_f64_t *x, size_t count) {
    int32_t largest = 0;
    for (size_t i = 0; i < count; i++) {
        int32_t field = (int32_t)(redop_f64_bits(x[i]) >> 32) & 0x7ff00000;
        largest = field > largest ? field : largest;
    }
    return largest >> 20;
}

/* Adding this to a value of at most 2^(place + 51) rounds it to a multiple of 2^place, and moves
 * the bits of the sum up or down by that multiple. */
REDOP_FN double anchor_at(int place) {
    return redop_f64_from_bits((uint64_t)(place + 1075) << 52 | (uint64_t)1 << 51);
}

REDOP_FN void add_slice(int64_t *words, uint64_t anchored_bits, size_t count, int place) {
    uint64_t total = anchored_bits - count * redop_f64_bits(anchor_at(place));
    bool negative = total >> 63;
    add_term(words, exact_term(negative ? 0 - total : total, place, negative));
}

/* Adds the two slices whose last bit is 2^place, and returns whether they leave anything. */
REDOP_FN bool add_two_slices(int64_t *words, double *restrict rest, const loose_f64_t *restrict x,
                             size_t count, int place) {
    const double upper_anchor = anchor_at(place + SLICE_BITS), lower_anchor = anchor_at(place);
    uint64_t upper_bits = 0, lower_bits = 0, rest_bits = 0;
    for (size_t i = 0; i < count; i++) {
        double upper = x[i] + upper_anchor, below = x[i] - (upper - upper_anchor);
        double lower = below + lower_anchor;
        rest[i] = below - (lower - lower_anchor);
        upper_bits += redop_f64_bits(upper);
        lower_bits += redop_f64_bits(lower);
        rest_bits |= redop_f64_bits(rest[i]);
    }
    add_slice(words, upper_bits, count, place + SLICE_BITS);
    add_slice(words, lower_bits, count, place);
    return rest_bits << 1;
}

REDOP_FN void add_values(int64_t *words, const loose_f64_t *x, size_t count) {
    enum { LARGEST_ANCHORED = 2043 }; /* Above it, a value plus its anchor could overflow. */
    _Alignas(CACHE_LINE) double rest[MOST_PASSES][BLOCK_TERMS];
    for (int pass = 0; pass < MOST_PASSES; pass++) {
        int field = largest_exponent_field(x, count), place = field - 1022 - 2 * SLICE_BITS;
        if (field > LARGEST_ANCHORED)
            break;
        if (!add_two_slices(words, rest[pass], x, count, place < -1074 ? -1074 : place))
            return;
        x = rest[pass];
    }
    add_one_by_one(words, x, count);
}

/* Zero if products of such values, and of their halves, neither overflow nor lose bits below. It
 * is the bits of an f64, which is the form in which the test vectorises. */
REDOP_FN uint64_t extremity(double x) {
    bool is_moderate = (x == 0) | ((fabs(x) > 0x1p-480) & (fabs(x) < 0x1p500));
    return redop_f64_bits(is_moderate ? 0.0 : 1.0);
}

REDOP_FN double upper_half(double x) {
    double scaled = x * (0x1p27 + 1);
    return scaled - (scaled - x);
}

/* Dekker's product gives each rounded product's error with no need of a fused multiply-add. */
REDOP_FN void add_f64_products(int64_t *words, const loose_f64_t *x, const loose_f64_t *y,
                               size_t count) {
    _Alignas(CACHE_LINE) double parts[2][BLOCK_TERMS];
    uint64_t extremes = 0;
    for (size_t i = 0; i < count; i++)
        extremes |= extremity(x[i]) | extremity(y[i]);
    if (extremes) {
        multiply_one_by_one(words, x, y, count);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        double a = upper_half(x[i]), b = x[i] - a, c = upper_half(y[i]), d = y[i] - c;
        parts[0][i] = x[i] * y[i];
        parts[1][i] = (((a * c - parts[0][i]) + a * d) + b * c) + b * d;
    }
    for (int k = 0; k < 2; k++)
        add_values(words, parts[k], count);
}

REDOP_FN const loose_f32_t *as_f32(float *restrict room, const char *x, size_t count,
                                   exact_format_t format, int isa) {
    if (format == EXACT_F32)
        return (const loose_f32_t *)x;
    if (format == EXACT_F16)
        convert_widener(REDOP_F16, isa)(room, x, count);
    else
        for (size_t i = 0; i < count; i++)
            room[i] = redop_widen_bf16((redop_bf16_t){((const loose_u16_t *)x)[i]});
    return room;
}

/* The product of two f32 always fits an f64. */
REDOP_FN void widen(double *restrict wide, const exact_terms_t *terms, size_t count, int isa) {
    _Alignas(CACHE_LINE) float room[2][BLOCK_TERMS];
    const loose_f32_t *x = as_f32(room[0], terms->x, count, terms->format, isa);
    if (!terms->y) {
        for (size_t i = 0; i < count; i++)
            wide[i] = x[i];
        return;
    }
    const loose_f32_t *y =
        terms->y == terms->x ? x : as_f32(room[1], terms->y, count, terms->format, isa);
    for (size_t i = 0; i < count; i++)
        wide[i] = (double)x[i] * y[i];
}

/* Only a block's first pass reads memory, which would be idle during the others. */
REDOP_FN void fetch_next_block(const exact_terms_t *terms) {
    size_t size = exact_format_size(terms->format);
    size_t end = min_size(terms->count, 2 * BLOCK_TERMS) * size;
    for (size_t at = BLOCK_TERMS * size; at < end; at += CACHE_LINE) {
        __builtin_prefetch(terms->x + at);
        if (terms->y)
            __builtin_prefetch(terms->y + at);
    }
}

REDOP_FN void add_block(int64_t *words, const exact_terms_t *terms, int isa) {
    _Alignas(CACHE_LINE) double wide[BLOCK_TERMS];
    const loose_f64_t *x = (const loose_f64_t *)terms->x;
    size_t count = min_size(terms->count, BLOCK_TERMS);
    fetch_next_block(terms);
    if (terms->format == EXACT_F64 && terms->y) {
        add_f64_products(words, x, (const loose_f64_t *)terms->y, count);
        return;
    }
    if (terms->format != EXACT_F64) {
        widen(wide, terms, count, isa);
        x = wide;
    }
    add_values(words, x, count);
}

static void add_block_portable(int64_t *words, const exact_terms_t *terms) {
    add_block(words, terms, REDOP_ISA_PORTABLE);
}

#ifdef __x86_64__
REDOP_TARGET_AVX2 static void add_block_avx2(int64_t *words, const exact_terms_t *terms) {
    add_block(words, terms, REDOP_ISA_AVX2);
}

REDOP_TARGET_AVX512 static void add_block_avx512(int64_t *words, const exact_terms_t *terms) {
    add_block(words, terms, REDOP_ISA_AVX512);
}
#endif

block_adder_t *block_adder(int isa) {
#ifdef __x86_64__
    if (isa != REDOP_ISA_PORTABLE)
        return isa == REDOP_ISA_AVX2 ? add_block_avx2 : add_block_avx512;
#endif
    (void)isa;
    return add_block_portable;
}
