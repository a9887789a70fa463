// Every op and type against the oracle, on whichever fold this is linked with.
#include <cfloat>
#include <numeric>
#include <random>

#include "fold/folder.h"
#include "support/examples.h"
#include "support/known_cases.h"
#include "support/sandbox.h"

using oracle::Bytes;
using oracle::Op;

Arena::Arena(const Op &op, const std::vector<Bytes> &sources, const Placement &placement) {
    redop_info_t info = samples::info_of(samples::create(op).get());
    count = sources[0].size() / info.input_size;
    out_bytes = count * info.output_size;
    for (size_t r = 0; r <= sources.size(); r++) {
        at.push_back((image.size() / 256 + 1) * 256 + placement.offset(r));
        image.resize(at.back(), 0xc3);
        if (r < sources.size())
            image.insert(image.end(), sources[r].begin(), sources[r].end());
    }
    image.resize(image.size() + out_bytes + 64, 0xc3);
    if (placement.in_place_of >= 0)
        at.back() = at[placement.in_place_of];
}

std::vector<const void *> Arena::sources_in(const char *base) const {
    std::vector<const void *> src;
    for (size_t r = 0; r + 1 < at.size(); r++)
        src.push_back(base + at[r]);
    return src;
}

Bytes Arena::result_from(Bytes after) const {
    Bytes result(&after[at.back()], &after[at.back()] + out_bytes);
    std::memcpy(&after[at.back()], &image[at.back()], out_bytes);
    EXPECT_TRUE(after == image) << "bytes outside the result changed";
    return result;
}

namespace {

class Fold : public testing::Test {
protected:
    void SetUp() override {
        if (std::string reason = reason_to_skip(); !reason.empty())
            GTEST_SKIP() << reason;
    }

