// The int8 wire, from its definition. A long double holds every value and quotient closely enough.
#include <algorithm>
#include <cfloat>
#include <cmath>

#include "support/oracle_internal.h"

namespace oracle {
namespace {

using Values = std::vector<long double>;
constexpr size_t BLOCK = 32;

long double largest_of(redop_type_t type) {
    return type == REDOP_F16 ? 65504 : type == REDOP_BF16 ? std::ldexp(255.0L, 120) : FLT_MAX;
}

Values quantised(Values x, long double cap) {
    long double largest = 0;
    for (long double value : x)
        largest = std::isfinite(value) ? std::max(largest, std::fabs(value)) : INFINITY;
    if (largest == 0 || !std::isfinite(largest))
        return Values(x.size(), largest == 0 ? 0 : NAN);
    const long double unit = std::ldexp(1.0L, std::max(std::ilogb(largest / 127) - 7, -149));
    const long double step = std::ceil(largest / 127 / unit) * unit;
    for (long double &value : x) {
        value = std::nearbyint(value / step) * step + 0.0L;
        if (std::fabs(value) > cap && std::fabs(value) - cap <= step / 2)
            value = std::copysign(cap, value);
    }
    return x;
}

Bytes fold_block(const Op &op, const std::vector<Bytes> &sources, size_t first, size_t count) {
    const size_t n = sources.size(), size = size_of(op.type);
    const redop_type_t output = op.f32_output ? REDOP_F32 : op.type;
    const bool averages = op.name == "avg", is_wide = averages && op.type == REDOP_F32;
    const float prescale = averages && op.type == REDOP_BF16 ? 0x1p-16F : 1;
    const WideSum<float> wide(n);
    const auto add = [&](Values a, const Values &b) {
        for (size_t i = 0; i < count; i++)
            a[i] = is_wide ? wide.add(a[i], b[i])
                           : static_cast<float>(a[i]) + static_cast<float>(b[i]);
        return a;
    };
    std::vector<Values> inputs(n), subtotals;
    for (size_t r = 0; r < n; r++) {
        const float factor =
            op.name == "premulsum" ? static_cast<float>(argument(op, r)) : prescale;
        for (size_t i = first; i < first + count; i++)
            inputs[r].push_back(static_cast<float>(decode(op.type, &sources[r][i * size])) *
                                factor);
    }
    size_t group = 1;
    while (group < static_cast<size_t>(op.wire_group) && group < n)
        group *= 2;
    const long double largest = largest_of(output),
                      cap = averages ? largest * group * prescale : largest;
    for (size_t r = 0; r < n; r += group) {
        subtotals.push_back(quantised(tree(inputs, r, std::min(group, n - r), add), cap));
        for (long double &value : subtotals.back())
            if (std::fabs(value) > FLT_MAX)
                value = is_wide ? wide.add(value / 2, value / 2) : value * INFINITY;
    }
    Values result = tree(subtotals, add);
    const float divisor = averages                  ? static_cast<float>(n) * prescale
                          : op.name != "sumpostdiv" ? 1
                          : op.args.empty()         ? static_cast<float>(n)
                                                    : static_cast<float>(argument(op, 0));
    for (long double &value : result) {
        value = is_wide ? wide.mean(value) : static_cast<float>(value) / divisor;
        value = decode(
            output, encode(output, averages ? std::clamp(value, -largest, largest) : value).data());
    }
    return encode_all(output, op.scatters ? result : quantised(result, largest));
}

} // namespace

Bytes fold_on_wire(const Op &op, const std::vector<Bytes> &sources) {
    const size_t count = sources.at(0).size() / in_size(op);
    Bytes result;
    for (size_t first = 0; first < count; first += BLOCK) {
        const Bytes block = fold_block(op, sources, first, std::min(BLOCK, count - first));
        result.insert(result.end(), block.begin(), block.end());
    }
    return result;
}

} // namespace oracle
