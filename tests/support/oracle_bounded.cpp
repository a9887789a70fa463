// The ops that are held to an error bound: computed directly in long double, with no tree.
#include <algorithm>
#include <cfloat>
#include <cmath>

#include "support/oracle_internal.h"

namespace oracle {
namespace {

struct Field {
    redop_type_t type;
    long double value, scale; // the error may be a few accumulator roundings of `scale`
};

std::vector<long double> field_of(const Column &column, redop_type_t type, size_t offset) {
    std::vector<long double> values;
    for (const unsigned char *element : column)
        values.push_back(decode(type, element + offset));
    return values;
}

// The log of the sum, and each term's share of it.
long double softmax(std::vector<long double> &x) {
    long double peak = *std::max_element(x.begin(), x.end()), total = 0;
    for (long double &v : x)
        total += v = v == peak ? 1 : std::exp(v - peak);
    for (long double &v : x)
        v /= total;
    return peak + std::log(total);
}

std::vector<Field> attention(const Op &op, const Column &column) {
    redop_type_t wide = accumulator_of(op.type);
    const long double unit = op.name == "attention_merge_base2" ? std::log(2.0L) : 1;
    auto scores = field_of(column, wide, 8 * size_of(op.type));
    for (long double &score : scores)
        score = std::isinf(score) ? -INFINITY : score * unit;
    auto weights = scores;
    long double lse = softmax(weights) / unit;
    std::vector<Field> fields;
    for (size_t i = 0; i < 8; i++) {
        auto outputs = field_of(column, op.type, i * size_of(op.type));
        Field merged = {op.type, 0, 0};
        for (size_t r = 0; r < column.size(); r++) {
            long double output = scores[r] == -INFINITY ? 0 : outputs[r];
            merged.value += weights[r] * output;
            merged.scale += std::fabs(output);
        }
        fields.push_back(merged);
    }
    fields.push_back({wide, lse, 1 + std::fabs(lse)});
    return fields;
}

std::vector<Field> moments(const Op &op, const Column &column) {
    size_t size = size_of(op.type);
    auto counts = field_of(column, op.type, 0), means = field_of(column, op.type, size);
    auto spreads = field_of(column, op.type, 2 * size);
    long double count = 0, sum = 0, squares = 0, largest = 0;
    for (size_t r = 0; r < column.size(); r++) {
        if (counts[r] == 0)
            continue;
        count += counts[r];
        sum += counts[r] * means[r];
        largest = std::max(largest, std::fabs(means[r]));
    }
    long double mean = count == 0 ? 0 : sum / count;
    for (size_t r = 0; r < column.size(); r++)
        squares +=
            counts[r] == 0 ? 0 : spreads[r] + counts[r] * (means[r] - mean) * (means[r] - mean);
    return {{op.type, count, 0},
            {op.type, mean, largest},
            {op.type, squares, squares + largest * std::sqrt(count * squares)}};
}

std::vector<Field> fields_of(const Op &op, const Column &column) {
    if (is_attention(op))
        return attention(op, column);
    if (op.name == "moments")
        return moments(op, column);
    redop_type_t output = op.f32_output ? REDOP_F32 : op.type;
    auto x = field_of(column, op.type, 0);
    if (op.name == "logsumexp") {
        long double lse = softmax(x);
        return {{output, lse, 1 + std::fabs(lse)}};
    }
    long double squares = 0;
    for (long double v : x)
        squares += v * v;
    return {{output, std::sqrt(squares), std::sqrt(squares)}};
}

} // namespace

std::string bounded_mismatch(const Op &op, const Column &column, const unsigned char *got) {
    redop_type_t wide = accumulator_of(op.type);
    long double roundings = 2 + std::ceil(std::log2(column.size()));
    long double epsilon = roundings * (wide == REDOP_F64 ? DBL_EPSILON : FLT_EPSILON);
    for (const Field &field : fields_of(op, column)) {
        auto rounded = [&](long double value) {
            return decode(field.type, encode(field.type, value).data());
        };
        long double slack = std::isfinite(field.value) ? epsilon * field.scale : 0,
                    value = decode(field.type, got);
        bool good =
            std::isnan(field.value)
                ? Bytes(got, got + size_of(field.type)) == encode(field.type, NAN)
                : rounded(field.value - slack) <= value && value <= rounded(field.value + slack);
        if (!good)
            return (std::ostringstream()
                    << "that is " << value << " for " << field.value << " +- " << slack)
                .str();
        got += size_of(field.type);
    }
    return "";
}

} // namespace oracle
