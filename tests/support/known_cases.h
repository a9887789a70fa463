// Inputs that other libraries get wrong, with the right answers worked out by hand.
#pragma once

#include <cmath>

#include "support/oracle.h"

struct KnownCase {
    const char *kind;
    oracle::Op op;
    std::vector<oracle::Bytes> inputs; // one for each rank
    oracle::Bytes result;
};

inline std::vector<KnownCase> known_cases() {
    using Values = std::vector<long double>;
    std::vector<KnownCase> cases;
    auto add = [&](const char *kind, const char *name, redop_type_t type,
                   const std::vector<Values> &inputs, const Values &result,
                   const Values &args = {}) {
        redop_type_t part = type == REDOP_C64 ? REDOP_F32 : type;
        KnownCase known = {kind, {name, type}, {}, oracle::encode_all(part, result)};
        for (const Values &input : inputs)
            known.inputs.push_back(oracle::encode_all(part, input));
        for (long double value : args)
            known.op.args.push_back(oracle::encode(oracle::accumulator_of(type), value));
        cases.push_back(known);
    };
    const long double tiny = 0x1p-24L, big = 0x1p30L, top = 0x1.fep127L;
    add("1/n rounded first", "avg", REDOP_BF16, {{7}, {7}, {7}}, {7});
    add("underflow before the sum", "avg", REDOP_F16, {{tiny}, {tiny}, {tiny}}, {tiny});
    add("mean wraps", "avg", REDOP_I8, {{100}, {100}, {100}}, {100});
    add("sumpostdiv wraps", "sumpostdiv", REDOP_I8, {{100}, {100}, {100}}, {14});
    add("mean wraps", "avg", REDOP_I32, {{big}, {big}, {big}}, {big});
    add("mean wraps", "avg", REDOP_I64, {{-0x1p63L}, {-0x1p63L}, {-0x1p63L}}, {-0x1p63L});
    add("rounding at each hop", "sum", REDOP_BF16, {{256, 1, 1}, {1, 256, 1}, {1, 1, 256}},
        {258, 258, 258});
    add("overflow on the way", "sum", REDOP_F16, {{60000, -60000}, {60000, 60000}, {-60000, 60000}},
        {60000, 60000});
    add("saturation on the way", "sum", REDOP_E4M3, {{448, -448}, {448, 448}, {-448, 448}},
        {448, 448});
    add("mean of the greatest", "avg", REDOP_BF16, {{top}, {top}, {top}}, {top});
    add("scalar's width", "premulsum", REDOP_BF16, {{1}, {2}}, {1.5}, {0.5});
    add("scalar's width", "premulsum", REDOP_E4M3, {{1}, {2}}, {1.5}, {0.5});
    add("one rank's scalar for all", "premulsum", REDOP_F32, {{1}, {10}, {100}}, {321}, {1, 2, 3});
    add("finish skipped", "avg", REDOP_F32, {{1}, {2}, {3}, {4}}, {2.5});
    add("overflow and underflow", "avg", REDOP_F16, {{40000, tiny}, {40000, tiny}}, {40000, tiny});
    add("negative mean", "avg", REDOP_I32, {{-3}, {-4}}, {-3});
    add("unknown op becomes sum", "band", REDOP_I32, {{6}, {3}}, {2});
    add("unknown op becomes sum", "bor", REDOP_I32, {{6}, {3}}, {7});
    add("unknown op becomes sum", "bxor", REDOP_I32, {{6}, {3}}, {5});
    add("complex lane by lane", "prod", REDOP_C64, {{1, 2}, {3, 4}}, {-5, 10});
    add("zeros and NaN", "min", REDOP_F32, {{0, NAN, NAN}, {-0.0L, 2, NAN}}, {-0.0L, 2, NAN});
    add("order of the tree", "sum", REDOP_F32, {{0x1p24}, {0}, {0}, {0}, {1}, {0}, {1}},
        {0x1p24 + 2});
    const Values empty = {0, 0, 0, 0, 0, 0, 0, 0, -INFINITY};
    add("two empty softmax states", "attention_merge", REDOP_F32, {empty, empty}, empty);
    const Values no_keys = {0, 0, 0, 0, NAN, NAN, 0, 0, INFINITY},
                 twos = {2, 2, 2, 2, 2, 2, 2, 2, 1.5};
    add("an empty state of +inf", "attention_merge", REDOP_F32, {no_keys, twos}, twos);
    add("an empty state of +inf", "attention_merge", REDOP_F32, {no_keys, empty}, empty);
    add("scores in base 2", "attention_merge_base2", REDOP_F32,
        {twos, {4, 4, 4, 4, 4, 4, 4, 4, 1.5}}, {3, 3, 3, 3, 3, 3, 3, 3, 2.5});
    const long double f32_max = 0x1.fffffep127L, huge = 1.5e308;
    const long double odd = 0x1.555556p127L;
    add("a finite mean overflows", "avg", REDOP_F32,
        {{0x1p127L, -f32_max, odd}, {0x1p127L, -f32_max, odd}}, {0x1p127L, -f32_max, odd});
    add("a finite mean overflows", "avg", REDOP_F64, {{huge}, {huge}}, {huge});
    add("a finite mean overflows", "avg", REDOP_C64, {{1, -0x1p127L}, {2, -0x1p127L}},
        {1.5, -0x1p127L});
    add("overflows cancel", "avg", REDOP_F32,
        {{f32_max, f32_max}, {f32_max, f32_max}, {-f32_max, 0}, {-f32_max, -INFINITY}},
        {0, -INFINITY});
    const long double index_1 = 0x1p-149L; // the f32 with the bits of the integer 1
    add("a NaN is hidden", "argmax_nan", REDOP_F32, {{NAN, 0}, {4.6L, index_1}}, {NAN, 0});
    add("a NaN is hidden", "argmin_nan", REDOP_F32, {{4.6L, 0}, {NAN, index_1}}, {NAN, index_1});
    return cases;
}

inline oracle::Bytes repeated(const oracle::Bytes &pattern, size_t times) {
    oracle::Bytes all(pattern.size() * times);
    for (size_t i = 0; i < times; i++)
        std::memcpy(&all[i * pattern.size()], pattern.data(), pattern.size());
    return all;
}
