// The NCCL transport on simulated nodes: its plans, teams, letters and fused groups.
#include <redop/interpose.h>

#include "simulator/team.h"
#include "support/sandbox.h"

extern "C" {
#include "simulator/inside.h"
}

using oracle::Bytes;
using samples::refused;

namespace {

// Both sizes of every collective. The seed decides the root, and who is misaligned.
void run_every_call(Team &team, const oracle::Op &plain, Trial like, size_t seed) {
    const int ranks = team.ranks();
    for (Path path : {Path::small_messages, Path::large_messages}) {
        for (Collective collective : all_collectives) {
            like.op = samples::with_args(plain, ranks, ++seed);
            like.sources = samples::sources(plain, ranks, period_for(plain), seed);
            like.collective = collective;
            like.path = path;
            like.in_place = seed % 2 == 0;
            like.args_on_device = seed % 4 == 0;
            like.root = static_cast<int>(seed % ranks);
            like.misaligned_rank = seed % 3 ? -1 : like.root;
            const size_t shares = collective == Collective::reduce_scatter ? ranks : 1;
            like.count = path == Path::large_messages
                             ? (size_t{1050} << 10) / oracle::in_size(plain) / shares + seed
                             : 0;
            ASSERT_NO_FATAL_FAILURE(team.run(like));
        }
    }
}

Trial on_teams() {
    Trial trial;
    trial.by_nodes = trial.by_teams = true;
    return trial;
}

class Nodes : public testing::Test {
protected:
    const oracle::Op mean = {"avg", REDOP_BF16};
    const sandbox::Setting blocks = {"REDOP_MAX_CTAS", "2"};

    static void SetUpTestSuite() { use_suite_settings(); }

    static Bytes filled(size_t count, long double value) {
        return oracle::encode_all(REDOP_BF16, std::vector(count, value));
    }

    // Calls of `count` ones, one after another in the arena, and in place.
    static void sum_ones(Team &team, int rank, redop_t op, size_t count, size_t calls = 1) {
        const Bytes ones = filled(count, 1);
        redop_group_start();
        for (size_t i = 0; i < calls; i++) {
            char *at = team.arena(rank, false) + i * ones.size();
            std::memcpy(at, ones.data(), ones.size());
            redop_allreduce(at, at, count, REDOP_BF16, op, team.comm(rank), team.stream(rank));
        }
        redop_group_end();
    }

