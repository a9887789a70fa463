// Groups of calls as work lists, and their failures, on the simulated GPU.
#include <redop/interpose.h>

#include <optional>
#include <random>

#include "simulator/team.h"
#include "support/known_cases.h"
#include "support/sandbox.h"

extern "C" {
#include "simulator/inside.h"
}

using oracle::Bytes;
using samples::refused;

namespace {

constexpr int RANKS = 3;
constexpr size_t PERIOD = 4099, POOL_BYTES = 1 << 20, OUTPUTS = 2 * POOL_BYTES;

// An op's inputs, which lie in both arenas, and their results.
struct Pool {
    oracle::Op op;
    size_t at, size = 0;
    std::vector<samples::Handle> handles = {}; // Each rank's.
    Bytes results = {};
};

// A stretch of a pool, whose result goes `at` bytes into the outputs.
struct Call {
    const Pool *pool;
    size_t count, first, at;
    Collective collective = Collective::allreduce;
    int root = 0;
};

class Groups : public testing::Test {
protected:
    std::optional<Team> team;
    Pool mean = {{"avg", REDOP_BF16}, 0}, scaled = {{"premulsum", REDOP_F32}, POOL_BYTES};
    bool registered[RANKS] = {};

    void SetUp() override {
        use_suite_settings();
        renew();
    }

    void renew() {
        team.emplace(RANKS);
        for (Pool *pool : {&mean, &scaled}) {
            pool->op = samples::with_args({pool->op.name, pool->op.type}, RANKS, 1);
            pool->size = oracle::in_size(pool->op);
            const auto sources = samples::sources(pool->op, RANKS, PERIOD, 1);
            const size_t periods = POOL_BYTES / sources[0].size();
            pool->results = repeated(oracle::fold(pool->op, sources), periods);
            pool->handles.clear();
            for (int r = 0; r < RANKS; r++) {
                pool->handles.push_back(samples::create(pool->op, r));
                const Bytes input = repeated(sources[r], periods);
                for (bool which : {false, true})
                    std::memcpy(team->arena(r, which) + pool->at, input.data(), input.size());
            }
            team->prepare(pool->handles[0].get());
        }
    }

    char *arena(int rank) const { return team->arena(rank, registered[rank]); }

    redop_status_t issue(const Call &call, int rank, int stream = 0) {
        const Pool &pool = *call.pool;
        return call_collective(call.collective, arena(rank) + pool.at + call.first * pool.size,
                               arena(rank) + OUTPUTS + call.at, call.count, pool.op.type,
                               pool.handles[rank].get(), call.root, team->comm(rank),
                               team->stream(rank, stream));
    }

    // Each rank makes a group of its own, as separate processes would.
    void submit(const std::vector<Call> &calls, int rank, const std::function<int()> &stream = {}) {
        ASSERT_OK(redop_group_start());
        for (const Call &call : calls)
            EXPECT_OK(issue(call, rank, stream ? stream() : 0));
        ASSERT_OK(redop_group_end());
    }

    bool is_right(const Call &call, int rank) const {
        const size_t size = call.pool->size;
        const size_t own = call.collective == Collective::reduce_scatter ? rank * call.count : 0;
        return (call.collective == Collective::reduce && call.root != rank) ||
               std::memcmp(arena(rank) + OUTPUTS + call.at,
                           call.pool->results.data() + (call.first + own) * size,
                           call.count * size) == 0;
    }

    bool is_poisoned(const Call &call, int rank) const {
        const char *output = arena(rank) + OUTPUTS + call.at;
        return std::all_of(output, output + call.count * call.pool->size,
                           [](char byte) { return byte == '\xff'; });
    }

    void check(const std::vector<Call> &calls) {
        team->wait();
        for (int r = 0; r < RANKS; r++) {
            ASSERT_OK(redop_comm_status(team->comm(r)));
            for (const Call &call : calls)
                ASSERT_TRUE(is_right(call, r)) << "call " << &call - calls.data() << ", rank " << r;
        }
    }

    void run(const std::vector<Call> &calls) {
        for (int r = 0; r < RANKS; r++)
            submit(calls, r);
        check(calls);
    }

