/* The last step of a float mean, for a processor with a fused multiply-add. A GPU's own division is
 * a subroutine for zeros and subnormals. These give the same bits with no branch on the data. */
#ifndef REDOP_DETAIL_MEAN_CUH
#define REDOP_DETAIL_MEAN_CUH

#include <redop/detail/traits.h>

namespace redop::detail {

/* Rounded even under nvcc's default --fmad=true. */
template <class Real>
REDOP_INLINE Real rounded_product(Real a, Real b) {
    if constexpr (same<Real, float>)
        return redop_mul_f32(a, b);
    else
        return redop_mul_f64(a, b);
}

/* The IEEE quotient, for n up to 65,536. The remainder of an estimate is exact, and corrects it far
 * more finely than a quotient by so small an integer comes to a tie. Only an even n can give a tie
 * itself, and only in a subnormal. The signs are placed so as to keep a -0. */
template <bool MayBeInfinite, bool MayTie, class Real>
REDOP_INLINE Real divide_by_count(Real sum, int n) {
    constexpr auto greatest = Real(same<Real, float> ? 0x1.fffffep127 : 0x1.fffffffffffffp1023);
    constexpr auto least = Real(same<Real, float> ? 0x1p-149 : 0x1p-1074);
    const auto divisor = Real(n), reciprocal = 1 / divisor;
    const Real estimate = rounded_product(sum, reciprocal);
    if ((n & (n - 1)) == 0)
        return estimate;
    Real excess = ::fma(estimate, divisor, -sum);
    if (MayBeInfinite) /* Its excess is NaN, which fmin drops. */
        excess = ::fmin(excess, greatest);
    const Real quotient = ::fma(-excess, reciprocal, estimate);
    if (!MayTie || n % 2)
        return quotient;
    const Real rest = ::fma(-quotient, divisor, sum);
    const Real to_even = ::fma(::copysign(least, rest), Real(0.5), quotient);
    return ::fabs(rest) == Real(n >> 1) * least ? to_even : quotient;
}

/* The same for a sum that was scaled by 2^-16. A small sum is scaled back first, or its remainder
 * would underflow; a large one afterwards, or it would overflow. Scaled back, it is a multiple of
 * 2^16 of the least subnormal, which no n can divide into a tie. */
REDOP_INLINE float divide_scaled_by_count(float sum, int n) {
    if ((n & (n - 1)) == 0)
        return redop_mul_f32(sum, 0x1p16F / float(n));
    const bool is_large = ::fabs(sum) >= 1;
    const float quotient =
        divide_by_count<true, false>(redop_mul_f32(sum, is_large ? 1 : 0x1p16F), n);
    return redop_mul_f32(quotient, is_large ? 0x1p16F : 1);
}

} // namespace redop::detail

#endif
