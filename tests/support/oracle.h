// What docs/contract.md says each op gives, worked out slowly and with none of the product's code.
#pragma once

#include <gtest/gtest.h>
#include <redop/redop.h>

#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

namespace oracle {

using Bytes = std::vector<unsigned char>;

struct Op {
    std::string name;
    redop_type_t type;
    bool f32_output = false;
    std::vector<Bytes> args = {}; // none, one for all sources, or one for each
    int wire_group = 0;           // 0: exact; else the int8 wire
    bool scatters = false;        // so that wire leaves the result unquantised
};

std::ostream &operator<<(std::ostream &out, const Op &op);

bool is_float(redop_type_t type); // real, of any width
bool is_narrow(redop_type_t type);
bool is_signed(redop_type_t type);
size_t size_of(redop_type_t type);
redop_type_t accumulator_of(redop_type_t type); // also the type of a scalar argument
inline bool is_on_pairs(const Op &op) { return op.name.rfind("arg", 0) == 0; }
inline bool is_attention(const Op &op) { return op.name.rfind("attention_merge", 0) == 0; }
size_t in_size(const Op &op);
size_t out_size(const Op &op);

// Any real or integer type. Floats round to nearest even and saturate as the contract says.
long double decode(redop_type_t type, const unsigned char *element);
Bytes encode(redop_type_t type, long double value);
Bytes encode_all(redop_type_t type, const std::vector<long double> &values);

// Whether the contract fixes every bit. It does not for norm2, logsumexp, attention_merge, moments.
bool is_exact(const Op &op);

// The result of an exact op over whole sources.
Bytes fold(const Op &op, const std::vector<Bytes> &sources);

// Whether `got` is the result for input elements `first` onward: bit for bit, or within the op's
// error bound.
testing::AssertionResult matches(const Op &op, const std::vector<Bytes> &sources, const Bytes &got,
                                 size_t first = 0);

// The contract's order of combining.
template <class T, class Combine>
T tree(const std::vector<T> &leaves, size_t first, size_t count, Combine combine) {
    if (count == 1)
        return leaves[first];
    size_t left = 1;
    while (2 * left < count)
        left *= 2;
    return combine(tree(leaves, first, left, combine),
                   tree(leaves, first + left, count - left, combine));
}

template <class T, class Combine>
T tree(const std::vector<T> &leaves, Combine combine) {
    return tree(leaves, 0, leaves.size(), combine);
}

template <class T>
Bytes bytes_of(const std::vector<T> &values) {
    const auto *start = reinterpret_cast<const unsigned char *>(values.data());
    return {start, start + values.size() * sizeof(T)};
}

} // namespace oracle
