// redop_scatter_reduce against the oracle.
#include <array>
#include <map>
#include <random>

#include "tensor/placed.h"

namespace {

using oracle::Bytes;
using oracle::bytes_of;
using oracle::encode_all;

struct Shape {
    size_t count, width, rows;
    size_t skew = 0; // elements before src and dst in their allocations
    unsigned flags = 0;
};

// Sums and products of floats get a few small integers for each slot, and otherwise the value that
// changes nothing, so that every order gives the same bits.
void make_exact(const oracle::Op &op, const Shape &s, const std::vector<int64_t> &index, Bytes &src,
                Bytes &dst, std::mt19937_64 &random) {
    redop_type_t real = op.type == REDOP_C64    ? REDOP_F32
                        : op.type == REDOP_C128 ? REDOP_F64
                                                : op.type;
    redop_type_t out = op.f32_output ? REDOP_F32 : real;
    size_t reals = s.width * oracle::size_of(op.type) / oracle::size_of(real);
    for (size_t i = 0; i < s.rows * reals; i++)
        elements::put(dst, i, oracle::encode(out, 1));
    std::vector<size_t> left(s.rows), changes(s.rows, op.name == "sum" ? 7 : 3);
    for (int64_t row : index)
        left[row]++;
    for (size_t i = 0; i < s.count; i++) {
        bool counts = random() % left[index[i]]-- < changes[index[i]];
        changes[index[i]] -= counts;
        for (size_t j = 0; j < reals; j++) {
            int sign = random() % 4 ? 1 : -1;
            elements::put(
                src, i * reals + j,
                oracle::encode(real, op.name == "sum" ? sign * counts : sign * (1 + counts)));
        }
    }
}

void check(const oracle::Op &op, const Shape &s, uint64_t seed) {
    SCOPED_TRACE(testing::Message() << op << ", " << s.count << " x " << s.width << " into "
                                    << s.rows << " rows, skew " << s.skew << ", flags " << s.flags);
    std::mt19937_64 random(seed);
    oracle::Op on_dst = {op.name, op.f32_output ? REDOP_F32 : op.type};
    Bytes src = samples::sources(op, 1, s.count * s.width, seed)[0];
    Bytes dst = samples::sources(on_dst, 1, s.rows * s.width, seed + 1)[0];
    std::vector<int64_t> index(s.count);
    for (int64_t &row : index)
        row = static_cast<int64_t>(random() % s.rows);
    index.front() = 0;
    index.back() = static_cast<int64_t>(s.rows) - 1;
    bool inexact = oracle::is_float(op.type) || op.type == REDOP_C64 || op.type == REDOP_C128;
    if (inexact && (op.name == "sum" || op.name == "prod"))
        make_exact(op, s, index, src, dst, random);
    for (size_t i = 0; op.type == REDOP_BOOL && i < dst.size(); i++)
        dst[i] = dst[i] != 0;

    redop_type_t index_type = std::array{REDOP_I32, REDOP_U32, REDOP_I64, REDOP_U64}[seed % 4];
    Placed from(src, s.skew * oracle::in_size(op)), to(dst, s.skew * oracle::out_size(op));
    Placed where(integers(index_type, index));
    ASSERT_OK(redop_scatter_reduce(samples::create(op).get(), from.data(), where.data(), index_type,
                                   s.count, s.width, to.data(), s.rows, s.flags, STREAM));

    size_t row_bytes = s.width * oracle::out_size(op);
    if (op.f32_output)
        src = oracle::fold({"copy", op.type, true}, {src});
    for (size_t i = 0; i < s.count; i++)
        elements::put(dst, index[i],
                      oracle::fold(on_dst, {elements::at(dst, index[i], row_bytes),
                                            elements::at(src, i, row_bytes)}));
    EXPECT_TRUE(elements::equal(elements::with_one_nan(on_dst.type, to.read()),
                                elements::with_one_nan(on_dst.type, dst), oracle::out_size(op)));
}

std::vector<oracle::Op> atomic_ops() {
    std::vector<oracle::Op> ops;
    for (const oracle::Op &op : samples::all_ops()) {
        bool complex = op.type == REDOP_C64 || op.type == REDOP_C128;
        bool listed =
            std::string(" prod min max min_nan max_nan band bor bxor ").find(' ' + op.name + ' ') !=
            std::string::npos;
        // Of each width, one signedness; and one of the two fp8 formats.
        bool typical = op.type != REDOP_U8 && op.type != REDOP_I16 && op.type != REDOP_U32 &&
                       op.type != REDOP_I64 && op.type != REDOP_E5M2 &&
                       (!op.f32_output || op.type == REDOP_BF16);
        bool is_alias = op.name.find("_nan") != std::string::npos && !oracle::is_float(op.type);
        if (op.name == "sum" || (op.name == "max" && !op.f32_output) ||
            (listed && !complex && typical && !is_alias))
            ops.push_back(op);
    }
    return ops;
}

// Fewer than eight updates a row go straight to dst; more go through a table in shared memory.
void check_shapes(const oracle::Op &op) {
    uint64_t seed = 0;
    for (Shape s :
         {Shape{3000, 1, 1001}, Shape{20, 1, 5}, Shape{9, 1, 3, 1}, Shape{5, 1, 1, 1},
          Shape{300, 3, 101, 1}, Shape{300, 24, 70}, Shape{9000, 1, 5}, Shape{5000, 3, 301, 1}}) {
        for (unsigned flags : {0, +REDOP_SCATTER_FAST}) {
            s.flags = flags;
            check(op, s, seed);
            EXPECT_STREQ(redop_tensor_last_path(),
                         s.count < 8 * s.rows ? "scatter-direct" : "scatter-table")
                << op;
        }
        seed++;
    }
}

TEST(Scatter, EveryOpAndType) {
    elements::in_parallel(atomic_ops(), check_shapes);
    EXPECT_OK(redop_tensor_status());
}

TEST(Scatter, SmallTypesStayInTheirAllocation) {
    elements::in_parallel(std::vector<oracle::Op>{{"min", REDOP_I8},
                                                  {"sum", REDOP_BF16},
                                                  {"max", REDOP_F16},
                                                  {"sum", REDOP_E4M3},
                                                  {"bor", REDOP_U16}},
                          check_shapes);
    check({"sum", REDOP_BF16}, {12, 1, 3, 0, REDOP_SCATTER_FAST}, 0);
}

TEST(Scatter, EveryVectorWidthAndTableSize) {
    elements::in_parallel(
        std::vector<oracle::Op>{
            {"sum", REDOP_BF16}, {"min", REDOP_F16}, {"sum", REDOP_F32}, {"sum", REDOP_F64}},
        [](const oracle::Op &op) {
            for (Shape s : {Shape{99, 6, 40}, Shape{99, 12, 40}, Shape{99, 16, 40, 2},
                            Shape{2000, 64, 64}, Shape{2000, 64, 128}, Shape{2000, 64, 129}}) {
                check(op, s, s.rows);
                s.flags = REDOP_SCATTER_FAST;
                check(op, s, s.rows);
            }
        });
}

// Updates of one slot, whose first value is values[0].
long double into_one_slot(redop_type_t type, const std::vector<long double> &values,
                          unsigned flags) {
    Placed src(encode_all(type, {values.begin() + 1, values.end()})),
        index(Bytes(4 * values.size())), dst(oracle::encode(type, values[0]));
    EXPECT_OK(redop_scatter_reduce(samples::create({"sum", type}).get(), src.data(), index.data(),
                                   REDOP_I32, values.size() - 1, 1, dst.data(), 1, flags, STREAM));
    return oracle::decode(type, dst.read().data());
}

TEST(Scatter, LosesUpdatesOnlyIfAskedToBeFast) {
    const unsigned fast = REDOP_SCATTER_FAST, in_f32 = REDOP_SCATTER_IN_F32;
    EXPECT_EQ(into_one_slot(REDOP_BF16, {256, 1, 1}, 0), 258);
    EXPECT_EQ(into_one_slot(REDOP_F32, {0, 1e-40F, 1e-40F}, 0), 1e-40F + 1e-40F);
    EXPECT_EQ(into_one_slot(REDOP_BF16, {256, 1, 1}, in_f32), 258);
    EXPECT_EQ(into_one_slot(REDOP_BF16, {256, 1, 1}, in_f32 | fast), 258);
    EXPECT_EQ(into_one_slot(REDOP_BF16, {256, 1, 1}, fast), 256);
    EXPECT_EQ(into_one_slot(REDOP_F32, {0, 1e-40F, 1e-40F}, fast), 0);
}

// Draws a value of dst, or the nth update of a row. Results must be exact in f32, in any order.
using Draw = std::function<long double(std::mt19937_64 &, bool is_dst, size_t nth)>;

// The result must be the exact one, rounded once. Rows that no index names hold any bits, NaNs
// among them, and must keep them.
void check_exact(const oracle::Op &op, const Shape &s, const char *path, const Draw &draw) {
    SCOPED_TRACE(testing::Message() << op << ", " << s.count << " x " << s.width << " into "
                                    << s.rows << " rows, skew " << s.skew);
    std::mt19937_64 random(s.count + s.rows);
    const redop_type_t out = op.f32_output ? REDOP_F32 : op.type;
    Bytes dst(s.rows * s.width * oracle::size_of(out), 0xff);
    for (unsigned char &byte : dst)
        byte = random() % 2 ? byte : random();
    std::vector<int64_t> index(s.count);
    std::vector<long double> updates;
    std::map<size_t, long double> exact;
    std::map<size_t, size_t> seen;
    for (int64_t &row : index) { // a few busy rows, others that may repeat, and the last
        size_t choices = std::array<size_t, 3>{3, s.count / 4 + 1, s.rows}[random() % 3];
        row = static_cast<int64_t>(s.rows - 1 - 2 * (random() % choices) % s.rows);
        size_t nth = seen[row]++;
        for (size_t slot = row * s.width; slot < (row + 1) * s.width; slot++) {
            if (nth == 0)
                elements::put(dst, slot, oracle::encode(out, exact[slot] = draw(random, true, 0)));
            long double x = updates.emplace_back(draw(random, false, nth)), &y = exact[slot];
            y = op.name == "sum" ? y + x : op.name == "prod" ? y * x : std::max(y, x);
        }
    }
    Placed from(encode_all(op.type, updates), s.skew * oracle::in_size(op));
    Placed to(dst, s.skew * oracle::out_size(op)), where(bytes_of(index));
    ASSERT_OK(redop_scatter_reduce(samples::create(op).get(), from.data(), where.data(), REDOP_I64,
                                   s.count, s.width, to.data(), s.rows, 0, STREAM));
    for (auto [slot, value] : exact)
        elements::put(dst, slot, oracle::encode(out, value));
    EXPECT_TRUE(elements::equal(to.read(), dst, oracle::size_of(out)));
    EXPECT_STREQ(redop_tensor_last_path(), path);
}

void check_exact_shapes(const oracle::Op &op, const Draw &draw) {
    bool widens = oracle::is_narrow(op.type) && !op.f32_output && op.name != "max";
    for (const Shape &s : {Shape{700, 1, 1001}, Shape{300, 8, 101}, Shape{300, 3, 101, 1}})
        check_exact(op, s, "scatter-direct", draw);
    for (const Shape &s : {Shape{30000, 1, 20}, Shape{9000, 3, 300, 1}})
        check_exact(op, s, "scatter-table", draw);
    for (const Shape &s : {Shape{5000, 1, 200001}, Shape{1, 1, 70001, 1}, Shape{900, 40, 2001},
                           Shape{900, 6, 20001}, Shape{900, 36, 2001, 1}, Shape{600, 260, 300}})
        check_exact(op, s, widens ? "scatter-sparse" : "scatter-direct", draw);
}

TEST(Scatter, AccumulatesNarrowFloatsInF32AndRoundsOnce) {
    std::vector<oracle::Op> ops;
    for (redop_type_t type : {REDOP_F16, REDOP_BF16, REDOP_E4M3, REDOP_E5M2})
        ops.insert(ops.end(), {{"sum", type}, {"prod", type}});
    elements::in_parallel(ops, [](const oracle::Op &op) {
        check_exact_shapes(op, [&](std::mt19937_64 &random, bool is_dst, size_t nth) {
            long double sign = random() % 2 ? 1 : -1;
            if (op.name == "prod") // 7 to the 8th fits the digits of f32, and of no narrow type
                return sign * (nth < 7 ? 0.875L : 1);
            return is_dst ? sign * 256 : sign * (random() % 8) / 16;
        });
    });
}

TEST(Scatter, KeepsSubnormals) {
    const std::vector<oracle::Op> ops = {
        {"sum", REDOP_F32}, {"sum", REDOP_BF16}, {"sum", REDOP_BF16, true}, {"sum", REDOP_F16}};
    elements::in_parallel(ops, [](const oracle::Op &op) {
        const long double least = op.type == REDOP_F32    ? 0x1p-149L
                                  : op.type == REDOP_BF16 ? 0x1p-133L
                                                          : 0x1p-24L;
        check_exact_shapes(op, [&](std::mt19937_64 &random, bool, size_t) {
            long double sign = random() % 2 ? 1 : -1; // adding a zero can flush what is there
            return sign * least * (random() % 2 ? 0 : random() % 200);
        });
    });
}

TEST(Scatter, LeavesANanInAnotherRowAlone) {
    elements::in_parallel(
        std::vector{REDOP_F16, REDOP_BF16, REDOP_E5M2, REDOP_F32}, [](redop_type_t type) {
            check_exact_shapes({"max", type}, [](std::mt19937_64 &random, bool, size_t) {
                return random() % 100;
            });
        });
}

TEST(Scatter, ScratchFollowsTheUpdatesAndNotDst) {
    const size_t bytes = size_t{1} << 28, count = 1000;
    gpu::Buffer dst(bytes);
    cudaMemPool_t pool = nullptr;
    int device = 0;
    gpu::check(cudaGetDevice(&device));
    gpu::check(cudaDeviceGetMemPool(&pool, device));
    for (unsigned flags : {0, +REDOP_SCATTER_IN_F32}) {
        for (size_t width : {1, 512}) {
            Placed src(Bytes(2 * count * width)), index(Bytes(4 * count));
            uint64_t peak = 0;
            gpu::check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &peak));
            ASSERT_OK(redop_scatter_reduce(samples::create({"sum", REDOP_BF16}).get(), src.data(),
                                           index.data(), REDOP_I32, count, width, dst.data(),
                                           bytes / 2 / width, flags, STREAM));
            gpu::check(cudaStreamSynchronize(STREAM));
            uint64_t kept = 1;
            gpu::check(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &peak));
            gpu::check(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &kept));
            EXPECT_TRUE(peak > 0 && peak <= count * (36 + 2 * width) + 1024) << peak;
            EXPECT_EQ(kept, 0U);
        }
    }
}

