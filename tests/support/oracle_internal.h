// Between the oracle's own files.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "support/oracle.h"

namespace oracle {

// One element of each source.
using Column = std::vector<const unsigned char *>;

// What is wrong with `got`, for an op that is not exact; empty if nothing is.
std::string bounded_mismatch(const Op &op, const Column &column, const unsigned char *got);

// The scalar or divisor of a source.
long double argument(const Op &op, size_t source);

Bytes fold_on_wire(const Op &op, const std::vector<Bytes> &sources);

// The contract's mean of n values of f32 or f64. A long double holds each subtotal, however large.
template <class Real>
class WideSum {
public:
    explicit WideSum(size_t n) : n_(static_cast<Real>(n)) {
        while (n > size_t{1} << (1 << dropped_))
            dropped_++;
    }

    long double add(long double a, long double b) const {
        const int digits = Limits::digits - dropped_, top = Limits::max_exponent + (1 << dropped_);
        if (Real plain = static_cast<Real>(a) + static_cast<Real>(b); std::isfinite(plain))
            return plain;
        long double sum = (shrunk(a) + shrunk(b)) * 0x1p32L;
        if (!std::isfinite(sum) || std::fabs(sum) <= Limits::max())
            return sum;
        long double step = std::ldexp(1.0L, std::ilogb(sum) + 1 - digits);
        sum = std::nearbyint(sum / step) * step;
        bool near_top = std::fabs(sum) >= std::ldexp(1.0L, top) - std::ldexp(3.0L, top - digits);
        return near_top ? std::copysign(std::ldexp(1.0L, top), sum) : sum;
    }

    Real mean(long double sum) const {
        if (!std::isfinite(sum) || std::fabs(sum) <= Limits::max())
            return static_cast<Real>(sum) / n_;
        return std::clamp<long double>(shrunk(sum) / n_ * 0x1p32L, -Limits::max(), Limits::max());
    }

private:
    using Limits = std::numeric_limits<Real>;
    Real n_;
    int dropped_ = 0;

    static Real shrunk(long double x) { return static_cast<Real>(x * 0x1p-32L); }
};

} // namespace oracle
