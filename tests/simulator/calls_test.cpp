// Single calls of the peer kernels against the oracle, on the simulated GPU.
#include <array>

#include "simulator/team.h"
#include "support/sandbox.h"

extern "C" {
#include "simulator/inside.h"
}

namespace {

// Every collective on every fused path. The seed decides the root, and who is misaligned.
void run_every_path(Team &team, const oracle::Op &plain, size_t seed) {
    const int ranks = team.ranks();
    for (Path path : {Path::small, Path::medium, Path::large, Path::registered}) {
        if (path == Path::registered && lacks_peer_access())
            continue;
        for (Collective collective : all_collectives) {
            const oracle::Op op = samples::with_args(plain, ranks, ++seed);
            Trial trial = {op,
                           samples::sources(op, ranks, period_for(op), seed),
                           collective,
                           path,
                           seed % 2 == 0,
                           seed % 4 == 0,
                           static_cast<int>(seed % ranks)};
            const size_t shares = collective == Collective::reduce_scatter ? ranks : 1;
            const size_t large = (size_t{1} << 20) / oracle::in_size(op) / shares;
            if (path == Path::small && ranks > 8)
                trial.count = 100 / oracle::in_size(op) + 1;
            if (path == Path::large || path == Path::registered)
                trial.count = path == Path::large ? large + seed % 16 : large / 16 * 16;
            if (path != Path::registered && seed % 5 < 2)
                trial.misaligned_rank = static_cast<int>(seed / 5 % ranks);
            ASSERT_NO_FATAL_FAILURE(team.run(trial));
        }
    }
}

struct Case {
    int ranks;
    oracle::Op op;
    bool through_host_too = false; // The kernels are the same, so a few cases stand for all.
};

class Calls : public testing::TestWithParam<Case> {};

TEST_P(Calls, MatchTheOracleOnEveryPath) {
    use_suite_settings();
    const auto &[ranks, op, through_host_too] = GetParam();
    const sandbox::Setting blocks("REDOP_MAX_CTAS", ranks > 8 ? "2" : "4");
    const sandbox::Setting group("REDOP_WIRE_GROUP", std::to_string(std::max(op.wire_group, 1)));
    Team team(ranks);
    team.prepare(samples::create(samples::with_args(op, ranks, 0), 0).get());
    run_every_path(team, op, ranks);
    if (!through_host_too)
        return;
    const sandbox::Setting no_peer("NCCL_P2P_DISABLE", "1");
    Team through_host(ranks);
    run_every_path(through_host, op, ranks + 1);
}

INSTANTIATE_TEST_SUITE_P(
    , Calls,
    testing::Values(Case{2, {"avg", REDOP_BF16}, true}, Case{2, {"max", REDOP_I8}},
                    Case{3, {"avg", REDOP_BF16}, true}, Case{3, {"sum", REDOP_E4M3, true}, true},
                    Case{3, {"argmax", REDOP_F64}}, Case{6, {"avg", REDOP_F32}},
                    Case{12, {"premulsum", REDOP_F16}}, Case{16, {"avg", REDOP_F32}},
                    Case{3, {"premulsum", REDOP_BF16, false, {}, 1}, true},
                    Case{5, {"avg", REDOP_F32, false, {}, 4}}),
    [](const testing::TestParamInfo<Case> &test) {
        return test.param.op.name + "_" + std::to_string(test.param.ranks) +
               (test.param.op.wire_group ? "_int8" : "");
    });

TEST(Special, TheGeneralKernelsMatchTheOracle) {
    use_suite_settings();
    Team team(5);
    run_every_path(team, {"premulsum", REDOP_F16}, 1);
}

// Sums of integers have the same bits in the switch's order.
TEST(Special, TheMultimemKernelMatchesTheOracle) {
    use_suite_settings();
    const sandbox::Setting multimem("REDOP_MULTIMEM", "stand-in");
    Team team(3);
    for (Collective collective : all_collectives) {
        const oracle::Op op = samples::with_args({"premulsum", REDOP_I32}, 3, 1);
        Trial trial = {op, samples::sources(op, 3, 509, 1), collective, Path::large};
        trial.count = 150001;
        trial.by_switch = true;
        team.prepare(samples::create(op, 0).get());
        team.run(trial);
    }
}

// `avg` has its own kernels, and `max` takes the general ones.
TEST(Special, UnevenScattersMatchTheOracle) {
    use_suite_settings();
    constexpr int ranks = 3;
    Team team(ranks);
    const std::tuple<std::array<size_t, ranks>, bool, const char *> cases[] = {
        {{5, 0, 300}, false, "peer-one-shot"},
        {{70001, 3, 150000}, false, "peer-staged"},
        {{0, 160000, 64}, true, "peer-direct"}};
    for (const oracle::Op &op : {oracle::Op{"avg", REDOP_BF16}, {"max", REDOP_F16}}) {
        const auto handle = samples::create(op);
        for (const auto &[counts, registered, path] : cases) {
            const auto sources = samples::sources(op, ranks, counts[0] + counts[1] + counts[2], 1);
            const oracle::Bytes whole = oracle::fold(op, sources);
            for (int r = 0; r < ranks; r++) {
                char *input = team.arena(r, registered);
                std::memcpy(input, sources[r].data(), sources[r].size());
                take_uneven_scatters(team.comm(r), true);
                EXPECT_OK(redop_reduce_scatterv(input, input + ARENA_BYTES / 2, counts.data(),
                                                op.type, handle.get(), team.comm(r),
                                                team.stream(r)));
                take_uneven_scatters(team.comm(r), false);
            }
            team.wait();
            oracle::Bytes got;
            for (int r = 0; r < ranks; r++) {
                const char *output = team.arena(r, registered) + ARENA_BYTES / 2;
                got.insert(got.end(), output, output + 2 * counts[r]);
                EXPECT_STREQ(redop_comm_last_path(team.comm(r)), path);
            }
            EXPECT_TRUE(got == whole) << op << ", " << path;
        }
    }
}

// The simulator refuses an access past an allocation, and these inputs end where theirs do.
TEST(Special, ShardsAtEveryOffsetAreReadToTheirEndAndNoFurther) {
    use_suite_settings();
    const sandbox::Setting no_ll("REDOP_ONE_SHOT_BYTES", "0");
    constexpr int ranks = 2;
    Team team(ranks);
    const oracle::Op op = {"max", REDOP_I8};
    const auto handle = samples::create(op);
    team.prepare(handle.get());
    for (size_t count = 1; count < 9000; count += count < 50 ? 1 : 497) {
        const auto sources = samples::sources(op, ranks, ranks * count, count);
        const oracle::Bytes whole = oracle::fold(op, sources);
        char *inputs[ranks];
        team.in_a_group([&](int r) {
            inputs[r] = simulator::allocate(ranks * count);
            std::memcpy(inputs[r], sources[r].data(), ranks * count);
            return redop_reduce_scatter(inputs[r], inputs[r] + r * count, count, op.type,
                                        handle.get(), team.comm(r), team.stream(r));
        });
        team.wait();
        for (int r = 0; r < ranks; r++) {
            EXPECT_EQ(std::memcmp(inputs[r] + r * count, &whole[r * count], count), 0) << count;
            simulator::release(inputs[r]);
        }
        EXPECT_STREQ(redop_comm_last_path(team.comm(0)), "peer-staged");
    }
}

} // namespace
