// redop-model's counts and times, against closed forms.
#include <gtest/gtest.h>

#include "support/sandbox.h"

#include "kernels/collective/guard_abi.h"

extern "C" {
#include "tools/model/cost.h"
#include "tools/model/nccl_time.h"
}

namespace {

const size_t head = sizeof(letter_head_t);

cluster_t cluster_of(int ranks) { return {ranks, 8, 8, 12.5e3, 0, 360e3, 3, true}; }

cost_t cost_of(const cluster_t &cluster, collective_t collective, size_t bytes, bool int8) {
    cost_t cost = {};
    EXPECT_EQ(cost_of_call(&cost, &cluster, collective, bytes, int8), REDOP_OK);
    return cost;
}

// With 8 ranks a node and 8 to the power of `levels` nodes, a rank has 7 peers at each level.
TEST(Model, ASmallCallCrossesEachLevelOnceInItsLetters) {
    for (size_t levels = 1; levels <= 3; levels++) {
        const cost_t cost = cost_of(cluster_of(8 << 3 * levels), ALLREDUCE, 4096, false);
        EXPECT_EQ(cost.steps, levels);
        EXPECT_EQ(cost.connections, 7 * levels);
        EXPECT_EQ(cost.data_leaving, 7 * levels * (2048 / 8) * sizeof(float));
        EXPECT_EQ(cost.all_leaving, 7 * levels * (head + 4096));
        EXPECT_EQ(cost.team_bytes, 2 * 4096 * 7 / 8);
    }
}

TEST(Model, ALargeCallSendsWhatTheManualSays) {
    const size_t count = 1 << 23, share = count / 8; // which is one round on the int8 wire
    for (size_t levels = 1; levels <= 3; levels++) {
        const size_t nodes = size_t{1} << 3 * levels, away = share - share / nodes;
        const cluster_t cluster = cluster_of(static_cast<int>(8 * nodes));
        const size_t letters = 7 * levels * (head + 4096) + 7 * levels * head;
        const cost_t exact = cost_of(cluster, ALLREDUCE, 2 * count, false);
        EXPECT_EQ(exact.data_leaving, away * (4 + 2));
        EXPECT_EQ(exact.all_leaving, exact.data_leaving + letters);
        EXPECT_EQ(exact.team_bytes, 2 * 7 * share * 2);
        EXPECT_EQ(cost_of(cluster, REDUCE_SCATTER, 2 * count, false).data_leaving, away * 4);

        // Subtotals are coded on the first level between nodes, and results on all.
        const cost_t int8 = cost_of(cluster, ALLREDUCE, 2 * count, true);
        const size_t first = share - share / 8;
        EXPECT_EQ(int8.data_leaving, (first + away) / 32 * 34 + (away - first) * 4);
        EXPECT_EQ(int8.team_bytes, 7 * share * 2 + 7 * share / 32 * 34);
        EXPECT_EQ(int8.steps, 1 + 2 * levels + levels); // letters; up and down; the vote
        EXPECT_EQ(exact.steps, int8.steps + 3);         // It has four rounds.
        EXPECT_GE(exact.scratch_bytes, share / 4 * sizeof(float));
        EXPECT_LE(exact.scratch_bytes, 64 << 20);
    }
}

TEST(Model, ASlowLinkAloneSetsTheTime) {
    cluster_t cluster = cluster_of(64);
    cluster.links = 1, cluster.link_rate = 1;
    const double bytes = 1 << 28, nearly = 1e-3 * bytes;
    EXPECT_NEAR(cost_of(cluster, ALLREDUCE, 1 << 28, false).microseconds, 3 * bytes * 7 / 8,
                5 * nearly);
    EXPECT_NEAR(nccl_ring_time(&cluster, ALLREDUCE, 1 << 28), 2 * bytes * 63 / 64, nearly);
    EXPECT_NEAR(nccl_ring_time(&cluster, REDUCE_SCATTER, 1 << 28), bytes * 63 / 64, nearly);
    EXPECT_NEAR(nccl_tree_time(&cluster, 1 << 28), 2 * bytes / 0.92, nearly);
}

TEST(Model, LatencyIsPaidForEachCrossing) {
    cluster_t near = cluster_of(512), far = near;
    far.latency = 100;
    EXPECT_NEAR(cost_of(far, ALLREDUCE, 8, false).microseconds,
                cost_of(near, ALLREDUCE, 8, false).microseconds + 2 * 200, 1e-6); // with flushes
    EXPECT_NEAR(nccl_tree_time(&far, 8), nccl_tree_time(&near, 8) + 2 * 6 * 100, 1e-6);
    EXPECT_NEAR(nccl_ring_time(&far, ALLREDUCE, 8),
                nccl_ring_time(&near, ALLREDUCE, 8) + 2 * 63 * 100, 1e-6);
}

TEST(Model, TheProgramPrintsTablesAndExplainsBadOptions) {
    const auto prints = [](std::vector<std::string> words, int status, const char *text) {
        words.insert(words.begin(), sandbox::build_dir / "bin/redop-model");
        const sandbox::Outcome outcome = sandbox::run(words);
        EXPECT_EQ(outcome.status, status);
        EXPECT_NE(outcome.output.find(text), std::string::npos) << outcome.output;
    };
    prints({"--ranks", "8", "--per-node", "4", "--sizes", "4K"}, 0, "| 8 | 4 | int8 | 1 | 1 |");
    prints({"--ranks", "20"}, 2, "20 ranks are not 2 or more whole nodes of 8");
    prints({"--gbits", "100,fast"}, 2, "--gbits has \"fast\"");
    prints({"--latency", "-1"}, 2, "--latency is \"-1\"");
}

} // namespace
