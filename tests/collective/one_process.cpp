// One thread drives four ranks, through groups.
#include <nccl.h>

#include <deque>

#include "collective/cover.h"
#include "support/gpu.h"
#include "support/sandbox.h"

namespace {

constexpr int RANKS = 4;

class OneProcess : public testing::TestWithParam<Route> {
protected:
    ncclComm_t nccl[RANKS] = {};
    redop_comm_t comms[RANKS] = {};
    std::deque<gpu::Stream> streams;
    std::vector<gpu::Buffer> memory;

    char *arena(int rank, bool registered) const {
        return memory[rank].data() + (registered ? ARENA_BYTES : 0);
    }

    template <class Call>
    static void in_a_group(Call call) {
        ASSERT_OK(redop_group_start());
        for (int r = 0; r < RANKS; r++)
            EXPECT_OK(call(r));
        ASSERT_OK(redop_group_end());
    }

    void SetUp() override {
        use_suite_settings();
        sandbox::Setting path("REDOP_PATH", GetParam() == Route::memory ? "auto" : "nccl");
        int devices[RANKS];
        for (int r = 0; r < RANKS; r++) {
            gpu::On device(devices[r] = gpu::of_rank(r));
            streams.emplace_back();
            memory.emplace_back(2 * ARENA_BYTES);
        }
        ASSERT_EQ(ncclCommInitAll(nccl, RANKS, devices), ncclSuccess);
        in_a_group([&](int r) { return redop_comm_create_nccl(&comms[r], nccl[r]); });
        in_a_group(
            [&](int r) { return redop_comm_register(comms[r], arena(r, true), ARENA_BYTES); });
    }

    void TearDown() override {
        for (redop_comm_t comm : comms)
            EXPECT_OK(redop_comm_destroy(comm));
        for (ncclComm_t comm : nccl)
            ncclCommDestroy(comm);
    }
};

TEST_P(OneProcess, PairwiseCoverMatchesTheOracle) {
    auto trials = cover(Layout::one_process, true);
    trials.erase(std::remove_if(trials.begin(), trials.end(),
                                [](const Trial &t) { return route_of(t.path) != GetParam(); }),
                 trials.end());
    ASSERT_FALSE(trials.empty());
    const int sm = gpu::sm();
    sandbox::in_parallel(trials.size(), [&](size_t i) {
        const oracle::Op &op = trials[i].op;
        EXPECT_OK(redop_precompile(op.name.c_str(), op.type, samples::args_at(op, nullptr).flags,
                                   sm, RANKS));
    });
    for (size_t i = 0; i < trials.size() * RANKS; i++) // or a general kernel might run
        ASSERT_OK(
            redop_comm_prepare(comms[i % RANKS], samples::create(trials[i / RANKS].op, 0).get()));
    for (const Trial &trial : trials) {
        bool registered = trial.path == Path::registered;
        std::vector<Part> parts;
        for (int r = 0; r < RANKS; r++) {
            parts.emplace_back(trial, r, arena(r, registered), true);
            gpu::copy(arena(r, registered), parts[r].image().data(), parts[r].image().size());
        }
        ASSERT_NO_FATAL_FAILURE(
            in_a_group([&](int r) { return parts[r].call(comms[r], streams[r]); }));
        for (int r = 0; r < RANKS; r++) {
            streams[r].wait();
            ASSERT_OK(redop_comm_status(comms[r]));
            parts[r].check(memory[r].read(registered ? ARENA_BYTES : 0, parts[r].image().size()),
                           redop_comm_last_path(comms[r]));
        }
    }
}

// Recorded rank by rank, and more than a launch queue holds.
TEST_P(OneProcess, ALongGroupDoesNotBlock) {
    const size_t calls = 1500;
    auto sum = samples::create({"sum", REDOP_I32});
    for (int r = 0; r < RANKS; r++)
        gpu::copy(arena(r, false), std::vector<int>(calls, r + 1).data(), 4 * calls);
    in_a_group([&](int r) {
        redop_status_t status = REDOP_OK;
        for (size_t i = 0; i < calls && status == REDOP_OK; i++)
            status = redop_allreduce(arena(r, false) + 4 * i, arena(r, false) + 4 * i, 1, REDOP_I32,
                                     sum.get(), comms[r], streams[r]);
        return status;
    });
    for (int r = 0; r < RANKS; r++) {
        streams[r].wait();
        EXPECT_EQ(memory[r].read(0, 4 * calls), oracle::bytes_of(std::vector<int>(calls, 10)));
    }
}

INSTANTIATE_TEST_SUITE_P(Routes, OneProcess, testing::Values(Route::memory, Route::messages));

} // namespace
