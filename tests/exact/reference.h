// Exact sums as big rationals, which share no arithmetic with the library, and data to try them on.
#pragma once

#include <redop/redop.h>

#include <array>
#include <cstdint>
#include <random>
#include <vector>

namespace reference {

class Sum {
public:
    void add(double x, double y = 1);
    // The nearest f64 to the sum over `divisor`, found by bisection.
    double rounded(uint64_t divisor = 1) const;

private:
    using Natural = std::array<uint32_t, 150>; // in units of 2^-2304, lowest digit first
    Natural gains_ = {}, losses_ = {};
    double not_finite_ = 0;
};

struct Data {
    redop_type_t type;
    std::vector<unsigned char> bytes;

    size_t count() const { return bytes.size() / redop_type_size(type); }
    double operator[](size_t i) const;
    Data part(size_t first, size_t end) const;
};

enum class Kind {
    ordinary,    // a few exponents round 1
    spread,      // a random range of exponents
    whole_range, // any finite value
    cancelling,  // any finite value and its negative, and a few small values
    outliers,    // ordinary, but for a few of any size
    largest,     // the greatest finite value, over and over
    tiny,        // subnormals and their neighbours
    sparse,      // mostly zeros of either sign
};

constexpr Kind KINDS[] = {Kind::ordinary, Kind::spread,  Kind::whole_range, Kind::cancelling,
                          Kind::outliers, Kind::largest, Kind::tiny,        Kind::sparse};
constexpr redop_type_t TYPES[] = {REDOP_F16, REDOP_BF16, REDOP_F32, REDOP_F64};

Data make(redop_type_t type, Kind kind, size_t count, std::mt19937_64 &random);
// The values must be ones that the type holds.
Data of(redop_type_t type, const std::vector<double> &values);
Data magnitudes(const Data &data);

} // namespace reference
