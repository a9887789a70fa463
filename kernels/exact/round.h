/* From an exact accumulator to the nearest f64, in integers alone, for the CPU and the GPU. */
#ifndef REDOP_KERNELS_EXACT_ROUND_H
#define REDOP_KERNELS_EXACT_ROUND_H

#include "kernels/exact/digits.h"

/* A sum's magnitude in base 2^32. Digits outside first to last are zero, and are not stored. */
typedef struct {
    uint32_t digit[EXACT_DIGITS + 1];
    int first, last;
} exact_magnitude_t;

/* Carries the words through, negated if asked. Returns whether the result is below zero. */
REDOP_FN bool exact_spell(exact_magnitude_t *m, const int64_t *words, bool negate) {
    int64_t carry = 0;
    for (int i = m->first; i < m->last; i++) {
        uint64_t word = (uint64_t)words[i];
        int64_t value = (int64_t)((uint64_t)carry + (negate ? 0 - word : word));
        m->digit[i] = (uint32_t)value;
        carry = value >> 32;
    }
    m->digit[m->last] = (uint32_t)carry;
    return carry < 0;
}

/* The bits of the f64 nearest to value * 2^place. The value is at least 2^64, and `more` says that
 * a fraction was cut from it. */
REDOP_FN uint64_t exact_nearest(exact_wide_t value, int place, bool more) {
    int width = 65;
    while (value >> width)
        width++;
    int last_place = place + width - 53 < -1074 ? -1074 : place + width - 53;
    int dropped = last_place - place;
    if (dropped > width)
        return 0;
    if (last_place > 971)
        return 0x7ff0000000000000U;
    exact_wide_t half = (exact_wide_t)1 << (dropped - 1), rest = value & (2 * half - 1);
    uint64_t significand = (uint64_t)(value >> dropped);
    significand += rest > half || (rest == half && (more || significand % 2));
    /* The leading bit, and a carry out of it, add to the exponent. */
    return ((uint64_t)(last_place + 1074) << 52) + significand;
}

/* Long division, which stops once the quotient has more bits than rounding needs. */
REDOP_FN uint64_t exact_quotient(const exact_magnitude_t *m, uint64_t divisor) {
    exact_wide_t quotient = 0, remainder = 0;
    int i = m->last + 1;
    while (!(quotient >> 64)) {
        i--;
        remainder = remainder << 32 | (i >= m->first ? m->digit[i] : 0);
        exact_wide_t next = divisor == 1 ? remainder : remainder / divisor;
        remainder -= next * divisor;
        quotient = quotient << 32 | next;
    }
    bool more = remainder != 0;
    for (int below = m->first; below < i; below++)
        more |= m->digit[below] != 0;
    return exact_nearest(quotient, 32 * i + EXACT_LOWEST, more);
}

/* The digits outside first to last must be zero. `m` is scratch. */
REDOP_FN double exact_round(const int64_t *words, int first, int last, uint64_t divisor,
                            exact_magnitude_t *m) {
    bool plus = words[EXACT_PLUS_INFINITY], minus = words[EXACT_MINUS_INFINITY];
    if (words[EXACT_NAN] || (plus && minus))
        return redop_f64_from_bits(0x7fffffffffffffffU);
    if (plus || minus)
        return redop_f64_from_bits(minus ? 0xfff0000000000000U : 0x7ff0000000000000U);
    if (first > last)
        return 0;
    m->first = first;
    m->last = last + 1;
    bool negative = exact_spell(m, words, false);
    if (negative)
        exact_spell(m, words, true);
    while (m->last >= first && !m->digit[m->last])
        m->last--;
    if (m->last < first)
        return 0;
    return redop_f64_from_bits((negative ? 0x8000000000000000U : 0) | exact_quotient(m, divisor));
}

#endif
