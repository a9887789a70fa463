// Exact sums against big rationals, on the CPU or a GPU.
#include <gtest/gtest.h>
#include <redop/interpose.h>

#include <algorithm>
#include <cfenv>
#include <cfloat>
#include <cmath>

#include "exact/place.h"
#include "exact/reference.h"
#include "support/samples.h"

namespace {

using place::Array;
using place::stream;
using reference::Data;
using reference::Kind;
using samples::refused;

testing::AssertionResult same(double got, double expected) {
    uint64_t bits[2];
    memcpy(&bits[0], &got, 8);
    memcpy(&bits[1], &expected, 8);
    if (bits[0] == bits[1])
        return testing::AssertionSuccess();
    char text[80];
    snprintf(text, sizeof text, "%a is not %a", got, expected);
    return testing::AssertionFailure() << text;
}

// An accumulator of the library's, and the reference that it must equal.
struct Pair {
    Array<redop_exact_t> sum{{redop_exact_t{}}};
    Array<double> result{{0}};
    reference::Sum expected;

    // With y == &x it adds squares. The offsets are in bytes.
    void add(const Data &x, const Data *y = nullptr, size_t x_offset = 0, size_t y_offset = 0) {
        for (size_t i = 0, count = x.count(); i < count; i++)
            expected.add(x[i], y ? (*y)[i] : 1);
        Array<unsigned char> xs(x.bytes, x_offset), ys((y ? *y : x.part(0, 0)).bytes, y_offset);
        EXPECT_OK(y ? redop_exact_add_products(sum.data(), xs.data(), (y == &x ? xs : ys).data(),
                                               x.count(), x.type, stream())
                    : redop_exact_add(sum.data(), xs.data(), x.count(), x.type, stream()));
        result.read(); // The arrays must outlive the call.
    }

    double rounded(uint64_t divisor = 1) const {
        EXPECT_OK(redop_exact_round(result.data(), sum.data(), 1, divisor, stream()));
        return result.read()[0];
    }

