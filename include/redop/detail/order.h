/* min and max in the contract's order: NaN is skipped, and -0 is below +0. The GPU's instructions
 * do just that; C's fmin and fmax leave the zeros open. */
#ifndef REDOP_DETAIL_ORDER_H
#define REDOP_DETAIL_ORDER_H

#include <redop/formats.h>

REDOP_FN float redop_min_f32(float a, float b) {
#if REDOP_SM
    return fminf(a, b);
#else
    uint32_t tie = a == b ? redop_f32_bits(b) : 0;
    return redop_f32_from_bits(redop_f32_bits(((b < a) | (a != a)) ? b : a) | tie);
#endif
}

REDOP_FN double redop_min_f64(double a, double b) {
#if REDOP_SM
    return fmin(a, b);
#else
    uint64_t tie = a == b ? redop_f64_bits(b) : 0;
    return redop_f64_from_bits(redop_f64_bits(((b < a) | (a != a)) ? b : a) | tie);
#endif
}

REDOP_FN float redop_max_f32(float a, float b) {
#if REDOP_SM
    return fmaxf(a, b);
#else
    return -redop_min_f32(-a, -b);
#endif
}

REDOP_FN double redop_max_f64(double a, double b) {
#if REDOP_SM
    return fmax(a, b);
#else
    return -redop_min_f64(-a, -b);
#endif
}

REDOP_FN int64_t redop_min_i64(int64_t a, int64_t b) { return b < a ? b : a; }
REDOP_FN int64_t redop_max_i64(int64_t a, int64_t b) { return b > a ? b : a; }
REDOP_FN uint64_t redop_min_u64(uint64_t a, uint64_t b) { return b < a ? b : a; }
REDOP_FN uint64_t redop_max_u64(uint64_t a, uint64_t b) { return b > a ? b : a; }

#endif
