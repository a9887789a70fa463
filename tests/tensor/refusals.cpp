// What the calls of <redop/tensor.h> refuse before they look for a GPU.
#include <redop/tensor.h>

#include "support/samples.h"

namespace {

using samples::refused;

class Refusals : public testing::Test {
protected:
    samples::Handle sum = samples::create({"sum", REDOP_F32});
    alignas(8) char src[64] = {}, dst[64] = {}, index[64] = {};
};

TEST_F(Refusals, Scatter) {
    auto scatter = [&](redop_t op, const void *from, redop_type_t type, size_t count, void *to,
                       unsigned flags = 0) {
        return redop_scatter_reduce(op, from, index, type, count, 1, to, 4, flags, nullptr);
    };
    EXPECT_TRUE(refused(scatter(nullptr, src, REDOP_I32, 4, dst), REDOP_INVALID, "the op is NULL"));
    EXPECT_TRUE(refused(scatter(samples::create({"avg", REDOP_F32}).get(), src, REDOP_I32, 4, dst),
                        REDOP_UNSUPPORTED, "no atomic form"));
    EXPECT_TRUE(refused(scatter(samples::create({"prod", REDOP_C64}).get(), src, REDOP_I32, 4, dst),
                        REDOP_UNSUPPORTED, "takes only sum"));
    EXPECT_TRUE(refused(scatter(sum.get(), src, REDOP_I16, 4, dst), REDOP_INVALID, "index is i16"));
    EXPECT_TRUE(refused(scatter(sum.get(), src, REDOP_I32, 4, dst, 4), REDOP_INVALID, "flags"));
    EXPECT_TRUE(
        refused(scatter(sum.get(), nullptr, REDOP_I32, 4, dst), REDOP_INVALID, "src is NULL"));
    EXPECT_TRUE(
        refused(scatter(sum.get(), src, REDOP_I32, 4, dst + 2), REDOP_INVALID, "not aligned"));
    EXPECT_TRUE(
        refused(scatter(sum.get(), src, REDOP_I32, 4, src + 12), REDOP_INVALID, "overlaps src"));
    EXPECT_TRUE(
        refused(scatter(sum.get(), src, REDOP_I32, SIZE_MAX, dst), REDOP_INVALID, "overflows"));
    EXPECT_OK(scatter(sum.get(), nullptr, REDOP_I32, 0, nullptr));
}

TEST_F(Refusals, Segments) {
    auto fixed = [&](const oracle::Op &op, size_t segments, size_t length) {
        return redop_segment_reduce(samples::create(op).get(), src, segments, length, 1, dst,
                                    nullptr);
    };
    oracle::Op weighted = samples::with_args({"premulsum", REDOP_F32}, 3, 1);
    EXPECT_TRUE(
        refused(fixed({"sum", REDOP_U8}, 1, size_t{1} << 31), REDOP_UNSUPPORTED, "the limit is"));
    EXPECT_TRUE(refused(fixed({"avg", REDOP_U8}, 1, 65537), REDOP_UNSUPPORTED, "use sumpostdiv"));
    EXPECT_TRUE(refused(fixed({"sum", REDOP_U8}, SIZE_MAX, 2), REDOP_INVALID, "overflows"));
    EXPECT_TRUE(refused(fixed(weighted, 1, 4), REDOP_INVALID, "arguments for 3 sources"));
    EXPECT_OK(fixed({"sum", REDOP_U8}, 0, 5));
    EXPECT_OK(fixed({"sum", REDOP_U8}, 5, 0));

    auto ragged = [&](redop_t op, const void *offsets, redop_type_t type) {
        return redop_segment_reduce_offsets(op, src, 4, offsets, type, 2, 1, dst, nullptr);
    };
    EXPECT_TRUE(refused(ragged(sum.get(), nullptr, REDOP_I32), REDOP_INVALID, "offsets is NULL"));
    EXPECT_TRUE(refused(ragged(sum.get(), index, REDOP_F32), REDOP_INVALID, "offsets is f32"));
    EXPECT_TRUE(refused(ragged(sum.get(), index + 4, REDOP_I64), REDOP_INVALID, "not aligned"));
    EXPECT_TRUE(refused(ragged(sum.get(), dst, REDOP_I64), REDOP_INVALID, "overlaps offsets"));
    EXPECT_TRUE(refused(ragged(samples::create(weighted).get(), index, REDOP_I32), REDOP_INVALID,
                        "use redop_segment_reduce"));
}

TEST_F(Refusals, Axes) {
    const int64_t shape[] = {2, 3}, negative[] = {2, -3}, vast[] = {INT64_MIN, 1},
                  reversed[] = {-3, -1};
    auto reduce = [&](int dims, const int64_t *extents, const int64_t *strides, unsigned axes) {
        return redop_reduce_axes(sum.get(), src + 32, dims, extents, strides, axes, src + 8,
                                 nullptr);
    };
    EXPECT_TRUE(refused(reduce(9, shape, nullptr, 1), REDOP_INVALID, "dims is 9"));
    EXPECT_TRUE(refused(reduce(2, nullptr, nullptr, 1), REDOP_INVALID, "shape is NULL"));
    EXPECT_TRUE(refused(reduce(2, shape, nullptr, 4), REDOP_INVALID, "axes is 0x4"));
    EXPECT_TRUE(refused(reduce(2, negative, nullptr, 1), REDOP_INVALID, "shape[1] is -3"));
    EXPECT_TRUE(refused(reduce(2, shape, vast, 1), REDOP_INVALID, "overflows"));
    EXPECT_TRUE(refused(reduce(2, shape, reversed, 1), REDOP_INVALID, "overlaps src"));
}

} // namespace