    // The oracle and the kernel compiler are slow, so the jobs run side by side.
    template <class Job>
    static void for_each(const std::vector<std::pair<Op, int>> &jobs, Job job) {
        sandbox::in_parallel(jobs.size(), [&](size_t i) {
            EXPECT_NO_THROW(
                job(samples::with_args(jobs[i].first, jobs[i].second, i), jobs[i].second, i))
                << jobs[i].first << ": " << redop_last_error();
        });
    }
};

TEST_F(Fold, EveryOpAndTypeMatchesTheOracle) {
    const int source_counts[] = {8, 3, 1, 7, 2, 4, 19};
    std::vector<std::pair<Op, int>> jobs;
    for (const Op &op : samples::all_ops())
        jobs.emplace_back(op, source_counts[jobs.size() % std::size(source_counts)]);
    ASSERT_GT(jobs.size(), 300U);
    for_each(jobs, [](const Op &op, int n, size_t seed) {
        auto sources = samples::sources(op, n, 1200 + seed % 17, seed);
        Bytes aligned = run_fold(op, sources);
        EXPECT_TRUE(oracle::matches(op, sources, aligned)) << n << " sources";
        int in_place = oracle::in_size(op) == oracle::out_size(op) && seed % 2
                           ? static_cast<int>(seed % n)
                           : -1;
        EXPECT_TRUE(run_fold(op, sources, {{seed % 16, 0, 2, 7}, in_place, true}) == aligned)
            << op << ": alignment, working in place or device arguments changed the bits";
    });
}

TEST_F(Fold, EightBitTypesOnAllPairs) {
    std::vector<Bytes> pairs(2);
    for (int i = 0; i < 65536; i++) {
        pairs[0].push_back(i % 256);
        pairs[1].push_back(i / 256);
    }
    std::vector<std::pair<Op, int>> jobs;
    for (const Op &op : samples::all_ops())
        if (oracle::in_size(op) == 1 && !op.f32_output)
            jobs.emplace_back(op, 2);
    for_each(jobs, [&](const Op &op, int, size_t) {
        EXPECT_TRUE(oracle::matches(op, pairs, run_fold(op, pairs)));
    });
}

// A scalar of many bits carries each value to ties, near-ties, overflow and the subnormals.
TEST_F(Fold, EveryNarrowValueWidensAndRounds) {
    std::vector<uint16_t> every(65536);
    std::iota(every.begin(), every.end(), 0);
    std::vector<std::pair<Op, int>> jobs;
    for (redop_type_t type : {REDOP_F16, REDOP_BF16, REDOP_E4M3, REDOP_E5M2})
        for (long double scalar : {1.0L, 1.5L, 0x1.000002p-1L, 0x1.7ffffep-3L, 0x1.003p0L})
            jobs.push_back(
                {{"premulsum", type, scalar == 1, {oracle::encode(REDOP_F32, scalar)}}, 1});
    for_each(jobs, [&](const Op &op, int, size_t) {
        std::vector<Bytes> sources = {oracle::bytes_of(every)};
        sources[0].resize(oracle::size_of(op.type) == 1 ? 512 : 131072);
        EXPECT_TRUE(oracle::matches(op, sources, run_fold(op, sources)));
    });
}

TEST_F(Fold, AnyNumberOfSources) {
    std::vector<std::pair<Op, int>> jobs;
    for (int n : {5, 6, 9, 12, 16, 17, 31, 32, 33, 100, 1025})
        jobs.push_back({{"premulsum", n % 2 ? REDOP_F32 : REDOP_BF16}, n});
    jobs.push_back({{"sumpostdiv", REDOP_I8}, 200}); // the default divisor does not fit the type
    jobs.push_back({{"avg", REDOP_U16}, 300});
    for_each(jobs, [](Op op, int n, size_t seed) {
        if (op.name == "sumpostdiv")
            op.args.clear();
        auto sources = samples::sources(op, n, 77, seed);
        EXPECT_TRUE(oracle::matches(op, sources, run_fold(op, sources, {{}, -1, n % 3 == 0})))
            << n << " sources";
    });
}

TEST_F(Fold, TheMeanOfTheMostSourcesDoesNotOverflow) {
    for (auto [type, value] : {std::pair{REDOP_BF16, 0x1.fep127L},
                               {REDOP_F32, FLT_MAX},
                               {REDOP_F64, -DBL_MAX},
                               {REDOP_U16, 65535},
                               {REDOP_I16, -32768},
                               {REDOP_U64, 0x1p64L - 1}}) {
        Bytes element = oracle::encode(type, value);
        EXPECT_EQ(run_fold({"avg", type}, std::vector<Bytes>(65536, element)), element)
            << redop_type_name(type);
    }
}

// Columns in turn: just above half the greatest float, where rounding costs most; anywhere in the
// top binade; of both signs; and smaller, so that only the upper subtotals overflow.
std::vector<Bytes> huge_sources(redop_type_t type, int n, size_t count, size_t seed) {
    std::mt19937_64 random(seed);
    const long double half = type == REDOP_F32 ? 0x1p127L : 0x1p1023L;
    std::vector<Bytes> sources;
    for (int r = 0; r < n; r++) {
        std::vector<long double> values;
        for (size_t i = 0; i < count; i++) {
            long double x = (random() % (1 << 23)) * 0x1p-23L + (random() % 1024) * 0x1p-52L;
            const long double kinds[] = {1 + x / 4096, 1 + x, random() % 2 ? 1 + x : -1 - x,
                                         (1 + x) * 3 / (n + 2)};
            values.push_back(half * kinds[i % 4]);
        }
        sources.push_back(oracle::encode_all(type, values));
    }
    return sources;
}

TEST_F(Fold, AMeanOfHugeValuesIsFiniteAndClose) {
    std::vector<std::pair<Op, int>> jobs;
    for (int n : {1, 2, 3, 4, 5, 6, 7, 8, 17, 300, 65536})
        for (redop_type_t type : {REDOP_F32, REDOP_F64})
            jobs.push_back({{"avg", type}, n});
    for_each(jobs, [](const Op &op, int n, size_t seed) {
        const size_t count = n > 300 ? 4 : 1002, size = oracle::size_of(op.type);
        auto sources = huge_sources(op.type, n, count, seed);
        Bytes got = run_fold(op, sources, {{}, n / 2});
        EXPECT_TRUE(oracle::matches(op, sources, got)) << n << " sources";
        EXPECT_TRUE(run_fold({"avg", size == 4 ? REDOP_C64 : REDOP_C128}, sources, {{}, 0}) == got);
        for (size_t i = 0; i < count; i++) {
            long double sum = 0, largest = 0;
            for (const Bytes &source : sources) {
                long double x = oracle::decode(op.type, &source[i * size]);
                sum += x;
                largest = std::max(largest, std::fabs(x));
            }
            ASSERT_LE(std::fabs(oracle::decode(op.type, &got[i * size]) - sum / n),
                      largest * (size == 4 ? 0x1p-16L : 0x1p-45L))
                << op << ", " << n << " sources, element " << i;
        }
    });
}

// The GPU multiplies by the reciprocal and corrects that. Subnormal quotients can be ties.
TEST_F(Fold, AMeanIsTheIeeeQuotientOfItsSum) {
    std::vector<std::pair<Op, int>> jobs;
    for (int n : {3, 6, 7, 12, 49, 98})
        jobs.push_back({{"avg", n % 3 ? REDOP_F64 : REDOP_F32}, n});
    for_each(jobs, [](const Op &op, int n, size_t seed) {
        std::mt19937_64 random(seed);
        const size_t size = oracle::size_of(op.type), count = 6000;
        const uint64_t sign = uint64_t{1} << (8 * size - 1),
                       binade = size == 4 ? 1 << 23 : 1ULL << 52;
        std::vector<Bytes> sources(n, oracle::encode_all(op.type, {-0.0L}));
        for (Bytes &source : sources)
            source = repeated(source, count);
        for (size_t i = 0; i < count; i++) {
            const uint64_t below[] = {200, 9 * binade, sign - binade};
            uint64_t bits = random() % below[i % 3] | (random() & sign);
            std::memcpy(&sources[0][i * size], &bits, size);
        }
        EXPECT_TRUE(oracle::matches(op, sources, run_fold(op, sources))) << n << " sources";
    });
}

// Finite data with one odd element, so that the CPU's shortcut stops and starts at every place in a
// line.
TEST_F(Fold, OneOverflowLeavesItsNeighboursAlone) {
    for_each({{{"avg", REDOP_F32}, 5},
              {{"avg", REDOP_F32}, 7},
              {{"avg", REDOP_F64}, 6},
              {{"avg", REDOP_C64}, 4},
              {{"avg", REDOP_C64}, 17}},
             [](const Op &op, int n, size_t) {
                 const redop_type_t part = op.type == REDOP_F64 ? REDOP_F64 : REDOP_F32;
                 for (size_t odd = 0; odd < 598; odd += odd < 20 || odd > 570 ? 1 : 29) {
                     std::vector<Bytes> sources;
                     for (int r = 0; r < n; r++) {
                         std::vector<long double> values(op.type == REDOP_C64 ? 598 : 599);
                         std::iota(values.begin(), values.end(), r * 0.37L);
                         values[odd] = part == REDOP_F64 ? 1.5e308 : 3e38;
                         sources.push_back(oracle::encode_all(part, values));
                     }
                     ASSERT_TRUE(oracle::matches(op, sources, run_fold(op, sources, {{}, 0})));
                 }
             });
}

TEST_F(Fold, EveryCountAndOffsetGivesTheSameBits) {
    std::vector<std::pair<Op, int>> jobs = {
        {{"avg", REDOP_BF16}, 8}, {{"sum", REDOP_E4M3, true}, 3}, {{"moments", REDOP_F32}, 2}};
    for_each(jobs, [](const Op &op, int n, size_t seed) {
        auto whole = samples::sources(op, n, 70000, seed);
        Bytes expected = run_fold(op, whole);
        ASSERT_TRUE(oracle::matches(op, whole, expected));
        for (size_t count = 1; count < 70000; count += count < 40 ? 1 : count / 2 + 1) {
            auto sources = whole;
            for (Bytes &source : sources)
                source.resize(count * oracle::in_size(op));
            Bytes got = run_fold(op, sources, {{count % 3 ? 0 : count % 16}});
            EXPECT_TRUE(std::equal(got.begin(), got.end(), expected.begin()))
                << op << ", count " << count;
        }
    });
}

// On the CPU, results this large are stored around the cache.
TEST_F(Fold, MoreDataThanTheCacheHolds) {
    for_each({{{"avg", REDOP_BF16}, 8}, {{"sum", REDOP_F32}, 2}, {{"avg", REDOP_F32}, 4}},
             [](const Op &op, int n, size_t seed) {
                 auto sources = samples::sources(op, n, 1009, seed);
                 size_t times = (size_t{34} << 20) / n / sources[0].size();
                 Bytes expected = repeated(oracle::fold(op, sources), times);
                 for (Bytes &source : sources)
                     source = repeated(source, times);
                 EXPECT_TRUE(run_fold(op, sources, {{0, 4}}) == expected) << op;
             });
}

TEST_F(Fold, UsersOps) {
    std::vector<Example> all;
    for (int n : {1, 3, 8, 21})
        for (const Example &example : examples(n, 301))
            all.push_back(example);
    sandbox::in_parallel(all.size(), [&](size_t i) {
        const Example &example = all[i];
        for (const Placement &placement : {Placement{}, Placement{{1, 0, 4}, -1, true}})
            EXPECT_NO_THROW(
                EXPECT_TRUE(run_fold(example.op, example.sources, placement) == example.result)
                << example.op << ", " << example.sources.size() << " sources")
                << redop_last_error();
    });
}

TEST_F(Fold, KnownCases) {
    const auto cases = known_cases();
    std::vector<std::pair<Op, int>> jobs;
    jobs.reserve(cases.size());
    for (const KnownCase &known : cases)
        jobs.emplace_back(known.op, known.inputs.size());
    for_each(jobs, [&](const Op &, int, size_t i) {
        const KnownCase &known = cases[i];
        EXPECT_TRUE(oracle::matches(known.op, known.inputs, known.result))
            << "the oracle, on " << known.kind;
        std::vector<Bytes> sources;
        sources.reserve(known.inputs.size());
        for (const Bytes &input : known.inputs)
            sources.push_back(repeated(input, 1003));
        for (bool on_device : {false, true})
            EXPECT_TRUE(run_fold(known.op, sources, {{}, -1, on_device}) ==
                        repeated(known.result, 1003))
                << known.op << ": " << known.kind;
    });
}

} // namespace
