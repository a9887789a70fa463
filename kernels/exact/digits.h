/* The format of an exact accumulator, and how a number enters it, for the CPU and the GPU.
 *
 * Word i is a signed count of units of 2^(32 i + EXACT_LOWEST). A word has room for far more than
 * its 32 bits, so carries can wait, and adding two accumulators word by word merges them. The last
 * three words are not zero if a NaN or an infinity was added. */
#ifndef REDOP_KERNELS_EXACT_DIGITS_H
#define REDOP_KERNELS_EXACT_DIGITS_H

#include <redop/formats.h>

enum {
    EXACT_LOWEST = -2176, /* below 2^-2148, the least product of two f64 */
    EXACT_DIGITS = 133,   /* the last counts units of 2^2048, which no product reaches */
    EXACT_NAN = EXACT_DIGITS,
    EXACT_PLUS_INFINITY,
    EXACT_MINUS_INFINITY,
    EXACT_WORDS
};

typedef __uint128_t exact_wide_t;

/* What to add to words `at` to `at + 2`. Each part is below 2^32 in magnitude. */
typedef struct {
    int at;
    int64_t part[3];
} exact_term_t;

typedef struct {
    exact_term_t low, high;
} exact_product_t;

REDOP_FN int exact_exponent_field(double x) { return (int)(redop_f64_bits(x) >> 52 & 0x7ff); }
REDOP_FN bool exact_is_finite(double x) { return exact_exponent_field(x) != 0x7ff; }
REDOP_FN bool exact_is_negative(double x) { return redop_f64_bits(x) >> 63; }

/* The magnitude of a finite x is its significand times two to the power of its last place. */
REDOP_FN uint64_t exact_significand(double x) {
    return (redop_f64_bits(x) & 0xfffffffffffffU) | (uint64_t)(exact_exponent_field(x) != 0) << 52;
}

REDOP_FN int exact_last_place(double x) {
    return (exact_exponent_field(x) ? exact_exponent_field(x) : 1) - 1075;
}

/* The term for magnitude * 2^place. */
REDOP_FN exact_term_t exact_term(uint64_t magnitude, int place, bool negative) {
    unsigned bit = (unsigned)(place - EXACT_LOWEST), shift = bit % 32;
    uint64_t upper = magnitude >> (32 - shift);
    int64_t flip = -(int64_t)negative; /* Signs are random, so a branch would be mispredicted. */
    exact_term_t term = {(int)(bit / 32),
                         {((int64_t)(uint32_t)(magnitude << shift) ^ flip) - flip,
                          ((int64_t)(uint32_t)upper ^ flip) - flip,
                          ((int64_t)(upper >> 32) ^ flip) - flip}};
    return term;
}

REDOP_FN exact_term_t exact_term_of(double x) {
    if (exact_is_finite(x))
        return exact_term(exact_significand(x), exact_last_place(x), exact_is_negative(x));
    exact_term_t flag = {EXACT_NAN, {x != x, x > 0, x < 0}};
    return flag;
}

REDOP_FN exact_product_t exact_product_of(double x, double y) {
    if (!exact_is_finite(x) || !exact_is_finite(y)) {
        exact_product_t flag = {exact_term(0, 0, false), exact_term_of(x * y)};
        return flag;
    }
    exact_wide_t magnitude = (exact_wide_t)exact_significand(x) * exact_significand(y);
    int place = exact_last_place(x) + exact_last_place(y);
    bool negative = exact_is_negative(x) != exact_is_negative(y);
    exact_product_t product = {exact_term((uint64_t)magnitude, place, negative),
                               exact_term((uint64_t)(magnitude >> 64), place + 64, negative)};
    return product;
}

/* A carry leaves what is kept in word i, and adds what is passed to the next. What is kept has a
 * sign, so that a negative sum does not borrow from every word above it. */
REDOP_FN int64_t exact_kept(int64_t word, int i) {
    return i < EXACT_DIGITS - 1 ? (int32_t)word : i == EXACT_DIGITS - 1 ? word : word != 0;
}

REDOP_FN int64_t exact_passed(int64_t word, int i) {
    return i < EXACT_DIGITS - 1 ? (word >> 32) + (word >> 31 & 1) : 0;
}

#endif