    // Streams and buffers differ among the ranks, so each cuts the lists at places of its own.
    void run_random_groups(size_t usual_calls) {
        std::mt19937_64 random(sandbox::number("SOAK_SEED", 1));
        for (size_t done = 0, wanted = sandbox::number("SOAK_CALLS", usual_calls); done < wanted;) {
            std::vector<Call> calls(1 + random() % 60);
            const Pool *pool = &mean;
            const size_t most_bits = 4 + random() % 12, step = random() % 2 ? 16 : 1;
            size_t at = 0;
            for (Call &call : calls) {
                pool = random() % 8 ? pool : pool == &mean ? &scaled : &mean;
                call = {pool,
                        random() % (size_t{2} << random() % most_bits) / step * step,
                        random() % PERIOD / step * step,
                        at,
                        static_cast<Collective>(random() % 3),
                        static_cast<int>(random() % RANKS)};
                at += (call.count * pool->size + 3) / 4 * 4;
            }
            const bool mostly_registered = random() % 2;
            for (int r = 0; r < RANKS; r++) {
                registered[r] = mostly_registered && random() % 8;
                submit(calls, r, [&] { return random() % 16 == 0; });
            }
            ASSERT_NO_FATAL_FAILURE(check(calls)) << "after " << done << " calls";
            done += calls.size();
        }
    }

    std::vector<Call> all_reduces(size_t calls, size_t count) const {
        std::vector<Call> list;
        for (size_t i = 0; i < calls; i++)
            list.push_back({&mean, count, 8 * i, i * count * mean.size});
        return list;
    }