TEST(Scatter, BlockTotalMayBeOutOfRange) {
    for (auto [type, x] : {std::pair{REDOP_F16, 49152.0L}, std::pair{REDOP_E4M3, 384.0L}}) {
        Placed src(encode_all(type, {x, x, 0, 0, 0, 0, 0, 0})), index(Bytes(32, 0)),
            dst(encode_all(type, {-x}));
        ASSERT_OK(redop_scatter_reduce(samples::create({"sum", type}).get(), src.data(),
                                       index.data(), REDOP_I32, 8, 1, dst.data(), 1,
                                       REDOP_SCATTER_FAST, STREAM));
        EXPECT_EQ(dst.read(), encode_all(type, {x}));
    }
}

TEST(Scatter, BadIndexIsSkippedAndReportedOnce) {
    auto sum = samples::create({"sum", REDOP_I32});
    for (auto [type, bad] : {std::pair<redop_type_t, int64_t>{REDOP_I32, -1},
                             {REDOP_I32, 2},
                             {REDOP_U32, 1LL << 31},
                             {REDOP_I64, -1},
                             {REDOP_I64, 1LL << 32},
                             {REDOP_U64, INT64_MIN}}) {
        for (int count : {4, 400}) {
            std::vector<int64_t> rows(count, 1);
            rows[2] = bad;
            Placed src(bytes_of(std::vector<int>(2 * count, 1))), index(integers(type, rows)),
                dst(Bytes(16, 0), 8);
            ASSERT_OK(redop_scatter_reduce(sum.get(), src.data(), index.data(), type, count, 2,
                                           dst.data(), 2, 0, STREAM));
            EXPECT_EQ(dst.read(), bytes_of<int>({0, 0, count - 1, count - 1}));
            EXPECT_TRUE(
                samples::refused(redop_tensor_status(), REDOP_INVALID, "index[2] out of range"));
            EXPECT_OK(redop_tensor_status());
        }
    }
    Placed one(Bytes(4, 0));
    auto into_nothing = [&] {
        return redop_scatter_reduce(sum.get(), one.data(), one.data(), REDOP_I32, 1, 1, nullptr, 0,
                                    0, STREAM);
    };
    ASSERT_OK(into_nothing());
    gpu::check(cudaStreamSynchronize(STREAM));
    EXPECT_TRUE(samples::refused(into_nothing(), REDOP_INVALID, "index[0] out of range"));
}

