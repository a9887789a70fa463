// Inputs that other atomics get wrong, and the reductions of chunks. known.cu has the kernels.
#include <cmath>
#include <numeric>

#include "atomic/runtime_compiler.h"

namespace {

using oracle::Bytes;
using oracle::bytes_of;

const rtc::Program &program() {
    static const auto *compiled =
        new rtc::Program(rtc::source_of("known.cu"), "sm_" + std::to_string(gpu::sm()));
    return *compiled;
}

TEST(OwnTypes, Fp8AddChangesOnlyItsByte) {
    gpu::Buffer x(Bytes{0x40, 0x40, 0x40, 0x40});
    program().launch("add_to_fp8", 1, 1, x.data());
    EXPECT_EQ(x.read(), (Bytes{0x40, 0x44, 0x40, 0x40}));
}

TEST(OwnTypes, NanEndsTheLoop) {
    gpu::Buffer x(bytes_of<float>({1}));
    program().launch("multiply", 64, 64, x.data());
    EXPECT_TRUE(std::isnan(oracle::decode(REDOP_F32, x.read().data())));
}

TEST(OwnTypes, Subnormals) {
    gpu::Buffer x(Bytes(8, 0)), y(bytes_of<uint16_t>({1, 1}));
    program().launch("add_least_subnormal", 1, 1, x.data(), y.data());
    EXPECT_EQ(x.read(), bytes_of<uint32_t>({1, 1})) << "in global memory, and in shared";
    EXPECT_EQ(y.read(), bytes_of<uint16_t>({2, 1}));
}

TEST(OwnTypes, WholeGpuIntoOneByte) {
    gpu::Buffer x(Bytes{9, 0, 9, 9});
    program().launch("count_into_one_byte", 1001, 255, x.data());
    EXPECT_EQ(x.read(), (Bytes{9, 1001 * 255 % 256, 9, 9}));
}

TEST(Chunks, BlockFollowsTheTree) {
    for (unsigned threads : {1, 100, 1024}) {
        for (unsigned length : {1, 2, 7, 32, 33, 100, 5000}) {
            std::vector<unsigned> x(threads), wanted;
            std::iota(x.begin(), x.end(), 11);
            for (unsigned i = 0; i < threads; i++) {
                unsigned first = i - i % length;
                wanted.push_back(
                    oracle::tree(x, first, std::min(length, threads - first),
                                 [](unsigned a, unsigned b) { return 3 * a + 5 * b; }));
            }
            gpu::Buffer device(bytes_of(x));
            program().launch("reduce_in_block", 1, threads, device.data(), length);
            EXPECT_EQ(device.read(), bytes_of(wanted)) << threads << " threads, length " << length;
        }
    }
}

TEST(Chunks, SpanBlocks) {
    const unsigned count = 2950;
    for (unsigned length : {1, 3, 64, 200, 201, 1000, 5000}) {
        std::vector<unsigned> wanted(count + 200, 7);
        gpu::Buffer sums(bytes_of(wanted));
        for (unsigned i = 0; i < count; i++)
            wanted[i / length] += i + 1;
        program().launch("sum_chunks", 16, 200, sums.data(), count, length);
        EXPECT_EQ(sums.read(), bytes_of(wanted)) << "length " << length;
    }
}

} // namespace