    void expect_failure(const std::vector<Call> &calls, redop_status_t status, const char *words) {
        team->wait();
        for (int r = 0; r < RANKS; r++) {
            EXPECT_TRUE(refused(redop_comm_status(team->comm(r)), status, words));
            for (const Call &call : calls)
                EXPECT_TRUE(is_right(call, r) || is_poisoned(call, r))
                    << "call " << &call - calls.data() << ", rank " << r;
        }
    }
};

TEST_F(Groups, AHundredGradientsTakeOneLaunch) {
    const std::tuple<size_t, bool, const char *> cases[] = {{4 << 10, false, "peer-two-shot"},
                                                            {256 << 10, false, "peer-staged"},
                                                            {256 << 10, true, "peer-direct"}};
    for (const auto &[bytes, is_registered, path] : cases) {
        std::fill_n(registered, RANKS, is_registered);
        run(all_reduces(100, bytes / mean.size));
        EXPECT_EQ(team->launches(0), 1U) << path;
        EXPECT_STREQ(redop_comm_last_path(team->comm(0)), path);
    }
}

TEST_F(Groups, OneThreadMayListTheRanksInAnyOrder) {
    const std::vector<Call> calls = all_reduces(390, 64);
    ASSERT_OK(redop_group_start());
    for (size_t i = 0; i < calls.size() * RANKS; i++)
        EXPECT_OK(issue(calls[i / RANKS], static_cast<int>((i + i / RANKS) % RANKS)));
    ASSERT_OK(redop_group_end());
    check(calls);
    EXPECT_EQ(team->launches(1), 3U);
}

TEST_F(Groups, RegisteredCallsAreStagedIfOneRanksAreNot) {
    registered[0] = registered[2] = true;
    const std::vector<Call> calls = all_reduces(5, 100000);
    for (bool last_is_direct : {false, true}) {
        submit(calls, 0);
        submit(calls, 2);
        ASSERT_OK(redop_group_start());
        for (const Call &call : calls) {
            registered[1] = (&call == &calls.back()) == last_is_direct;
            EXPECT_OK(issue(call, 1));
        }
        ASSERT_OK(redop_group_end());
        team->wait();
        for (const Call &call : calls)
            EXPECT_TRUE(is_right(call, 0));
        EXPECT_STREQ(redop_comm_last_path(team->comm(0)),
                     last_is_direct ? "peer-direct" : "peer-staged");
    }
}

TEST_F(Groups, RandomOnesMatchTheOracle) { run_random_groups(600); }

TEST_F(Groups, ACallFollowsThoseWhoseMemoryItUses) {
    constexpr size_t count = 2000;
    const auto sum = samples::create({"sum", REDOP_F32});
    auto buffer = [&](int rank, size_t which) {
        return reinterpret_cast<float *>(arena(rank) + OUTPUTS) + which * count;
    };
    // These read a result, overwrite an input, stand apart, and overwrite a result.
    const std::pair<size_t, size_t> moves[] = {{0, 1}, {1, 2}, {3, 1}, {0, 4}, {3, 4}};
    team->in_a_group([&](int r) {
        std::fill_n(buffer(r, 0), count, 1);
        std::fill_n(buffer(r, 3), count, 2);
        for (auto [from, to] : moves)
            EXPECT_OK(redop_allreduce(buffer(r, from), buffer(r, to), count, REDOP_F32, sum.get(),
                                      team->comm(r), team->stream(r)));
        return REDOP_OK;
    });
    team->wait();
    EXPECT_EQ(team->launches(0), 4U);
    for (auto [which, value] : {std::pair{1, 6}, {2, 9}, {4, 6}})
        EXPECT_EQ(std::vector(buffer(2, which), buffer(2, which + 1)),
                  std::vector<float>(count, value));
}

TEST_F(Groups, RanksMayGroupTinyCallsOrHugeOnesDifferently) {
    for (size_t count : {100, 300000}) {
        const std::vector<Call> calls = all_reduces(3, count);
        submit(calls, 0);
        for (const Call &call : calls)
            for (int r = 1; r < RANKS; r++)
                EXPECT_OK(issue(call, r));
        check(calls);
    }
}

TEST_F(Groups, RanksThatGroupOtherCallsDifferentlyAreToldSo) {
    const std::vector<Call> calls = all_reduces(12, 2000);
    submit({calls.begin(), calls.begin() + 5}, 0);
    submit({calls.begin() + 5, calls.end()}, 0);
    for (int r = 1; r < RANKS; r++)
        submit(calls, r);
    expect_failure(calls, REDOP_MISMATCH, "group of calls");
}

TEST_F(Groups, ACountThatChangesTheWholeListIsAmongTheCausesNamed) {
    std::vector<Call> calls = all_reduces(8, 2000);
    submit(calls, 0);
    submit(calls, 1);
    calls.back().count = 200000;
    submit(calls, 2);
    team->wait();
    EXPECT_TRUE(refused(redop_comm_status(team->comm(0)), REDOP_MISMATCH, "count"));
}

TEST_F(Groups, AMismatchLeavesEachOutputRightOrAllNan) {
    for (size_t count : {2000, 100000}) {
        renew();
        std::fill_n(registered, RANKS, true);
        std::vector<Call> calls = all_reduces(12, count);
        submit(calls, 0);
        submit(calls, 1);
        calls[6].count -= 8;
        submit(calls, 2);
        expect_failure(calls, REDOP_MISMATCH, "their count");
        EXPECT_TRUE(is_poisoned(calls[6], 0));
    }
}

// A rank that is a call ahead has left the one in which the others fail, and they must see that.
TEST_F(Groups, AnAbortEndsRegisteredCallsAtOnce) {
    const sandbox::Setting no_ll("REDOP_ONE_SHOT_BYTES", "0");
    for (int ticks = 20; ticks < 200; ticks += 9) {
        renew();
        std::fill_n(registered, RANKS, true);
        const std::vector<Call> calls = all_reduces(100, 512);
        for (int r = 0; r < RANKS; r++)
            submit(calls, r);
        for (int i = 0; i < ticks; i++)
            simulator::tick();
        const uint64_t start = simulator::nanoseconds();
        ASSERT_OK(redop_comm_abort(team->comm(ticks % RANKS)));
        expect_failure(calls, REDOP_ABORTED, "aborted");
        ASSERT_LT(simulator::nanoseconds() - start, 2000000000U) << "simulated nanoseconds";
    }
}

// Only the root's calls overlap, so only the root cuts its lists.
TEST_F(Groups, CommunicatorsThatShareAnOrderMayCutTheirListsDifferently) {
    const sandbox::Setting timeout("REDOP_TIMEOUT", "0.2");
    renew();
    Team other(RANKS);
    const std::vector<Call> calls = {{&mean, 4000, 0, 0, Collective::reduce},
                                     {&mean, 4000, 8, 0, Collective::reduce}};
    team->in_a_group([&](int r) {
        EXPECT_OK(redop_comm_share_order(other.comm(r), team->comm(r)));
        for (const Call &call : calls) {
            EXPECT_OK(issue(call, r));
            EXPECT_OK(redop_reduce(arena(r), other.arena(r, false), call.count, REDOP_BF16,
                                   mean.handles[r].get(), 0, other.comm(r), other.stream(r)));
        }
        return REDOP_OK;
    });
    other.wait();
    check({calls.back()});
    EXPECT_OK(redop_comm_status(other.comm(0)));
}

TEST_F(Groups, AMissingRankTimesOutEveryCall) {
    const sandbox::Setting timeout("REDOP_TIMEOUT", "0.5");
    renew();
    const std::vector<Call> calls = all_reduces(12, 2000);
    submit(calls, 0);
    submit(calls, 1);
    team->wait();
    EXPECT_TRUE(
        refused(redop_comm_status(team->comm(0)), REDOP_TIMED_OUT, "rank 2 did not arrive"));
    for (const Call &call : calls)
        EXPECT_TRUE(is_poisoned(call, 0) && is_poisoned(call, 1));
}

TEST_F(Groups, ARefusalOnOneRankEndsTheGroupOnTheOthers) {
    const std::vector<Call> calls = all_reduces(12, 2000);
    submit(calls, 0);
    submit(calls, 1);
    ASSERT_OK(redop_group_start());
    EXPECT_OK(issue(calls[0], 2));
    redop_comm_refuse(team->comm(2), team->stream(2), REDOP_INVALID);
    EXPECT_EQ(redop_group_end(), REDOP_INVALID);
    team->wait();
    EXPECT_TRUE(refused(redop_comm_status(team->comm(0)), REDOP_TRANSPORT, "rank 2 refused"));
    for (const Call &call : calls)
        EXPECT_TRUE(is_poisoned(call, 1));
}

TEST_F(Groups, MemoryThatWasFreedAfterOneIsRefusedInTheNext) {
    constexpr size_t COUNT = 100;
    char *const memory = simulator::allocate(2 * COUNT * mean.size);
    auto reduce_at = [&](size_t first) {
        char *buffer = memory + first * mean.size;
        return redop_allreduce(buffer, buffer, COUNT, mean.op.type, mean.handles[0].get(),
                               team->comm(0), team->stream(0));
    };
    ASSERT_OK(redop_group_start());
    EXPECT_OK(reduce_at(0));
    EXPECT_OK(reduce_at(COUNT));
    EXPECT_TRUE(refused(reduce_at(COUNT + 1), REDOP_INVALID, "its allocation ends"));
    ASSERT_OK(redop_group_discard());
    simulator::release(memory);
    ASSERT_OK(redop_group_start());
    EXPECT_TRUE(refused(reduce_at(0), REDOP_INVALID, "not memory that the GPU can reach"));
    ASSERT_OK(redop_group_discard());
}

TEST_F(Groups, ThroughHostMemoryRanksMayDifferInWhoFolds) {
    const sandbox::Setting no_peer("NCCL_P2P_DISABLE", "1");
    renew();
    keep_folds_on_gpu(team->comm(1));
    run(all_reduces(10, 100000));
    EXPECT_EQ(team->launches(0), 1U);
    EXPECT_STREQ(redop_comm_last_path(team->comm(0)), "pcie-cpu");
    EXPECT_STREQ(redop_comm_last_path(team->comm(1)), "pcie-staged");
    run_random_groups(300);
}

TEST_F(Groups, ThroughHostMemoryAFailureReachesEveryRank) {
    const sandbox::Setting no_peer("NCCL_P2P_DISABLE", "1"), timeout("REDOP_TIMEOUT", "0.5");
    for (size_t count : {100, 100000}) {
        const std::vector<Call> calls = all_reduces(4, count);
        renew();
        submit(calls, 0);
        submit(calls, 1);
        team->wait();
        submit(calls, 2); // What the others sent before they gave up is still there.
        expect_failure(calls, REDOP_TIMED_OUT, "rank 2 did not arrive");
        EXPECT_TRUE(is_poisoned(calls[0], 2));

        renew();
        submit(calls, 0);
        submit(calls, 1);
        submit(all_reduces(4, count - 8), 2);
        team->wait();
        for (int r = 0; r < RANKS; r++)
            EXPECT_TRUE(refused(redop_comm_status(team->comm(r)), REDOP_MISMATCH, "their count"));

        renew();
        submit(calls, 0);
        ASSERT_OK(redop_comm_abort(team->comm(1)));
        team->wait();
        EXPECT_TRUE(refused(redop_comm_status(team->comm(0)), REDOP_ABORTED, "rank 1 aborted"));
    }
}

} // namespace