TEST(Graphs, ReplayReadsNewData) {
    auto sum = samples::create({"sum", REDOP_F16});
    const size_t count = 50000; // long enough to need scratch memory, as the ragged dst does
    Placed src(Bytes(2 * count)), index(Bytes(4)), total(Bytes(2)), dst(Bytes(6, 0));
    Placed offsets(bytes_of<int>({0, count}));
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t replay = nullptr;
    gpu::check(cudaStreamBeginCapture(STREAM, cudaStreamCaptureModeGlobal));
    for (unsigned flags : {0, +REDOP_SCATTER_FAST}) {
        EXPECT_OK(
            flags ? redop_segment_reduce(sum.get(), src.data(), 1, count, 1, total.data(), STREAM)
                  : redop_segment_reduce_offsets(sum.get(), src.data(), count, offsets.data(),
                                                 REDOP_I32, 1, 1, total.data(), STREAM));
        EXPECT_OK(redop_scatter_reduce(sum.get(), total.data(), index.data(), REDOP_I32, 1, 1,
                                       dst.data(), 3, flags, STREAM));
    }
    gpu::check(cudaStreamEndCapture(STREAM, &graph));
    gpu::check(cudaGraphInstantiate(&replay, graph));
    for (int row : {1, 2}) {
        std::vector<long double> values(count, 0);
        values.front() = values.back() = row;
        src.write(encode_all(REDOP_F16, values));
        index.write(bytes_of<int>({row}));
        gpu::check(cudaGraphLaunch(replay, STREAM));
    }
    EXPECT_EQ(dst.read(), encode_all(REDOP_F16, {0, 4, 8}));
    cudaGraphExecDestroy(replay);
    cudaGraphDestroy(graph);
}

