#include "exact/reference.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace reference {
namespace {

template <class Natural>
void add_bits(Natural &n, uint64_t value, int exponent) {
    for (int bit = exponent + 2304; value; value >>= 16, bit += 16) {
        uint64_t carry = (value & 0xffff) << bit % 32;
        for (size_t i = bit / 32; carry; i++, carry >>= 32)
            n.at(i) = static_cast<uint32_t>(carry += n.at(i));
    }
}

template <class Natural>
void add_product(Natural &n, uint64_t a, uint64_t b, int exponent) {
    for (int i : {0, 32})
        for (int j : {0, 32})
            add_bits(n, (a >> i & 0xffffffff) * (b >> j & 0xffffffff), exponent + i + j);
}

template <class Natural>
bool less(const Natural &a, const Natural &b) {
    return std::lexicographical_compare(a.rbegin(), a.rend(), b.rbegin(), b.rend());
}

struct Scaled {
    uint64_t integer;
    int exponent;
};

// An infinity stands for 2^1024, which is where rounding puts it.
Scaled scaled(double x) {
    int exponent = 1025;
    double fraction = std::isinf(x) ? 0.5 : std::frexp(std::fabs(x), &exponent);
    return {static_cast<uint64_t>(std::ldexp(fraction, 53)), exponent - 53};
}

double from_bits(uint64_t bits) {
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

struct Format {
    explicit Format(redop_type_t type)
        : size(redop_type_size(type)), fraction_bits(type == REDOP_F16    ? 10
                                                     : type == REDOP_BF16 ? 7
                                                     : size == 4          ? 23
                                                                          : 52),
          sign(uint64_t{1} << (8 * size - 1)), one(uint64_t{1} << fraction_bits),
          top(static_cast<int>(sign / one - 1)), bias(top / 2) {}

    size_t size;
    int fraction_bits;
    uint64_t sign, one;
    int top, bias; // the exponent fields of infinity and of 1
};

Data from_patterns(redop_type_t type, const std::vector<uint64_t> &patterns) {
    const size_t size = redop_type_size(type);
    Data data = {type, std::vector<unsigned char>(patterns.size() * size)};
    for (size_t i = 0; i < patterns.size(); i++)
        memcpy(&data.bytes[i * size], &patterns[i], size);
    return data;
}

} // namespace

void Sum::add(double x, double y) {
    if (!std::isfinite(x) || !std::isfinite(y)) {
        not_finite_ += x * y;
        return;
    }
    Scaled a = scaled(x), b = scaled(y);
    add_product((x < 0) == (y < 0) ? gains_ : losses_, a.integer, b.integer,
                a.exponent + b.exponent);
}

double Sum::rounded(uint64_t divisor) const {
    if (not_finite_ != 0)
        return std::isnan(not_finite_) ? from_bits(~uint64_t{0} >> 1) : not_finite_;
    const bool negative = less(gains_, losses_);
    const Natural &greater = negative ? losses_ : gains_, &lesser = negative ? gains_ : losses_;
    // This finds the first magnitude from which the sum does not round up to the next.
    uint64_t low = 0, high = uint64_t{0x7ff} << 52;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        Natural midpoint = lesser;
        for (uint64_t neighbour : {middle, middle + 1}) {
            Scaled value = scaled(from_bits(neighbour));
            add_product(midpoint, value.integer, divisor, value.exponent - 1);
        }
        if (less(midpoint, greater) || (midpoint == greater && middle % 2))
            low = middle + 1;
        else
            high = middle;
    }
    return negative ? -from_bits(low) : from_bits(low);
}

double Data::operator[](size_t i) const {
    const Format f(type);
    uint64_t bits = 0;
    memcpy(&bits, &bytes[i * f.size], f.size);
    const int field = static_cast<int>(bits % f.sign / f.one);
    double magnitude = std::ldexp(static_cast<double>(bits % f.one + (field ? f.one : 0)),
                                  std::max(field, 1) - f.bias - f.fraction_bits);
    if (field == f.top)
        magnitude = bits % f.one ? NAN : INFINITY;
    return bits & f.sign ? -magnitude : magnitude;
}

Data Data::part(size_t first, size_t end) const {
    const size_t size = redop_type_size(type);
    return {type, {bytes.data() + first * size, bytes.data() + end * size}};
}

Data make(redop_type_t type, Kind kind, size_t count, std::mt19937_64 &random) {
    const Format f(type);
    auto between = [&](int least, int most) {
        uint64_t field = least + random() % (std::min(most, f.top - 1) - least + 1);
        return (random() & (f.sign | (f.one - 1))) | field * f.one;
    };
    const int start = static_cast<int>(random() % f.top), width = 1 << random() % 9;
    std::vector<uint64_t> patterns(count);
    for (size_t i = 0; i < count; i++) {
        uint64_t &bits = patterns[i];
        if (kind == Kind::spread)
            bits = between(start, start + width);
        else if (kind == Kind::whole_range || (kind == Kind::outliers && random() % 300 == 0))
            bits = between(0, f.top);
        else if (kind == Kind::cancelling && i + 3 < count - count % 2 - 1)
            bits = i % 2 ? patterns[i - 1] ^ f.sign : between(0, f.top);
        else if (kind == Kind::largest)
            bits = (f.top * f.one - 1) | (start % 2 ? f.sign : 0);
        else if (kind == Kind::tiny)
            bits = between(0, start % 3);
        else if (kind == Kind::sparse && random() % 50)
            bits = random() & f.sign;
        else
            bits = between(f.bias - 8, f.bias + 1);
    }
    std::shuffle(patterns.begin(), patterns.end(), random);
    return from_patterns(type, patterns);
}

Data of(redop_type_t type, const std::vector<double> &values) {
    const Format f(type);
    std::vector<uint64_t> patterns;
    for (double x : values) {
        uint64_t bits = f.top * f.one + std::isnan(x);
        if (std::isfinite(x)) {
            int field = x == 0 ? 1 : std::max(std::ilogb(x) + f.bias, 1);
            double integer = std::ldexp(std::fabs(x), f.fraction_bits + f.bias - field);
            bits = (field - 1) * f.one + static_cast<uint64_t>(integer);
        }
        patterns.push_back(bits | (std::signbit(x) ? f.sign : 0));
    }
    return from_patterns(type, patterns);
}

Data magnitudes(const Data &data) {
    Data result = data;
    const size_t size = redop_type_size(data.type);
    for (size_t at = size - 1; at < result.bytes.size(); at += size)
        result.bytes[at] &= 0x7f;
    return result;
}

} // namespace reference
