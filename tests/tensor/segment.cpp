// Segment and axis reductions against the oracle.
#include <array>
#include <map>
#include <numeric>
#include <random>

#include "support/examples.h"
#include "tensor/placed.h"

namespace {

using oracle::Bytes;
using oracle::bytes_of;
using samples::refused;

constexpr unsigned char UNWRITTEN = 0xa5;

// From [n][segments][width] to [segments][n][width].
Bytes as_segments(const std::vector<Bytes> &sources, size_t segments) {
    Bytes all;
    size_t row = sources[0].size() / segments;
    for (size_t s = 0; s < segments; s++)
        for (const Bytes &source : sources)
            all.insert(all.end(), source.data() + s * row, source.data() + (s + 1) * row);
    return all;
}

Bytes reduce_fixed(redop_t op, const std::vector<Bytes> &sources, size_t segments, size_t width,
                   size_t skew) {
    Placed src(as_segments(sources, segments), skew);
    Placed dst(Bytes(segments * width * samples::info_of(op).output_size, UNWRITTEN), skew);
    EXPECT_OK(
        redop_segment_reduce(op, src.data(), segments, sources.size(), width, dst.data(), STREAM));
    return dst.read();
}

void check_fixed(const oracle::Op &bare, size_t segments, int length, size_t width,
                 size_t skew = 0) {
    oracle::Op op = samples::with_args(bare, 1, length);
    auto sources = samples::sources(op, length, segments * width, length);
    EXPECT_TRUE(oracle::matches(
        op, sources, reduce_fixed(samples::create(op).get(), sources, segments, width, skew)))
        << op << ", " << segments << " x " << length << " x " << width << ", skew " << skew;
}

// Each op on some type, and sum on all.
std::vector<oracle::Op> some_ops() {
    std::map<std::string, std::vector<oracle::Op>> by_name;
    for (const oracle::Op &op : samples::all_ops())
        by_name[op.name].push_back(op);
    std::vector<oracle::Op> ops = by_name["sum"];
    for (const auto &[name, each] : by_name)
        ops.push_back(each[7 * ops.size() % each.size()]);
    ops.push_back({"max", REDOP_BF16});
    return ops;
}

TEST(Segments, EveryOp) {
    elements::in_parallel(some_ops(), [](const oracle::Op &op) {
        for (int length : {1, 37})
            check_fixed(op, 5, length, 16);
        check_fixed(op, 5, 37, 1);
    });
}

// A sum of floats shows any departure from the tree, and `copy` any swap of operands.
const std::vector<oracle::Op> telling_ops = {{"sum", REDOP_F32},
                                             {"sum", REDOP_BF16, true},
                                             {"avg", REDOP_I8},
                                             {"avg", REDOP_F32},
                                             {"copy", REDOP_U64}};

template <class Check>
void for_each_op_and(const std::vector<size_t> &numbers, const Check &check) {
    std::vector<std::pair<oracle::Op, size_t>> cases;
    for (const oracle::Op &op : telling_ops)
        for (size_t number : numbers)
            cases.emplace_back(op, number);
    elements::in_parallel(cases, [&](const auto &c) { check(c.first, c.second); });
    EXPECT_OK(redop_tensor_status());
}

// Long runs of samples::sources hold a NaN, which would hide everything.
Bytes finite_values(const oracle::Op &op, size_t count, std::mt19937_64 &random) {
    Bytes bytes(count * oracle::in_size(op));
    for (unsigned char &byte : bytes)
        byte = random();
    for (size_t i = 1; oracle::is_float(op.type) && i <= count; i++)
        bytes[i * oracle::in_size(op) - 1] = 0x3e + random() % 2 + random() % 2 * 0x80;
    return bytes;
}

// Through offsets, and also without if all the lengths are equal.
void check_lengths(const oracle::Op &op, const std::vector<int64_t> &lengths, size_t width,
                   size_t skew = 0) {
    SCOPED_TRACE(testing::Message() << op << ", " << lengths.size() << " segments from "
                                    << lengths[0] << " x " << width << ", skew " << skew);
    std::mt19937_64 random(lengths[0]);
    std::vector<int64_t> offsets(lengths.size() + 1, 0);
    std::partial_sum(lengths.begin(), lengths.end(), offsets.begin() + 1);
    Bytes values = finite_values(op, offsets.back() * width, random);
    const Bytes blank(lengths.size() * width * oracle::out_size(op), UNWRITTEN);
    Bytes wanted = blank;
    for (size_t s = 0; s < lengths.size(); s++) {
        std::vector<Bytes> rows;
        for (int64_t i = offsets[s]; i < offsets[s + 1]; i++)
            rows.push_back(elements::at(values, i, width * oracle::in_size(op)));
        if (!rows.empty())
            elements::put(wanted, s, oracle::fold(op, rows));
    }
    redop_type_t type = lengths[0] % 2 ? REDOP_I32 : REDOP_I64;
    Placed src(values, skew), dst(blank, skew), bounds(integers(type, offsets));
    auto handle = samples::create(op);
    ASSERT_OK(redop_segment_reduce_offsets(handle.get(), src.data(), offsets.back(), bounds.data(),
                                           type, lengths.size(), width, dst.data(), STREAM));
    EXPECT_TRUE(elements::equal(dst.read(), wanted, oracle::out_size(op)));
    if (std::equal(lengths.begin() + 1, lengths.end(), lengths.begin())) {
        dst.write(blank);
        ASSERT_OK(redop_segment_reduce(handle.get(), src.data(), lengths.size(), lengths[0], width,
                                       dst.data(), STREAM));
        EXPECT_TRUE(elements::equal(dst.read(), wanted, oracle::out_size(op))) << "fixed length";
    }
}

TEST(Segments, EveryShortLengthAndAlignment) {
    for_each_op_and({0, 1, 2, 3}, [](const oracle::Op &op, size_t part) {
        for (auto length = static_cast<int64_t>(part); length <= 70; length += 4)
            check_lengths(op, std::vector(length % 8 < 4 ? 9 : 700, length), 1, length % 16);
        check_lengths(op, std::vector<int64_t>(9, 16), 1, part);
        EXPECT_STREQ(redop_tensor_last_path(), "segments-batched");
    });
}

const char *path_for(size_t width) {
    return width == 1 ? "segments-along" : width % 16 ? "segments-gather" : "segments-across";
}

TEST(Segments, EveryStepAndPieceBoundary) {
    for_each_op_and({1, 3, 16, 1040}, [](const oracle::Op &op, size_t width) {
        for (int64_t length : {1, 8, 9, 63, 65, 257, 1023, 1024, 1025, 4097, 16385})
            if (length * width < 300000)
                check_lengths(op, std::vector(2, length), width);
        EXPECT_STREQ(redop_tensor_last_path(), path_for(width));
        check_lengths(op, {70, 70}, width, oracle::in_size(op));
    });
}

TEST(Segments, RaggedWithEmptyAndGiantSegments) {
    for_each_op_and({1, 3, 16}, [](const oracle::Op &op, size_t width) {
        std::mt19937 random(6);
        std::vector<int64_t> lengths(2000);
        for (int64_t &length : lengths)
            length = random() % 50 ? random() % 9 : random() % 900;
        lengths[7] = 30001;
        lengths.back() = 9000;
        check_lengths(op, lengths, width);
        EXPECT_STREQ(redop_tensor_last_path(), width == 1 ? "segments-ragged" : path_for(width));
    });
}

// A block's runs then fill several windows, and segments straddle them.
TEST(Segments, RaggedBeyondOneWindow) {
    for_each_op_and({1, 2}, [](const oracle::Op &op, size_t seed) {
        std::mt19937 random(seed);
        const size_t run = std::min<size_t>(64 / oracle::in_size(op), 32);
        std::vector<int64_t> lengths(300);
        for (int64_t &length : lengths)
            length = static_cast<int64_t>(random() % (24 * run));
        lengths[100] = static_cast<int64_t>(128 * run);
        lengths[200] = lengths[100] + 1;
        check_lengths(op, lengths, 1, seed * oracle::in_size(op));
        EXPECT_STREQ(redop_tensor_last_path(), "segments-ragged");
    });
}

// So many that lane groups shrink, and blocks loop.
TEST(Large, ManySegments) {
    const size_t count = size_t{40} << 20;
    std::vector<uint32_t> values(count);
    std::iota(values.begin(), values.end(), 0);
    Placed src(bytes_of(values));
    for (size_t length : {2, 65, 300}) {
        std::vector<uint32_t> sums(count / length), offsets(sums.size() + 1);
        for (size_t s = 0; s < sums.size(); s++) {
            offsets[s + 1] = (s + 1) * length;
            sums[s] = std::accumulate(&values[s * length], &values[s * length] + length, 0U);
        }
        const Bytes wanted = bytes_of(sums), blank(wanted.size());
        Placed fixed(blank), ragged(blank), bounds(bytes_of(offsets));
        auto sum = samples::create({"sum", REDOP_U32});
        ASSERT_OK(redop_segment_reduce(sum.get(), src.data(), sums.size(), length, 1, fixed.data(),
                                       STREAM));
        ASSERT_OK(redop_segment_reduce_offsets(sum.get(), src.data(), count, bounds.data(),
                                               REDOP_U32, sums.size(), 1, ragged.data(), STREAM));
        EXPECT_STREQ(redop_tensor_last_path(), length == 65 ? "segments-ragged" : "segments-along");
        EXPECT_TRUE(elements::equal(fixed.read(), wanted, 4)) << length;
        EXPECT_TRUE(elements::equal(ragged.read(), wanted, 4)) << length;
    }
}

TEST(Large, PartialResultsOfPartialResults) {
    std::mt19937_64 random(6);
    Bytes bytes = finite_values({"sum", REDOP_F32}, 9000001, random);
    std::vector<float> values(bytes.size() / 4);
    std::memcpy(values.data(), bytes.data(), bytes.size());
    Placed src(bytes, 4), dst(Bytes(4));
    ASSERT_OK(redop_segment_reduce(samples::create({"sum", REDOP_F32}).get(), src.data(), 1,
                                   values.size(), 1, dst.data(), STREAM));
    EXPECT_EQ(dst.read(), bytes_of<float>({oracle::tree(values, std::plus<>())}));
}

TEST(Large, BeyondFourGiB) {
    const size_t length = INT32_MAX, bytes = 3 * length;
    gpu::Buffer big(bytes);
    gpu::check(cudaMemsetAsync(big.data(), 0, bytes, STREAM));
    auto sum = samples::create({"sum", REDOP_U8});
    Placed values(Bytes{5, 7, 9}), index(bytes_of<size_t>({length - 1, 2 * length, bytes - 1})),
        dst(Bytes(3));
    ASSERT_OK(redop_scatter_reduce(sum.get(), values.data(), index.data(), REDOP_U64, 3, 1,
                                   big.data(), bytes, 0, STREAM));
    ASSERT_OK(redop_segment_reduce(sum.get(), big.data(), 3, length, 1, dst.data(), STREAM));
    EXPECT_EQ(dst.read(), (Bytes{5, 0, 16}));
    Placed offsets(bytes_of<size_t>({1, length + 1, 2 * length + 1, bytes}));
    ASSERT_OK(redop_segment_reduce_offsets(sum.get(), big.data(), bytes, offsets.data(), REDOP_U64,
                                           3, 1, dst.data(), STREAM));
    EXPECT_EQ(dst.read(), (Bytes{5, 7, 9}));
}

TEST(Segments, UsersOps) {
    for (int length : {5, 77}) {
        elements::in_parallel(examples(length, 48), [](const Example &e) {
            for (size_t width : {1, 16})
                EXPECT_TRUE(elements::equal(
                    reduce_fixed(samples::create(e.op).get(), e.sources, 48 / width, width, 0),
                    e.result, e.out_size))
                    << e.op.name << ", width " << width;
        });
    }
}

TEST(Segments, UsersOpsByOffsets) {
    const int length = 77, segments = 48;
    std::vector<int64_t> offsets;
    for (int64_t s = 0; s <= segments; s++)
        offsets.push_back(s * length);
    elements::in_parallel(examples(length, segments), [&](const Example &e) {
        if (e.op.args.size() > 1) // arguments for each position need a fixed length
            return;
        Placed src(as_segments(e.sources, segments)), dst(Bytes(e.result.size(), UNWRITTEN));
        Placed bounds(integers(REDOP_I32, offsets));
        ASSERT_OK(redop_segment_reduce_offsets(samples::create(e.op).get(), src.data(),
                                               offsets.back(), bounds.data(), REDOP_I32, segments,
                                               1, dst.data(), STREAM));
        EXPECT_TRUE(elements::equal(dst.read(), e.result, e.out_size)) << e.op.name;
    });
}

TEST(Segments, ArgumentsForEachPositionAndOnTheDevice) {
    oracle::Op weighted = samples::with_args({"premulsum", REDOP_F32}, 21, 1);
    auto sources = samples::sources(weighted, 21, 40, 2);
    Placed weights(samples::packed_args(weighted));
    redop_args_t args = samples::args_at(weighted, weights.data());
    args.flags |= REDOP_DATA_ON_DEVICE;
    for (const auto &op : {samples::create(weighted), samples::create(weighted, args)})
        EXPECT_TRUE(oracle::matches(weighted, sources, reduce_fixed(op.get(), sources, 10, 4, 0)));

    oracle::Op divided = {"sumpostdiv", REDOP_F32, false, {bytes_of<float>({3})}};
    Placed divisor(divided.args[0]);
    args = samples::args_at(divided, divisor.data());
    args.flags |= REDOP_DATA_ON_DEVICE;
    auto op = samples::create(divided, args);
    EXPECT_TRUE(oracle::matches(divided, sources, reduce_fixed(op.get(), sources, 40, 1, 0)));
    divisor.write(Bytes(4, 0));
    EXPECT_EQ(reduce_fixed(op.get(), sources, 40, 1, 0), Bytes(160, UNWRITTEN));
    EXPECT_TRUE(refused(redop_tensor_status(), REDOP_INVALID, "was zero"));
}

TEST(Segments, BadOffsetsAreSkippedAndReported) {
    Placed src(bytes_of(std::vector<int>(70000, 1)));
    auto reduce = [&](const char *name, const std::vector<int64_t> &offsets) {
        Placed bounds(integers(REDOP_I32, offsets)), dst(Bytes(4 * (offsets.size() - 1), 0));
        EXPECT_OK(redop_segment_reduce_offsets(samples::create({name, REDOP_I32}).get(), src.data(),
                                               70000, bounds.data(), REDOP_I32, offsets.size() - 1,
                                               1, dst.data(), STREAM));
        return dst.read();
    };
    EXPECT_EQ(reduce("sum", {3, 9, 5, 6}), bytes_of<int>({6, 0, 1}));
    EXPECT_TRUE(refused(redop_tensor_status(), REDOP_INVALID, "segment 1 runs backwards"));
    EXPECT_EQ(reduce("sum", {-1, 2, 4}), bytes_of<int>({0, 2}));
    EXPECT_TRUE(refused(redop_tensor_status(), REDOP_INVALID, "segment 0"));
    EXPECT_EQ(reduce("sum", {0, 69999, 70001}), bytes_of<int>({69999, 0}));
    EXPECT_TRUE(refused(redop_tensor_status(), REDOP_INVALID, "segment 1"));
    EXPECT_EQ(reduce("avg", {0, 65537, 70000}), bytes_of<int>({0, 1}));
    EXPECT_TRUE(refused(redop_tensor_status(), REDOP_UNSUPPORTED, "too long"));
    std::vector<int64_t> overlapping(100);
    for (size_t i = 1; i < overlapping.size(); i += 2)
        overlapping[i] = 70000;
    reduce("sum", overlapping);
    EXPECT_TRUE(refused(redop_tensor_status(), REDOP_INVALID, "runs backwards"));
}

struct Layout {
    std::vector<int64_t> shape, strides;
};

// Permuted, padded, reversed and broadcast.
Layout random_layout(std::mt19937_64 &random) {
    size_t dims = random() % 5 + (random() % 20 == 0 ? 4 : 0);
    Layout layout = {std::vector<int64_t>(dims), std::vector<int64_t>(dims)};
    std::vector<size_t> order(dims);
    std::iota(order.rbegin(), order.rend(), 0);
    if (random() % 2)
        std::shuffle(order.begin(), order.end(), random);
    int64_t step = 1;
    for (size_t d : order) {
        layout.shape[d] =
            step > 200 ? 1 + random() % 2 : std::array{1, 2, 3, 5, 16, 32, 41}[random() % 7];
        layout.strides[d] = random() % 10 == 0 ? 0 : random() % 8 == 0 ? -step : step;
        step *= layout.shape[d] + (random() % 5 == 0);
    }
    return layout;
}

// The offsets, in row-major order, of the elements along these axes.
std::vector<int64_t> offsets_along(const Layout &layout, unsigned axes) {
    std::vector<int64_t> offsets = {0};
    for (size_t d = 0; d < layout.shape.size(); d++) {
        std::vector<int64_t> finer;
        for (int64_t offset : offsets)
            for (int64_t i = 0; i < (axes >> d & 1 ? layout.shape[d] : 1); i++)
                finer.push_back(offset + i * layout.strides[d]);
        offsets = finer;
    }
    return offsets;
}

TEST(Axes, RandomLayouts) {
    for_each_op_and({1, 2, 3, 4}, [](const oracle::Op &op, size_t seed) {
        std::mt19937_64 random(100 * seed + op.type);
        size_t size = oracle::in_size(op);
        for (int trial = 0; trial < 50; trial++) {
            Layout layout = random_layout(random);
            int dims = static_cast<int>(layout.shape.size());
            unsigned axes = random() % (1U << dims);
            auto all = offsets_along(layout, ~0U), kept = offsets_along(layout, ~axes);
            auto [lowest, highest] = std::minmax_element(all.begin(), all.end());
            Bytes values = finite_values(op, *highest - *lowest + 1, random);
            std::vector<Bytes> sources;
            for (int64_t position : offsets_along(layout, axes)) {
                Bytes &source = sources.emplace_back(kept.size() * size);
                for (size_t i = 0; i < kept.size(); i++)
                    elements::put(source, i,
                                  elements::at(values, position + kept[i] - *lowest, size));
            }
            Placed src(values), dst(Bytes(kept.size() * oracle::out_size(op), UNWRITTEN));
            ASSERT_OK(redop_reduce_axes(samples::create(op).get(), src.data() - *lowest * size,
                                        dims, layout.shape.data(), layout.strides.data(), axes,
                                        dst.data(), STREAM));
            EXPECT_TRUE(oracle::matches(op, sources, dst.read()))
                << op << ", shape " << testing::PrintToString(layout.shape) << ", strides "
                << testing::PrintToString(layout.strides) << ", axes " << axes;
        }
    });
}

TEST(Axes, NoStridesMeansContiguous) {
    Placed src(bytes_of<int>({1, 2, 3, 4, 5, 6, 7, 8})), dst(Bytes(8));
    const int64_t shape[] = {2, 2, 2};
    auto sum = samples::create({"sum", REDOP_I32});
    ASSERT_OK(
        redop_reduce_axes(sum.get(), src.data(), 3, shape, nullptr, 0b101, dst.data(), STREAM));
    EXPECT_EQ(dst.read(), bytes_of<int>({14, 22}));
}

} // namespace
