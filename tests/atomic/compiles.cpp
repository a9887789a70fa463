// The device headers under NVRTC, and the index helpers on the host. None of it needs a GPU.
#include <redop/strides.cuh>

#include <algorithm>
#include <random>

#include "atomic/runtime_compiler.h"
#include "tensor/elements.h"

namespace {

TEST(Nvrtc, CompilesEveryCallForEveryArchitecture) {
    elements::in_parallel(std::vector<std::string>{"sm_75", "sm_80", "sm_90", "sm_100"},
                          [](const std::string &architecture) {
                              EXPECT_NE(rtc::compile(rtc::source_of("every_call.cu"), architecture),
                                        "");
                          });
}

std::string ptx_of(const std::string &type, const std::string &call, int sm) {
    return rtc::compile("#include <redop/atomic.cuh>\nusing T = " + type +
                            ";\n__global__ void k(T *p, T x) { redop::" + call + "(p, x); }",
                        "compute_" + std::to_string(sm));
}

TEST(Nvrtc, UsesTheInstructionWhereThereIsOne) {
    struct Case {
        const char *type, *call;
        int sm;
        const char *instruction;
    };
    for (const Case &c :
         {Case{"redop::pack<redop_bf16_t, 8>", "red_add", 90, "add.noftz.v4.bf16x2"},
          Case{"redop::pack<redop_f16_t, 8>", "red_max", 90, "max.noftz.v4.f16x2"},
          Case{"redop::pack<redop_f16_t, 8>", "red_add", 75, "add.noftz.f16x2"},
          Case{"float4", "red_add_fast", 90, "add.v4.f32"},
          Case{"double", "red_max_nan", 75, "max.s64"},
          Case{"uint8_t", "red_xor<redop::scope::block>", 75, "cta.xor.b32"},
          Case{"bool", "red_add<redop::scope::system>", 75, "sys.or.b32"}}) {
        std::string ptx = ptx_of(c.type, c.call, c.sm);
        EXPECT_NE(ptx.find(c.instruction), std::string::npos) << ptx;
        EXPECT_EQ(ptx.find(".cas."), std::string::npos) << ptx;
    }
}

TEST(Nvrtc, RefusesWhatWouldBeWrong) {
    for (auto [type, call, words] : {std::tuple{"redop_c64_t", "red_mul", "take only add"},
                                     std::tuple{"float", "red_xor", "take integers"},
                                     std::tuple{"void *", "red_add", "no such atomic"}}) {
        try {
            ptx_of(type, call, 75);
            ADD_FAILURE() << call << " compiled for " << type;
        } catch (const std::runtime_error &log) {
            EXPECT_NE(std::string(log.what()).find(words), std::string::npos) << log.what();
        }
    }
}

TEST(Strides, NextPowerOfTwo) {
    EXPECT_EQ(redop::next_power_of_two(0), 1U);
    for (int bit = 0; bit < 64; bit++) {
        uint64_t power = uint64_t{1} << bit;
        EXPECT_EQ(redop::next_power_of_two(power), power);
        EXPECT_EQ(redop::next_power_of_two(power + 1), 2 * power);
    }
}

TEST(Strides, Contiguity) {
    const int64_t shape[] = {2, 1, 3}, empty[] = {2, 0, 3};
    const int64_t dense[] = {3, 99, 1}, padded[] = {4, 4, 1}, transposed[] = {1, 2, 2};
    EXPECT_TRUE(redop::is_contiguous(3, shape, dense));
    EXPECT_FALSE(redop::is_contiguous(3, shape, padded));
    EXPECT_FALSE(redop::is_contiguous(3, shape, transposed));
    EXPECT_TRUE(redop::is_contiguous(3, empty, padded));
    EXPECT_TRUE(redop::is_contiguous(0, nullptr, nullptr));
}

// Permuted, padded, reversed and broadcast layouts, with offsets beyond 32 bits.
TEST(Strides, OffsetsAgreeWithNestedLoops) {
    std::mt19937 random(6);
    for (int trial = 0; trial < 500; trial++) {
        int64_t shape[3], from[3], to[3], step = trial % 2 ? 1 : int64_t{1} << 33;
        int order[] = {0, 1, 2};
        std::shuffle(order, order + 3, random);
        for (int d : order) {
            shape[d] = 1 + random() % 4;
            from[d] = random() % 6 == 0 ? 0 : random() % 3 ? step : -step;
            to[d] = static_cast<int64_t>(random() % 9) - 4;
            step = step * shape[d] + random() % 3;
        }
        int64_t index = 0;
        for (int64_t i = 0; i < shape[0]; i++)
            for (int64_t j = 0; j < shape[1]; j++)
                for (int64_t k = 0; k < shape[2]; k++) {
                    int64_t offset = i * from[0] + j * from[1] + k * from[2];
                    ASSERT_EQ(redop::strided_offset(index++, 3, shape, from), offset);
                    ASSERT_EQ(redop::restride(offset, 3, shape, from, to),
                              (from[0] ? i * to[0] : 0) + (from[1] ? j * to[1] : 0) +
                                  (from[2] ? k * to[2] : 0));
                }
    }
    const int64_t huge[] = {1 << 20, 1 << 20}, transposed[] = {1, 1 << 20};
    EXPECT_EQ(redop::strided_offset((int64_t{1} << 40) - 2, 2, huge, transposed),
              (int64_t{1} << 40) - 1 - (1 << 20));
}

TEST(Strides, Broadcast) {
    const int64_t shape[] = {4, 1}, strides[] = {5, 1}, wide[] = {2, 4, 3}, wrong[] = {2, 3, 3};
    std::vector<int64_t> got(3);
    EXPECT_TRUE(redop::broadcast_strides(2, shape, strides, 3, wide, got.data()));
    EXPECT_EQ(got, (std::vector<int64_t>{0, 5, 0}));
    EXPECT_FALSE(redop::broadcast_strides(2, shape, strides, 3, wrong, got.data()));
    EXPECT_FALSE(redop::broadcast_strides(2, shape, strides, 1, wide, got.data()));
}

} // namespace
