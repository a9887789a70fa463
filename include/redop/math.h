/* Math for op authors, generic over f16, bf16, f32 and f64, in C, C++ and CUDA. The result has the
 * type of the first argument; 16-bit floats compute in f32 and round once. An integer counts as a
 * double, but for abs, min and max of integers alone. Each argument is evaluated once. The first
 * group gives the same bits on host and device; the second calls each side's own math library, and
 * docs/contract.md bounds the difference. */
#ifndef REDOP_MATH_H
#define REDOP_MATH_H

#include <redop/detail/generic.h>

#define redop_isnan(x) redop_is_nan_f64(REDOP_VALUE(x))
#define redop_abs(x) REDOP_MAGNITUDE(x)
/* A NaN counts as positive: processors differ in the sign of those that they make. */
#define redop_copysign(x, sign) REDOP_BINARY(redop_copysign_f32, redop_copysign_f64, x, sign)
#define redop_recip(x) REDOP_UNARY(redop_recip_f32, redop_recip_f64, x)
#define redop_sqrt(x) REDOP_UNARY(sqrtf, sqrt, x)
/* These two skip NaN, and -0 is below +0. */
#define redop_min(a, b) REDOP_ORDERED(min, a, b)
#define redop_max(a, b) REDOP_ORDERED(max, a, b)

#define redop_pow(x, y) REDOP_BINARY(powf, pow, x, y)
#define redop_exp(x) REDOP_UNARY(expf, exp, x)
#define redop_exp2(x) REDOP_UNARY(exp2f, exp2, x)
#define redop_log(x) REDOP_UNARY(logf, log, x)
#define redop_log2(x) REDOP_UNARY(log2f, log2, x)
#define redop_log1p(x) REDOP_UNARY(log1pf, log1p, x)
#define redop_sin(x) REDOP_UNARY(sinf, sin, x)
#define redop_cos(x) REDOP_UNARY(cosf, cos, x)
#define redop_tanh(x) REDOP_UNARY(tanhf, tanh, x)
#define redop_erf(x) REDOP_UNARY(erff, erf, x)
#define redop_normcdf(x) REDOP_UNARY(redop_normcdf_f32, redop_normcdf_f64, x)

/* For float fields of a struct result: turns any NaN into the one that redop writes. */
#define redop_canonical(x) REDOP_UNARY(redop_canonical_f32, redop_canonical_f64, x)

REDOP_FN bool redop_is_nan_f64(double x) { return x != x; }
REDOP_FN float redop_recip_f32(float x) { return 1 / x; }
REDOP_FN double redop_recip_f64(double x) { return 1 / x; }

REDOP_FN float redop_copysign_f32(float x, float sign) {
    uint32_t negative = redop_f32_bits(redop_canonical_f32(sign)) & 0x80000000U;
    return redop_f32_from_bits((redop_f32_bits(x) & 0x7fffffffU) | negative);
}

REDOP_FN double redop_copysign_f64(double x, double sign) {
    uint64_t negative = redop_f64_bits(redop_canonical_f64(sign)) & 0x8000000000000000U;
    return redop_f64_from_bits((redop_f64_bits(x) & 0x7fffffffffffffffU) | negative);
}

REDOP_FN double redop_normcdf_f64(double x) {
#if REDOP_SM
    return normcdf(x);
#else
    /* In the tail erfc magnifies the rounding of its argument, hence long double. */
    return (double)(__builtin_erfcl(x * -0.707106781186547524400844362104849039L) / 2);
#endif
}

REDOP_FN float redop_normcdf_f32(float x) {
#if REDOP_SM
    return normcdff(x);
#else
    return (float)(__builtin_erfc(x * -0.70710678118654752440) / 2);
#endif
}

#endif