    static bool is_poisoned(const Team &team, int rank, size_t count) {
        const char *output = team.arena(rank, false);
        return std::all_of(output, output + 2 * count, [](char byte) { return byte == '\xff'; });
    }
};

// `premulsum` takes the general kernels.
TEST_F(Nodes, TeamsGiveTheBitsOfOneNode) {
    Team team("aabbcc");
    run_every_call(team, mean, on_teams(), 0);
    run_every_call(team, {"premulsum", REDOP_F16}, on_teams(), 1);
}

TEST_F(Nodes, TeamsSendCodedSubtotals) {
    const sandbox::Setting no_peer("NCCL_P2P_DISABLE", "1");
    Team team("aabb");
    run_every_call(team, {"avg", REDOP_BF16, false, {}, 2}, on_teams(), 2);
}

TEST_F(Nodes, RanksThatFormNoTeamsGiveTheSameBits) {
    Team interleaved("aba");
    run_every_call(interleaved, {"premulsum", REDOP_F16}, {}, 0);
    run_every_call(interleaved, {"avg", REDOP_BF16, false, {}, 1}, {}, 1);
}

TEST_F(Nodes, ASmallCallCrossesTheNetworkOnceAndAGroupSharesItsSteps) {
    Team team("aabb");
    const auto op = samples::create(mean);
    size_t messages = 0;
    simulator::private_members()[0].fabric->on_send = [&](int from, int to, auto &) {
        messages++;
        EXPECT_EQ(from ^ to, 2);
    };
    for (size_t calls : {1, 40}) {
        for (int r = 0; r < team.ranks(); r++)
            sum_ones(team, r, op.get(), 100, calls);
        team.wait();
        EXPECT_EQ(std::exchange(messages, 0), 4U) << calls << " calls";
        for (int r = 0; r < team.ranks(); r++)
            EXPECT_OK(redop_comm_status(team.comm(r)));
    }
}

// Each rank spreads the calls over its streams in a way of its own.
TEST_F(Nodes, AFusedGroupHasTheBitsOfItsCalls) {
    Team team("aabb");
    for (int group : {0, 2}) {
        for (Collective collective : {Collective::allreduce, Collective::reduce_scatter}) {
            const oracle::Op op = {"avg", REDOP_BF16, false, {}, group};
            std::deque<Trial> trials;
            for (size_t count : {1, 3001, 31, 64, 9000, 77}) {
                trials.push_back(on_teams());
                trials.back().op = op;
                trials.back().sources = samples::sources(op, team.ranks(), period_for(op), count);
                trials.back().collective = collective;
                trials.back().path = Path::small_messages;
                trials.back().count = count;
                trials.back().in_place = count % 2;
            }
            const size_t before = simulator::private_members()[0].launches;
            team.run_as_group(trials);
            EXPECT_EQ(simulator::private_members()[0].launches - before, 1U);
        }
    }
}

TEST_F(Nodes, ACallThatReadsAnEarlierOnesResultIsNotFusedWithIt) {
    Team team("aabb");
    const auto sum = samples::create({"sum", REDOP_BF16});
    constexpr size_t count = 4096;
    const Bytes ones = filled(count, 1);
    team.in_a_group([&](int r) {
        char *at = team.arena(r, false);
        std::memcpy(at, ones.data(), ones.size());
        redop_allreduce(at, at, count, REDOP_BF16, sum.get(), team.comm(r), team.stream(r));
        return redop_allreduce(at, at, count, REDOP_BF16, sum.get(), team.comm(r), team.stream(r));
    });
    team.wait();
    EXPECT_EQ(oracle::decode(REDOP_BF16, reinterpret_cast<unsigned char *>(team.arena(3, false))),
              16);
}

// Only rank 0 keeps the results apart, so a cut at each overlap would differ between the ranks.
TEST_F(Nodes, RanksMayDumpTheResultsOfAGroupInOnePlace) {
    Team team("aabb");
    const auto sum = samples::create({"sum", REDOP_BF16});
    constexpr size_t calls = 3, count = 4099, bytes = 2 * count;
    team.in_a_group([&](int r) {
        char *inputs = team.arena(r, false), *outputs = inputs + calls * bytes;
        for (size_t i = 0; i < calls; i++) {
            std::memcpy(inputs + i * bytes, filled(count, i + 1).data(), bytes);
            EXPECT_OK(redop_allreduce(inputs + i * bytes, outputs + (r ? 0 : i * bytes), count,
                                      REDOP_BF16, sum.get(), team.comm(r), team.stream(r)));
        }
        return REDOP_OK;
    });
    team.wait();
    for (int r = 0; r < team.ranks(); r++) {
        EXPECT_OK(redop_comm_status(team.comm(r)));
        const char *last = team.arena(r, false) + (r ? calls : 2 * calls - 1) * bytes;
        EXPECT_EQ(Bytes(last, last + bytes), filled(count, 4 * calls)) << "rank " << r;
    }
}

// Whatever the fused buffer held before would reach a user's op, which may not be able to take it.
TEST_F(Nodes, AFusedGroupSendsNothingButItsCalls) {
    Team team("ab");
    const auto op = samples::create(mean);
    constexpr size_t count = 2051;
    const auto run = [&](size_t each, size_t calls) {
        for (int r = 0; r < team.ranks(); r++)
            sum_ones(team, r, op.get(), each, calls);
        team.wait();
    };
    run(2 * count, 2);
    size_t ones = 0;
    simulator::private_members()[0].fabric->on_send = [&](int from, int, simulator::Message &sent) {
        for (size_t i = 0; from == 0 && i + 1 < sent.size(); i += 2)
            ones += sent[i] == '\x80' && sent[i + 1] == '\x3f';
    };
    run(count, 4);
    EXPECT_EQ(ones, 4 * count);
}

// Another communicator's call is ahead of a fused pair's second call on rank 0, and its first on 1.
TEST_F(Nodes, AFusedCallWaitsForWhatIsAheadOfEachOfItsCalls) {
    const sandbox::Setting timeout("REDOP_TIMEOUT", "20");
    Team one("ab"), other("ab");
    const auto op = samples::create(mean);
    for (auto [ahead, fused] : {std::pair(&one, &other), std::pair(&other, &one)}) {
        for (int r = 0; r < one.ranks(); r++) {
            char *at = fused->arena(r, false);
            redop_group_start();
            sum_ones(*ahead, r, op.get(), 300000);
            for (int i = 0; i < 2; i++, at += 8000)
                redop_allreduce(at, at, 4000, REDOP_BF16, op.get(), fused->comm(r),
                                (i == r ? fused : ahead)->stream(r));
            EXPECT_OK(redop_group_end());
        }
        one.wait();
        other.wait();
        for (int r = 0; r < one.ranks(); r++) {
            ASSERT_OK(redop_comm_status(one.comm(r)));
            ASSERT_OK(redop_comm_status(other.comm(r)));
        }
    }
}

// A scatter ends with the vote, so a rank may finish and abort before its team has voted.
TEST_F(Nodes, ARankThatAbortsWhenItIsDoneFailsNoOther) {
    Team team("aabb");
    const auto op = samples::create(mean);
    size_t messages = 0;
    simulator::private_members()[0].fabric->on_send = [&](int from, int, simulator::Message &) {
        if (from == 1 && ++messages == 2) // Its data follows its first letter.
            hear_of_abort(team.comm(1));
    };
    constexpr size_t count = 60000;
    for (int r = 0; r < team.ranks(); r++)
        EXPECT_OK(redop_reduce_scatter(team.arena(r, false), team.arena(r, true), count, REDOP_BF16,
                                       op.get(), team.comm(r), team.stream(r)));
    team.wait();
    EXPECT_EQ(messages, 3U);
    for (int r = 0; r < team.ranks(); r++)
        EXPECT_OK(redop_comm_status(team.comm(r)));
}

// An aborted NCCL may deliver anything. The second size travels behind its letter.
TEST_F(Nodes, ASpoiltMessageFailsTheNodeThatGetsIt) {
    const auto op = samples::create(mean);
    for (size_t count : {200, 20000}) {
        Team team("aabb");
        simulator::private_members()[0].fabric->on_send = [&](int from, int,
                                                              simulator::Message &message) {
            const bool has_the_data = count < 1000 || message.size() > 20000;
            message[400] = static_cast<char>(message[400] ^ (from == 2 && has_the_data));
        };
        for (int r = 0; r < team.ranks(); r++)
            sum_ones(team, r, op.get(), count);
        team.wait();
        for (int r : {0, 1}) {
            EXPECT_TRUE(refused(redop_comm_status(team.comm(r)), REDOP_TRANSPORT, "another rank"));
            EXPECT_TRUE(is_poisoned(team, r, count)) << "rank " << r;
        }
    }
}

// Rank 2 fails once it has sent all its data, so only the vote can tell of that.
TEST_F(Nodes, ARankThatAbortsLateFailsALongCallOnAll) {
    Team team("aabbcc");
    const auto op = samples::create(mean);
    constexpr size_t count = 40000;
    size_t messages = 0;
    simulator::private_members()[0].fabric->on_send = [&](int from, int, simulator::Message &) {
        if (from == 2 && ++messages == 6) // It has had a letter and two messages for each peer.
            note_abort(team.comm(2));
    };
    for (int r = 0; r < team.ranks(); r++)
        sum_ones(team, r, op.get(), count);
    team.wait();
    for (int r = 0; r < team.ranks(); r++) {
        EXPECT_NE(redop_comm_status(team.comm(r)), REDOP_OK) << "rank " << r;
        EXPECT_TRUE(is_poisoned(team, r, count)) << "rank " << r;
    }
}

TEST_F(Nodes, RanksThatDisagreeAllLearnOnWhat) {
    const auto op = samples::create(mean);
    for (const char *counts : {"sssm", "ssmm", "ssll", "slll"}) {
        Team team("aabb");
        const auto count_of = [&](int r) {
            return counts[r] == 's' ? 100 : counts[r] == 'm' ? 101 : 300000;
        };
        for (int r = 0; r < team.ranks(); r++)
            sum_ones(team, r, op.get(), count_of(r));
        team.wait();
        for (int r = 0; r < team.ranks(); r++) {
            EXPECT_TRUE(refused(redop_comm_status(team.comm(r)), REDOP_MISMATCH, "their count;"))
                << counts << ", rank " << r;
            EXPECT_TRUE(is_poisoned(team, r, count_of(r))) << counts << ", rank " << r;
        }
    }
}

TEST_F(Nodes, ANodeThatNeverComesFailsTheOthersInTime) {
    const sandbox::Setting timeout("REDOP_TIMEOUT", "2");
    Team team("aabb");
    const auto op = samples::create(mean);
    for (int r : {0, 1})
        sum_ones(team, r, op.get(), 5000, 3);
    team.wait();
    for (int r : {0, 1}) {
        EXPECT_TRUE(refused(redop_comm_status(team.comm(r)), REDOP_TIMED_OUT, "has failed"));
        EXPECT_TRUE(is_poisoned(team, r, 15000));
    }
}

} // namespace