    // One rounding shows only the top 53 bits, so this takes each result away to see the next.
    testing::AssertionResult holds_every_bit() {
        Array<double> negated({0});
        for (;;) {
            const double got = rounded(), minus = -got;
            auto verdict = same(got, expected.rounded());
            if (!verdict || got == 0 || !std::isfinite(got))
                return verdict;
            expected.add(minus);
            place::copy(negated.data(), &minus, sizeof minus);
            EXPECT_OK(redop_exact_add(sum.data(), negated.data(), 1, REDOP_F64, stream()));
        }
    }
};

Data f64(const std::vector<double> &values) { return reference::of(REDOP_F64, values); }

std::string trial_name(redop_type_t type, Kind kind, size_t count) {
    return std::string(redop_type_name(type)) + ", kind " + std::to_string(static_cast<int>(kind)) +
           ", count " + std::to_string(count);
}

TEST(Local, SumsSquaresAndProductsKeepEveryBit) {
    std::mt19937_64 random(1);
    for (redop_type_t type : reference::TYPES) {
        const size_t step = place::on_gpu ? redop_type_size(type) : 1;
        for (Kind kind : reference::KINDS) {
            for (size_t most : {8, 600, 3000, 20000}) {
                const size_t count = most - random() % (most / 2 + 4);
                const size_t offset = random() % 16 * step;
                const Data x = make(type, kind, count, random);
                const Data y =
                    kind == Kind::cancelling ? magnitudes(x) : make(type, kind, count, random);
                for (const Data *other : {static_cast<const Data *>(nullptr), &x, &y}) {
                    Pair pair;
                    pair.add(x, other, offset, offset + random() % 2 * step);
                    const uint64_t divisor = random() >> random() % 64 | 1;
                    SCOPED_TRACE(trial_name(type, kind, count) + (other ? ", products" : ""));
                    ASSERT_TRUE(same(pair.rounded(divisor), pair.expected.rounded(divisor)));
                    ASSERT_TRUE(pair.holds_every_bit());
                }
            }
        }
    }
}

// The array repeats a short one, so that the reference stays quick.
TEST(Local, LongArraysKeepEveryBit) {
    std::mt19937_64 random(2);
    const size_t period = 1021, repeats = place::on_gpu ? 8192 : 1100;
    for (redop_type_t type : reference::TYPES) {
        for (Kind kind : {Kind::ordinary, Kind::outliers, Kind::whole_range, Kind::largest}) {
            const Data x = make(type, kind, period, random);
            std::vector<unsigned char> bytes;
            for (size_t i = 0; i < repeats; i++)
                bytes.insert(bytes.end(), x.bytes.begin(), x.bytes.end());
            Array<unsigned char> xs(bytes);
            Pair pair;
            for (size_t i = 0; i < period; i++)
                pair.expected.add(x[i], static_cast<double>(repeats));
            ASSERT_OK(
                redop_exact_add(pair.sum.data(), xs.data(), period * repeats, type, stream()));
            const uint64_t count = period * repeats;
            SCOPED_TRACE(trial_name(type, kind, count));
            ASSERT_TRUE(same(pair.rounded(count), pair.expected.rounded(count)));
            ASSERT_TRUE(pair.holds_every_bit());
        }
    }
}

TEST(Local, RoundingIsToNearestEvenAtEveryEdge) {
    const double least = 0x1p-1074;
    const struct {
        std::vector<double> values;
        uint64_t divisor;
        double result;
    } cases[] = {
        {{}, 1, 0},
        {{-0.0, -0.0}, 1, 0},
        {{-1, 1}, 7, 0},
        {{1, 0x1p-53}, 1, 1},
        {{1, 0x1p-53, least}, 1, 1 + 0x1p-52},
        {{1 + 0x1p-52, 0x1p-53}, 1, 1 + 0x1p-51},
        {{1 + 0x1p-52, 0x1p-53, -least}, 1, 1 + 0x1p-52},
        {{-1, 0x1p-54}, 1, -1},
        {{3, 0x3p-53}, 3, 1},
        {{3, 0x3p-53, least}, 3, 1 + 0x1p-52},
        {{0x1p64, 2047, -0x1p-53}, UINT64_MAX, 1},
        {{0x1p64, 2047}, UINT64_MAX, 1 + 0x1p-52},
        {{DBL_MAX, DBL_MAX, -DBL_MAX}, 1, DBL_MAX},
        {{DBL_MAX, DBL_MAX, DBL_MAX}, 3, DBL_MAX},
        {{DBL_MAX, 0x1p970, -least}, 1, DBL_MAX},
        {{-DBL_MAX, -0x1p970}, 1, -INFINITY},
        {{DBL_MIN, -least}, 1, DBL_MIN - least},
        {{DBL_MIN, DBL_MIN, -least}, 2, DBL_MIN},
        {{least}, 2, 0},
        {{least, least}, 3, least},
        {{-least}, 3, -0.0},
        {{3 * least}, 2, 2 * least},
    };
    for (const auto &known : cases) {
        Pair pair;
        pair.add(f64(known.values));
        EXPECT_TRUE(same(pair.rounded(known.divisor), known.result)) << "case " << &known - cases;
        EXPECT_TRUE(same(pair.expected.rounded(known.divisor), known.result));
    }
}

// Each product's error term is too small for an f64, and only many together show.
TEST(Local, ProductsBelowTheLeastF64StillCount) {
    std::mt19937_64 random(3);
    for (int exponent = -540; exponent <= -476; exponent += 2) {
        const Data unit = make(REDOP_F64, Kind::ordinary, 300, random);
        std::vector<double> values;
        for (size_t i = 0; i < unit.count(); i++)
            values.push_back(std::ldexp(unit[i], exponent + 4));
        const Data x = f64(values);
        Pair pair;
        pair.add(x, &x);
        ASSERT_TRUE(pair.holds_every_bit()) << exponent;
    }
    Pair pair;
    const Data x = f64({0x1p-1074, 0x1p-1074, DBL_MAX, DBL_MAX});
    const Data y = f64({0.5, 0x1p-1074, DBL_MAX, -DBL_MAX});
    pair.add(x, &y);
    EXPECT_TRUE(same(pair.rounded(), 0x1p-1074));
}

TEST(Local, InfinitiesAndNansAreIeees) {
    const double specials[] = {INFINITY, -INFINITY, NAN, -NAN, 0, -2};
    for (redop_type_t type : reference::TYPES) {
        for (double a : specials) {
            for (double b : specials) {
                std::vector<double> xs(600, 1), ys(600, 1);
                xs[40] = a, ys[40] = b;
                const Data x = reference::of(type, xs), y = reference::of(type, ys);
                Pair sum, dot;
                sum.add(x);
                sum.add(y);
                dot.add(x, &y);
                EXPECT_TRUE(same(sum.rounded(3), sum.expected.rounded(3))) << a << " + " << b;
                EXPECT_TRUE(same(dot.rounded(), dot.expected.rounded())) << a << " * " << b;
            }
        }
    }
}

TEST(Local, MergingDoublesASumUpToTheLimitOnTheCount) {
    const Data x = f64({DBL_MAX}), minus = f64({-DBL_MAX});
    Pair gains, losses, flagged;
    gains.add(x, &x);
    losses.add(x, &minus);
    flagged.add(f64({INFINITY}));
    for (Pair *pair : {&gains, &losses, &flagged}) {
        for (int i = 0; i < (pair == &flagged ? 70 : 61); i++) {
            Array<redop_exact_t> copy(pair->sum.read());
            ASSERT_OK(redop_exact_merge(pair->sum.data(), copy.data(), 1, stream()));
            pair->result.read();
        }
    }
    EXPECT_TRUE(same(losses.rounded(), -INFINITY));
    EXPECT_TRUE(same(flagged.rounded(), INFINITY));
    gains.add(f64({0.1}));
    ASSERT_OK(redop_exact_merge(gains.sum.data(), losses.sum.data(), 1, stream()));
    EXPECT_TRUE(same(gains.rounded(), 0.1));
}

TEST(Local, TheCallersRoundingModeIsIgnoredAndKept) {
    std::mt19937_64 random(4);
    const Data x = make(REDOP_F64, Kind::ordinary, 1000, random);
    for (int mode : {FE_UPWARD, FE_TOWARDZERO}) {
        Pair pair;
        fesetround(mode);
        pair.add(x, &x);
        EXPECT_EQ(fegetround(), mode);
        fesetround(FE_TONEAREST);
        EXPECT_TRUE(pair.holds_every_bit());
    }
}

TEST(Local, BadArgumentsAreRefusedAndChangeNothing) {
    Pair pair;
    pair.add(f64({5}));
    redop_exact_t *sum = pair.sum.data();
    double *x = pair.result.data();
    auto invalid = [](redop_status_t status, const char *words) {
        return refused(status, REDOP_INVALID, words);
    };
    EXPECT_TRUE(invalid(redop_exact_add(sum, x, 1, REDOP_I64, stream()), "the type is i64"));
    EXPECT_TRUE(invalid(redop_exact_add(nullptr, x, 1, REDOP_F64, stream()), "sum is NULL"));
    EXPECT_TRUE(invalid(redop_exact_add(sum, nullptr, 1, REDOP_F64, stream()), "x is NULL"));
    EXPECT_TRUE(invalid(redop_exact_add(sum, x, SIZE_MAX / 4, REDOP_F64, stream()), "overflows"));
    EXPECT_TRUE(invalid(redop_exact_add(sum, sum, 1, REDOP_F64, stream()), "overlaps"));
    EXPECT_TRUE(
        invalid(redop_exact_add_products(sum, x, nullptr, 1, REDOP_F64, stream()), "y is NULL"));
    EXPECT_TRUE(invalid(redop_exact_merge(sum, sum, 1, stream()), "overlaps"));
    EXPECT_TRUE(invalid(redop_exact_merge(sum, nullptr, 1, stream()), "others is NULL"));
    EXPECT_TRUE(invalid(redop_exact_round(x, sum, 1, 0, stream()), "divisor is 0"));
    EXPECT_TRUE(invalid(redop_exact_round(x, sum, SIZE_MAX, 1, stream()), "accumulators"));
    EXPECT_TRUE(invalid(redop_exact_allreduce(sum, 1, nullptr, stream()), "communicator is NULL"));
    EXPECT_TRUE(
        invalid(redop_sum_all(x, 1, REDOP_F64, nullptr, nullptr, stream()), "result is NULL"));
    EXPECT_TRUE(invalid(redop_exact_precompile(60), "sm_60"));
    EXPECT_OK(redop_exact_add(sum, nullptr, 0, REDOP_F16, stream()));
    EXPECT_EQ(pair.rounded(), 5);
    ASSERT_OK(redop_sum_all(nullptr, 0, REDOP_F32, x, nullptr, stream()));
    EXPECT_TRUE(same(pair.result.read()[0], 0));
}

float contract_tree(const std::vector<Data> &arrays, size_t first, size_t count, size_t i) {
    size_t left = 1;
    while (2 * left < count)
        left *= 2;
    return count == 1 ? static_cast<float>(arrays[first][i])
                      : contract_tree(arrays, first, left, i) +
                            contract_tree(arrays, first + left, count - left, i);
}

TEST(Local, ATreeHasTheContractsShapeAfterEachArray) {
    const size_t count = 101, depth = 4;
    std::mt19937_64 random(5);
    Array<float> levels(std::vector<float>(depth * count, NAN)), total((std::vector<float>(count)));
    redop_tree_t tree = {levels.data(), count, depth, 0};
    EXPECT_TRUE(refused(redop_tree_total(total.data(), &tree, stream()), REDOP_INVALID, "empty"));
    EXPECT_TRUE(
        refused(redop_tree_add(&tree, total.data(), REDOP_F64, stream()), REDOP_INVALID, "f64"));
    EXPECT_TRUE(refused(redop_tree_add(&tree, levels.data() + count, REDOP_F32, stream()),
                        REDOP_INVALID, "overlaps"));
    std::vector<Data> arrays;
    while (arrays.size() < 15) {
        const redop_type_t type = arrays.size() % 3 ? REDOP_F32 : REDOP_BF16;
        arrays.push_back(make(type, Kind::ordinary, count, random));
        Array<unsigned char> x(arrays.back().bytes);
        ASSERT_OK(redop_tree_add(&tree, x.data(), type, stream()));
        ASSERT_OK(redop_tree_total(total.data(), &tree, stream()));
        const std::vector<float> got = total.read();
        for (size_t i = 0; i < count; i++)
            ASSERT_EQ(got[i], contract_tree(arrays, 0, arrays.size(), i)) << arrays.size();
    }
    EXPECT_TRUE(
        refused(redop_tree_add(&tree, total.data(), REDOP_F32, stream()), REDOP_INVALID, "full"));
    EXPECT_EQ(tree.added, 15U);
}

TEST(Kernels, CompileForTheOldestGpu) {
    redop_status_t status = redop_exact_precompile(75);
    if (status == REDOP_MISSING)
        GTEST_SKIP() << redop_last_error();
    EXPECT_OK(status);
}

int world_rank() {
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

// Every rank draws the same cuts, and some shares are empty.
Data share_of(const Data &whole, int ranks, std::mt19937_64 &random) {
    std::vector<size_t> cuts = {0, whole.count()};
    for (int i = 1; i < ranks; i++)
        cuts.push_back(random() % 4 ? random() % (whole.count() + 1) : cuts.back());
    std::sort(cuts.begin(), cuts.end());
    return whole.part(cuts[world_rank()], cuts[world_rank() + 1]);
}

void check_partitions(redop_comm_t comm, int ranks) {
    std::mt19937_64 random(ranks);
    Array<double> results({0, 0, 0});
    for (redop_type_t type : reference::TYPES) {
        for (Kind kind : reference::KINDS) {
            const Data whole = make(type, kind, 1 + random() % 1500, random);
            const Data own = share_of(whole, ranks, random);
            reference::Sum total, squares;
            for (size_t i = 0; i < whole.count(); i++) {
                total.add(whole[i]);
                squares.add(whole[i], whole[i]);
            }
            Array<unsigned char> x(own.bytes);
            Array<redop_exact_t> sums(std::vector<redop_exact_t>(2));
            const size_t count = own.count();
            ASSERT_OK(redop_sum_all(x.data(), count, type, results.data(), comm, stream()));
            ASSERT_OK(redop_exact_add(sums.data(), x.data(), count, type, stream()));
            ASSERT_OK(redop_exact_add_products(sums.data() + 1, x.data(), x.data(), count, type,
                                               stream()));
            ASSERT_OK(redop_exact_allreduce(sums.data(), 2, comm, stream()));
            ASSERT_OK(
                redop_exact_round(results.data() + 1, sums.data(), 2, whole.count(), stream()));
            const std::vector<double> got = results.read();
            SCOPED_TRACE(trial_name(type, kind, whole.count()) + " on " + std::to_string(ranks));
            ASSERT_TRUE(same(got[0], total.rounded()));
            ASSERT_TRUE(same(got[1], total.rounded(whole.count())));
            ASSERT_TRUE(same(got[2], squares.rounded(whole.count())));
        }
    }
}

TEST(Partitions, AnyOnAnyNumberOfRanksGivesTheExactTotal) {
    int size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int ranks = 1; ranks <= size; ranks++) {
        MPI_Comm members;
        MPI_Comm_split(MPI_COMM_WORLD, world_rank() < ranks ? 0 : MPI_UNDEFINED, 0, &members);
        if (members == MPI_COMM_NULL)
            continue;
        auto comm = place::connect(members);
        ASSERT_TRUE(comm) << redop_last_error();
        check_partitions(comm.get(), ranks);
        comm.reset();
        MPI_Comm_free(&members);
    }
}

TEST(TwoRanks, RepeatsGroupsAndRefusalsLeaveTheCommunicatorUsable) {
    auto owner = place::connect(MPI_COMM_WORLD);
    redop_comm_t comm = owner.get();
    ASSERT_TRUE(comm) << redop_last_error();
    Pair pair;
    pair.add(f64({0.1}));
    for (int i = 0; i < 70; i++) {
        ASSERT_OK(redop_group_start());
        ASSERT_OK(redop_exact_allreduce(pair.sum.data(), 1, comm, stream()));
        ASSERT_OK(redop_group_end());
    }
    EXPECT_TRUE(same(pair.rounded(), 0x1p70 * 0.1));

    const redop_type_t type = world_rank() ? REDOP_F16 : REDOP_F64;
    Array<unsigned char> x(
        reference::of(type, {world_rank() ? 0.5 : 3, world_rank() ? INFINITY : 1.0}).bytes);
    Array<double> result({-1});
    auto total = [&](const void *data, size_t count) {
        return redop_sum_all(data, count, type, result.data(), comm, stream());
    };
    ASSERT_OK(redop_group_start());
    EXPECT_TRUE(refused(total(x.data(), 1), REDOP_UNSUPPORTED, "cannot be in a group"));
    EXPECT_EQ(redop_group_end(), REDOP_UNSUPPORTED);
    EXPECT_TRUE(refused(total(nullptr, 1), REDOP_INVALID, "x is NULL"));
    if (!place::on_gpu) {
        EXPECT_TRUE(refused(total(world_rank() ? nullptr : x.data(), 1),
                            world_rank() ? REDOP_INVALID : REDOP_TRANSPORT,
                            world_rank() ? "x is NULL" : "rank 1"));
    }
    EXPECT_EQ(result.read()[0], -1);
    ASSERT_OK(total(x.data(), 2));
    EXPECT_EQ(result.read()[0], INFINITY);
    ASSERT_OK(total(x.data(), 1));
    EXPECT_EQ(result.read()[0], 3.5);
}

// Any message from a dropped group would pair each later call with another of the other rank's.
TEST(Mpi, AGroupThatIsRefusedSendsNothing) {
    auto comm = place::connect(MPI_COMM_WORLD);
    ASSERT_TRUE(comm) << redop_last_error();
    redop_exact_t sum = {};
    double x = world_rank() ? 0 : 5, result = -1;
    ASSERT_OK(redop_group_start());
    if (world_rank() == 1)
        EXPECT_EQ(redop_exact_allreduce(nullptr, 1, comm.get(), nullptr), REDOP_INVALID);
    else
        EXPECT_OK(redop_exact_allreduce(&sum, 1, comm.get(), nullptr));
    EXPECT_NE(redop_sum_all(&x, 1, REDOP_F64, &result, comm.get(), nullptr), REDOP_OK);
    EXPECT_NE(redop_group_end(), REDOP_OK);
    EXPECT_OK(redop_sum_all(&x, 1, REDOP_F64, &result, comm.get(), nullptr));
    EXPECT_EQ(result, 5);
}

TEST(TwoRanks, ATotalThatARankNeverJoinsIsNan) {
    // Set-up on a GPU takes longer than the timeout, so there it is set afterwards.
    place::on_gpu ? unsetenv("REDOP_TIMEOUT") : setenv("REDOP_TIMEOUT", "1", 1);
    auto comm = place::connect(MPI_COMM_WORLD);
    ASSERT_TRUE(comm) << redop_last_error();
    Array<double> x({1}), result({-1});
    if (world_rank() == 0) {
        ASSERT_OK(redop_comm_set_timeout(comm.get(), 0.05));
        redop_sum_all(x.data(), 1, REDOP_F64, result.data(), comm.get(), stream());
        EXPECT_TRUE(std::isnan(result.read()[0]));
        EXPECT_EQ(redop_comm_status(comm.get()), REDOP_TIMED_OUT);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

TEST(Mpi, TheDatatypeAndOpWorkInMpisOwnCalls) {
    MPI_Datatype type;
    MPI_Op merge;
    ASSERT_EQ(redop_exact_mpi_create(&type, &merge), MPI_SUCCESS);
    int size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    std::mt19937_64 random(6);
    const Data whole = make(REDOP_F64, Kind::spread, 100 * size, random);
    reference::Sum all, so_far;
    for (size_t i = 0; i < whole.count(); i++) {
        all.add(whole[i]);
        so_far.add(static_cast<int>(i / 100) <= world_rank() ? whole[i] : 0);
    }
    redop_exact_t own[2] = {}, merged[3];
    ASSERT_OK(redop_exact_add(&own[1], &whole.bytes[800 * world_rank()], 100, REDOP_F64, nullptr));
    MPI_Allreduce(own, merged, 2, type, merge, MPI_COMM_WORLD);
    MPI_Scan(&own[1], &merged[2], 1, type, merge, MPI_COMM_WORLD);
    double got[3];
    ASSERT_OK(redop_exact_round(got, merged, 3, 1, nullptr));
    EXPECT_TRUE(same(got[0], 0));
    EXPECT_TRUE(same(got[1], all.rounded()));
    EXPECT_TRUE(same(got[2], so_far.rounded()));
    MPI_Reduce_local(&got[0], &got[1], 1, MPI_DOUBLE, merge);
    EXPECT_TRUE(std::isnan(got[1]));
    MPI_Op_free(&merge);
    MPI_Type_free(&type);
}

} // namespace
