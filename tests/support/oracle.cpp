// The ops whose every bit is fixed.
#include <algorithm>
#include <cmath>
#include <complex>
#include <iomanip>
#include <stdexcept>

#include "support/oracle_internal.h"

namespace oracle {
namespace {

template <class Real>
Real extreme(const std::string &name, std::vector<Real> x) {
    auto nan = [](Real v) { return std::isnan(v); };
    if (name != "min" && name != "max" && std::any_of(x.begin(), x.end(), nan))
        return NAN;
    x.erase(std::remove_if(x.begin(), x.end(), nan), x.end());
    for (Real &v : x)
        v = name == "absmax" ? std::fabs(v) : v;
    std::sort(x.begin(), x.end(), [](Real a, Real b) {
        return a < b || (a == b && std::signbit(a) > std::signbit(b));
    });
    return x.empty() ? NAN : name.rfind("min", 0) == 0 ? x.front() : x.back();
}

template <class Real>
Real mean(const std::vector<Real> &values) {
    const WideSum<Real> wide(values.size());
    return wide.mean(tree(std::vector<long double>(values.begin(), values.end()),
                          [&](long double a, long double b) { return wide.add(a, b); }));
}

template <class Real>
Real fold_reals(const Op &op, const Column &column) {
    Real scale = op.name == "avg" && op.type == REDOP_BF16 ? std::ldexp(Real{1}, -16) : 1;
    std::vector<Real> x;
    for (const unsigned char *element : column) {
        Real factor = op.name == "premulsum" ? static_cast<Real>(argument(op, x.size())) : scale;
        x.push_back(static_cast<Real>(decode(op.type, element)) * factor);
    }
    auto n = static_cast<Real>(x.size());
    if (op.name == "sum" || op.name == "premulsum")
        return tree(x, std::plus<>());
    if (op.name == "avg" && !is_narrow(op.type))
        return mean(x);
    if (op.name == "avg" || op.name == "sumpostdiv")
        return tree(x, std::plus<>()) /
               (op.args.empty() ? n * scale : static_cast<Real>(argument(op, 0)));
    if (op.name == "prod")
        return tree(x, std::multiplies<>());
    return op.name == "copy" ? x[0] : extreme(op.name, x);
}

template <class Real>
Bytes fold_complex(const Op &op, const Column &column, redop_type_t part) {
    using Complex = std::complex<Real>;
    std::vector<Complex> x;
    std::vector<Real> re, im;
    for (const unsigned char *element : column)
        x.emplace_back(re.emplace_back(decode(part, element)),
                       im.emplace_back(decode(part, element + sizeof(Real))));
    if (op.name == "avg")
        return encode_all(part, {mean(re), mean(im)});
    Complex y = op.name != "prod" ? tree(x, std::plus<>()) : tree(x, [](Complex a, Complex b) {
        return Complex(a.real() * b.real() - a.imag() * b.imag(),
                       a.real() * b.imag() + a.imag() * b.real());
    });
    return encode_all(part, {y.real(), y.imag()});
}

using Integer = __int128;

Integer wrapped(redop_type_t type, unsigned __int128 value) {
    if (type == REDOP_BOOL)
        return value != 0;
    return static_cast<Integer>(decode(type, reinterpret_cast<const unsigned char *>(&value)));
}

Integer fold_integers(const Op &op, const Column &column) {
    const std::string &name = op.name;
    Integer sum = 0, trues = 0, all = -1, any = 0, odd = 0, n = column.size();
    unsigned __int128 product = 1, scaled = 0;
    std::vector<Integer> x;
    for (const unsigned char *element : column) {
        auto v = static_cast<Integer>(decode(op.type, element));
        if (name == "premulsum")
            scaled +=
                static_cast<unsigned __int128>(v) * static_cast<Integer>(argument(op, x.size()));
        x.push_back(v);
        sum += v, product *= v, trues += v != 0, all &= v, any |= v, odd ^= v;
    }
    auto least_by = [&](auto key) {
        return *std::min_element(x.begin(), x.end(),
                                 [&](Integer a, Integer b) { return key(a) < key(b); });
    };
    if (name == "minmax") {
        auto mask = static_cast<Integer>(argument(op, 0));
        return least_by(
            [&](Integer v) { return (v ^ mask) & ((Integer{1} << 8 * size_of(op.type)) - 1); });
    }
    Integer least = least_by([](Integer v) { return v; }), greatest = least_by(std::negate<>());
    Integer divisor =
        name == "sumpostdiv" && !op.args.empty() ? static_cast<Integer>(argument(op, 0)) : n;
    const std::pair<const char *, Integer> results[] = {
        {"sum", sum},
        {"prod", product},
        {"premulsum", scaled},
        {"avg", sum / n},
        {"sumpostdiv", wrapped(op.type, sum) / divisor},
        {"min", least},
        {"min_nan", least},
        {"max", greatest},
        {"max_nan", greatest},
        {"absmax", std::max(-least, greatest)},
        {"band", all},
        {"bor", any},
        {"bxor", odd},
        {"land", trues == n},
        {"lor", trues > 0},
        {"lxor", trues % 2}};
    for (const auto &[known, value] : results)
        if (name == known)
            return wrapped(op.type, value);
    throw std::invalid_argument("the oracle does not know " + name);
}

Bytes fold_pairs(const Op &op, const Column &column) {
    size_t index_at = std::max<size_t>(size_of(op.type), 4);
    auto key = [&](const unsigned char *pair) {
        long double value =
            decode(op.type, pair) * (op.name.find("max") != std::string::npos ? -1 : 1);
        bool nan_wins = op.name.find("_nan") != std::string::npos;
        return std::make_tuple(std::isnan(value) != nan_wins, std::isnan(value) ? 0 : value,
                               decode(REDOP_I32, pair + index_at));
    };
    const unsigned char *best = *std::min_element(column.begin(), column.end(),
                                                  [&](auto a, auto b) { return key(a) < key(b); });
    Bytes pair = encode(op.type, decode(op.type, best));
    pair.resize(in_size(op));
    std::memcpy(&pair[index_at], best + index_at, 4);
    return pair;
}

Bytes fold_column(const Op &op, const Column &column) {
    redop_type_t output = op.f32_output ? REDOP_F32 : op.type;
    if (op.name == "copy" && output == op.type)
        return {column[0], column[0] + size_of(op.type)};
    if (is_on_pairs(op))
        return fold_pairs(op, column);
    if (op.type == REDOP_C64 || op.type == REDOP_C128)
        return op.type == REDOP_C64 ? fold_complex<float>(op, column, REDOP_F32)
                                    : fold_complex<double>(op, column, REDOP_F64);
    if (is_float(op.type))
        return encode(output, op.type == REDOP_F64 ? fold_reals<double>(op, column)
                                                   : fold_reals<float>(op, column));
    return encode(op.type, static_cast<long double>(fold_integers(op, column)));
}

Column column_at(const std::vector<Bytes> &sources, size_t offset) {
    Column column;
    for (const Bytes &source : sources)
        column.push_back(&source.at(offset));
    return column;
}

std::string hex(const unsigned char *element, size_t size) {
    std::ostringstream text;
    while (size--)
        text << std::hex << std::setw(2) << std::setfill('0') << int{element[size]};
    return text.str();
}

} // namespace

long double argument(const Op &op, size_t source) {
    return decode(accumulator_of(op.type), op.args.at(op.args.size() == 1 ? 0 : source).data());
}

std::ostream &operator<<(std::ostream &out, const Op &op) {
    return out << op.name << " " << redop_type_name(op.type) << (op.f32_output ? " to f32" : "")
               << (op.wire_group ? ", int8 in groups of " + std::to_string(op.wire_group) : "");
}

size_t in_size(const Op &op) {
    size_t size = size_of(op.type);
    if (is_on_pairs(op))
        return size == 8 ? 16 : 8;
    return op.name == "moments" ? 3 * size
           : is_attention(op)   ? 8 * size + size_of(accumulator_of(op.type))
                                : size;
}

size_t out_size(const Op &op) { return op.f32_output ? 4 : in_size(op); }

bool is_exact(const Op &op) {
    return op.name != "norm2" && op.name != "logsumexp" && !is_attention(op) &&
           op.name != "moments";
}

Bytes fold(const Op &op, const std::vector<Bytes> &sources) {
    if (op.wire_group)
        return fold_on_wire(op, sources);
    Bytes result;
    for (size_t at = 0; at < sources.at(0).size(); at += in_size(op)) {
        Bytes element = fold_column(op, column_at(sources, at));
        result.insert(result.end(), element.begin(), element.end());
    }
    return result;
}

testing::AssertionResult matches(const Op &op, const std::vector<Bytes> &sources, const Bytes &got,
                                 size_t first) {
    const size_t in = in_size(op), out = out_size(op);
    const bool exact = is_exact(op);
    const Bytes coded = op.wire_group ? fold(op, sources) : Bytes();
    const auto wanted_at = [&](size_t i, const Column &column) {
        return op.wire_group ? Bytes(&coded.at(i * out), &coded[i * out] + out)
                             : fold_column(op, column);
    };
    for (size_t i = 0; i < got.size() / out; i++) {
        Column column = column_at(sources, (first + i) * in);
        std::string problem = exact ? "" : bounded_mismatch(op, column, &got[i * out]);
        if (Bytes wanted; exact && std::memcmp((wanted = wanted_at(first + i, column)).data(),
                                               &got[i * out], out) != 0)
            problem = "wanted " + hex(wanted.data(), out);
        if (problem.empty())
            continue;
        auto failure = testing::AssertionFailure()
                       << op << ", element " << first + i << ": got " << hex(&got[i * out], out)
                       << ", " << problem << ", from";
        for (size_t r = 0; r < std::min<size_t>(column.size(), 9); r++)
            failure << " " << hex(column[r], in);
        return failure;
    }
    return testing::AssertionSuccess();
}

} // namespace oracle
