/* The mean of at most 65,536 values. */
#if REDOP_IS_INTEGER

/* Wide enough that the sum, in two's complement, never wraps. */
#if REDOP_BITS <= 16
typedef uint32_t acc_t;
typedef redop_divider32_t state_t;
#define REDOP_DIVIDER redop_divider32
#define REDOP_DIVIDE redop_divide32
#else
typedef redop_divider64_t state_t;
#define REDOP_DIVIDER redop_divider64
#if REDOP_BITS == 32
typedef uint64_t acc_t;
#define REDOP_DIVIDE redop_divide64
#else
typedef redop_u128_t acc_t;
#define REDOP_DIVIDE redop_divide128
#endif
#endif

REDOP_FN state_t setup(int n, const char *no_args) {
    (void)no_args;
    return REDOP_DIVIDER((uint32_t)n);
}

REDOP_FN acc_t prepare(T x) { return (acc_t)x; }
REDOP_FN acc_t combine(acc_t a, acc_t b) { return a + b; }

REDOP_FN T finish(acc_t sum, int n, const state_t *by) {
    (void)n;
    acc_t sign = REDOP_IS_SIGNED ? 0 - (sum >> (8 * sizeof sum - 1)) : 0;
    return (T)((REDOP_DIVIDE((sum ^ sign) - sign, *by) ^ sign) - sign);
}

#undef REDOP_DIVIDER
#undef REDOP_DIVIDE

#elif REDOP_IS_NARROW

REDOP_FN T combine(T a, T b) { return redop_add(a, b); }

#if REDOP_IS(BF16)
/* bf16 has f32's range, so its sum could overflow. This scaling is exact, subnormals included. */
REDOP_FN T prepare(T x) { return redop_mul(x, 0x1p-16F); }
#endif

REDOP_FN T finish(T sum, int n) {
#if REDOP_DIVIDES_BY_FMA && REDOP_IS(BF16)
    return ::redop::detail::divide_scaled_by_count(sum, n);
#elif REDOP_DIVIDES_BY_FMA
    return ::redop::detail::divide_by_count<true, false>(sum, n);
#else
    return sum / ((T)n * (REDOP_IS(BF16) ? 0x1p-16F : 1));
#endif
}

#else

#include <redop/ops/wide_sum.h>

typedef int state_t;

REDOP_FN state_t setup(int n, const char *no_args) {
    (void)no_args;
    return redop_wide_dropped_bits(n);
}

/* The one NaN is the only one that redop_wide_add does not take for a number. */
REDOP_FN T prepare(T x) { return redop_narrow(x); }

#if REDOP_IS_COMPLEX
REDOP_FN T combine(T a, T b, const state_t *dropped) {
    T sum = {redop_wide_add(a.re, b.re, *dropped), redop_wide_add(a.im, b.im, *dropped)};
    return sum;
}

REDOP_FN T finish(T sum, int n, const state_t *dropped) {
    T mean = {redop_wide_mean(sum.re, n, *dropped), redop_wide_mean(sum.im, n, *dropped)};
    return mean;
}
#else
REDOP_FN T combine(T a, T b, const state_t *dropped) { return redop_wide_add(a, b, *dropped); }
REDOP_FN T finish(T sum, int n, const state_t *dropped) {
    return redop_wide_mean(sum, n, *dropped);
}
#endif

/* A plain sum that ends finite never overflowed. plugin/cpu/mean.c is the CPU's shortcut. */
#ifndef __cplusplus
#define REDOP_HAS_HOST_SHORTCUT
#elif REDOP_DIVIDES_BY_FMA
struct redop_shortcut {
    REDOP_FN redop_wide_t divide(redop_wide_t sum, int n) {
        return ::redop::detail::divide_by_count<false, true>(sum, n);
    }

    REDOP_FN T combine(T a, T b) { return redop_add(a, b); }
#if REDOP_IS_COMPLEX
    REDOP_FN bool holds(T sum) { return redop_wide_is_finite(sum.re + sum.im); }
    REDOP_FN T finish(T sum, int n) { return {divide(sum.re, n), divide(sum.im, n)}; }
#else
    REDOP_FN bool holds(T sum) { return redop_wide_is_finite(sum); }
    REDOP_FN T finish(T sum, int n) { return divide(sum, n); }
#endif
};
#endif

#endif
