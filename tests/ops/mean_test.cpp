// The GPU's division of a sum by its count, against the CPU's own division.
#include <gtest/gtest.h>

#ifdef __clang__
#pragma clang diagnostic ignored "-Wreserved-identifier" // The headers name CUDA's types.
#endif
#include <redop/detail/op_support.h>

#include <redop/detail/mean.cuh>

#include <limits>
#include <random>

namespace {

using redop::detail::bit_cast;

// Any bits, the smallest values, exact ties among the subnormals, and the ends of the range.
template <class Real, class Bits, class Check>
void each_sum_and_count(const Check &check) {
    using limits = std::numeric_limits<Real>;
    std::mt19937_64 random(17);
    for (int i = 0; i < 400; i++) {
        const int n = i < 80 ? i + 1 : i == 80 ? 65535 : static_cast<int>(1 + random() % 65536);
        std::vector<Real> sums = {0, limits::max(), limits::min(), limits::infinity(),
                                  limits::quiet_NaN()};
        for (int k = 0; k < 500; k++) {
            const auto bits = static_cast<Bits>(random());
            sums.push_back(bit_cast<Real>(bits));
            sums.push_back(bit_cast<Real>(bits >> random() % (8 * sizeof bits)));
            sums.push_back(Real(n * (bits % 200) + (n >> 1)) * limits::denorm_min());
        }
        for (Real sum : sums)
            for (Real either : {sum, -sum})
                ASSERT_NO_FATAL_FAILURE(check(either, n));
    }
}

template <class Real>
testing::AssertionResult same_bits(Real got, Real wanted) {
    if ((got == wanted && std::signbit(got) == std::signbit(wanted)) ||
        (std::isnan(got) && std::isnan(wanted)))
        return testing::AssertionSuccess();
    return testing::AssertionFailure() << got << ", not " << wanted;
}

template <class Real>
void check_quotient(Real sum, int n) {
    ASSERT_TRUE(same_bits(redop::detail::divide_by_count<true, true>(sum, n), sum / Real(n)))
        << sum << " / " << n;
}

TEST(Mean, DividesAsIeeeDoes) {
    each_sum_and_count<float, uint32_t>(check_quotient<float>);
    each_sum_and_count<double, uint64_t>(check_quotient<double>);
}

TEST(Mean, DividesAScaledSumAsIeeeDoes) {
    each_sum_and_count<float, uint32_t>([](float sum, int n) {
        ASSERT_TRUE(
            same_bits(redop::detail::divide_scaled_by_count(sum, n), sum / (float(n) * 0x1p-16F)))
            << sum << " / " << n;
    });
}

} // namespace
