// The int8 wire against its oracle and its promises, on whichever fold this is linked with.
#include <redop/interpose.h>
#include <redop/tensor.h>

#include <cfloat>
#include <cmath>

#include "fold/folder.h"
#include "support/sandbox.h"

using oracle::Bytes;
using oracle::Op;

namespace {

using Values = std::vector<long double>;

class Wire : public testing::Test {
protected:
    void SetUp() override {
        if (std::string reason = reason_to_skip(); !reason.empty())
            GTEST_SKIP() << reason;
    }

    static Values fold(const Op &op, const std::vector<Values> &inputs) {
        std::vector<Bytes> sources;
        sources.reserve(inputs.size());
        for (const Values &input : inputs)
            sources.push_back(oracle::encode_all(op.type, input));
        return values_of(op.type, run_fold(op, sources));
    }

    static Values values_of(redop_type_t type, const Bytes &bytes) {
        Values values;
        for (size_t at = 0; at < bytes.size(); at += oracle::size_of(type))
            values.push_back(oracle::decode(type, &bytes[at]));
        return values;
    }
};

struct Range {
    redop_type_t type;
    long double least, largest;
};
constexpr Range ranges[] = {{REDOP_F16, 0x1p-24L, 65504},
                            {REDOP_BF16, 0x1p-133L, 0x1.fep127L},
                            {REDOP_F32, 0x1p-149L, FLT_MAX}};

TEST_F(Wire, EveryOpTypeAndGroupMatchesTheOracle) {
    const std::pair<int, int> sources_and_groups[] = {{8, 1},  {1, 1},  {7, 4},
                                                      {3, 64}, {19, 2}, {2, 2}};
    const std::vector<Op> ops = samples::wire_ops(1);
    sandbox::in_parallel(ops.size(), [&](size_t i) {
        size_t seed = 7 * i;
        for (const auto &[n, group] : sources_and_groups) {
            Op op = samples::with_args(ops[i], n, ++seed);
            op.wire_group = group;
            op.scatters = seed % 2;
            const auto sources = samples::sources(op, n, 1100 + seed, seed);
            const size_t size = oracle::in_size(op);
            Placement placement = {{0, seed % 3 * size, 0}, -1, seed % 4 == 1};
            placement.in_place_of = seed % 5 == 0 && !op.f32_output ? n - 1 : -1;
            EXPECT_TRUE(oracle::matches(op, sources, run_fold(op, sources, placement)))
                << n << " sources";
        }
    });
}

TEST_F(Wire, KnownBlock) {
    // The steps are 1 and 2, and then 381 rounds to 380 in bf16, whose step is 3.
    EXPECT_EQ(
        fold({"sum", REDOP_BF16, false, {}, 1}, {{127, 0.5, 1.5, 2.5, 0}, {254, 1, 3, -5, 0}}),
        (Values{380, 0, 6, -3, 0}));
}

TEST_F(Wire, ABlocksLargestValueNeitherVanishesNorOverflows) {
    for (const Range &range : ranges) {
        Values x;
        for (long double value = range.least; value < range.largest; value *= 2)
            x.insert(x.end(), 32, value);
        x.insert(x.end(), 32, -range.largest);
        const Values zeros(x.size());
        for (int group : {1, 4}) {
            const Values sums = fold({"sum", range.type, false, {}, group}, {zeros, x, zeros});
            const Values means = fold({"avg", range.type, false, {}, group}, std::vector(7, x));
            for (size_t i = 0; i < x.size(); i += 32) {
                EXPECT_NEAR(sums[i] / x[i], 1, 1.0 / 100) << x[i] << ", group " << group;
                EXPECT_NEAR(means[i] / x[i], 1, 1.0 / 100) << x[i] << ", group " << group;
            }
        }
    }
}

TEST_F(Wire, WhatIsNotFiniteSpoilsItsBlockAndNoOther) {
    for (const Range &range : ranges) {
        for (long double bad :
             {static_cast<long double>(INFINITY), static_cast<long double>(NAN), range.largest}) {
            Values x(96, 0), y = x;
            x[40] = bad;
            y[40] = range.largest;
            const Values sums = fold({"sum", range.type, false, {}, 1}, {x, y});
            for (size_t i = 0; i < sums.size(); i++)
                EXPECT_TRUE(i / 32 == 1 ? std::isnan(sums[i]) : sums[i] == 0) << bad << " at " << i;
        }
    }
}

// docs/contract.md states this bound.
TEST_F(Wire, TheErrorIsWithinTheBound) {
    constexpr int n = 8;
    const Op op = {"sum", REDOP_F32, false, {}, 1};
    std::vector<Values> inputs;
    for (const Bytes &source : samples::sources(op, n, 3200, 1))
        inputs.push_back(values_of(op.type, source));
    const Values got = fold(op, inputs);
    const auto half_step = [](const Values &x, size_t i) {
        long double largest = 0;
        for (size_t k = i / 32 * 32; k < i / 32 * 32 + 32; k++)
            largest = std::fmax(largest, std::fabs(x[k]));
        return largest / 252 + 0x1p-150L;
    };
    size_t checked = 0;
    for (size_t i = 0; i < got.size(); i++) {
        long double sum = 0, bound = half_step(got, i);
        for (const Values &input : inputs) {
            sum += input[i];
            bound += half_step(input, i);
        }
        checked += !std::isnan(got[i]);
        EXPECT_FALSE(std::fabs(got[i] - sum) > bound) << i;
    }
    EXPECT_GT(checked, got.size() / 2);
}

TEST_F(Wire, WhatItDoesNotCoverIsRefusedByName) {
    const redop_args_t args = {sizeof args, nullptr, 0, 0, REDOP_WIRE_INT8};
    redop_t op;
    EXPECT_TRUE(samples::refused(redop_create(&op, "max", REDOP_BF16, &args), REDOP_UNSUPPORTED,
                                 "\"max\" has no int8 wire"));
    EXPECT_TRUE(samples::refused(redop_create(&op, "sum", REDOP_F64, &args), REDOP_UNSUPPORTED,
                                 "f64 has no int8 wire"));
    const auto exact = samples::create({"sum", REDOP_F32}),
               coded = samples::create({"sum", REDOP_F32}, args);
    EXPECT_TRUE(
        samples::refused(redop_set_args(exact.get(), &args), REDOP_INVALID, "REDOP_WIRE_INT8"));
    EXPECT_TRUE(
        samples::refused(redop_follow_wire(coded.get(), 3, 0), REDOP_INVALID, "power of two"));
    EXPECT_TRUE(
        samples::refused(redop_segment_reduce(coded.get(), nullptr, 1, 1, 1, nullptr, nullptr),
                         REDOP_UNSUPPORTED, "redop_segment_reduce has no int8 wire"));
}

TEST_F(Wire, TheSettingPinsTheGroupOfAFold) {
    const sandbox::Setting group("REDOP_WIRE_GROUP", "4");
    const Op op = {"avg", REDOP_BF16, false, {}, 4};
    const auto sources = samples::sources(op, 8, 320, 1);
    const auto handle = samples::create({op.name, op.type}, samples::args_at(op, nullptr));
    EXPECT_TRUE(oracle::matches(op, sources, samples::fold_on_host(handle.get(), sources)));
}

} // namespace