TEST(Graphs, ReplayFindsOtherRepeatedRowsAndSkipsBadOnes) {
    const size_t rows = 100000;
    std::vector<long double> wanted(rows, 256);
    Placed src(encode_all(REDOP_BF16, {1, 1, 4, 1, 1})), index(Bytes(20)),
        dst(encode_all(REDOP_BF16, wanted));
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t replay = nullptr;
    gpu::check(cudaStreamBeginCapture(STREAM, cudaStreamCaptureModeGlobal));
    EXPECT_OK(redop_scatter_reduce(samples::create({"sum", REDOP_BF16}).get(), src.data(),
                                   index.data(), REDOP_I32, 5, 1, dst.data(), rows, 0, STREAM));
    gpu::check(cudaStreamEndCapture(STREAM, &graph));
    gpu::check(cudaGraphInstantiate(&replay, graph));
    for (int row : {7, 8, 7, 99998}) {
        index.write(bytes_of<int>({row, -1, row + 1, row, rows}));
        gpu::check(cudaGraphLaunch(replay, STREAM));
        wanted[row] += 2;
        wanted[row + 1] += 4;
    }
    EXPECT_TRUE(elements::equal(dst.read(), encode_all(REDOP_BF16, wanted), 2));
    EXPECT_STREQ(redop_tensor_last_path(), "scatter-sparse");
    EXPECT_TRUE(samples::refused(redop_tensor_status(), REDOP_INVALID, "out of range"));
    cudaGraphExecDestroy(replay);
    cudaGraphDestroy(graph);
}

} // namespace
