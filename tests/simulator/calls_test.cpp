// Single calls of the peer kernels against the oracle, on the simulated GPU.
#include "simulator/team.h"
#include "support/sandbox.h"

namespace {

constexpr Collective collectives[] = {Collective::allreduce, Collective::reduce,
                                      Collective::reduce_scatter};

// Every collective on every peer path. The seed decides the root, and who is misaligned.
void run_every_path(Team &team, const oracle::Op &plain, size_t seed) {
    const int ranks = team.ranks();
    for (Path path : {Path::small, Path::medium, Path::large, Path::registered}) {
        for (Collective collective : collectives) {
            const oracle::Op op = samples::with_args(plain, ranks, ++seed);
            Trial trial = {op,
                           samples::sources(op, ranks, 509, seed),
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
};

class Calls : public testing::TestWithParam<Case> {};

TEST_P(Calls, MatchTheOracleOnEveryPath) {
    use_suite_settings();
    const auto &[ranks, op] = GetParam();
    const sandbox::Setting blocks("REDOP_MAX_CTAS", ranks > 8 ? "2" : "4");
    Team team(ranks);
    team.prepare(samples::create(samples::with_args(op, ranks, 0), 0).get());
    run_every_path(team, op, ranks);
}

INSTANTIATE_TEST_SUITE_P(
    , Calls,
    testing::Values(Case{2, {"avg", REDOP_BF16}}, Case{2, {"max", REDOP_I8}},
                    Case{3, {"avg", REDOP_BF16}}, Case{3, {"sum", REDOP_E4M3, true}},
                    Case{3, {"argmax", REDOP_F64}}, Case{6, {"avg", REDOP_F32}},
                    Case{12, {"premulsum", REDOP_F16}}, Case{16, {"avg", REDOP_F32}}),
    [](const testing::TestParamInfo<Case> &test) {
        return test.param.op.name + "_" + std::to_string(test.param.ranks);
    });

} // namespace
