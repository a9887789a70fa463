// The multimem kernels against the oracle: through the stand-in, and on a switch where there is
// one.
#include <cuda.h>

#include <random>

#include "collective/world.h"
#include "support/gpu.h"
#include "support/sandbox.h"

namespace {

// Adding 1/2 to this is exact in the accumulator that the switch has for the type (f16 for fp8, f32
// for f16 and bf16), and adding 1 is not in any narrower one.
long double large_value(redop_type_t type) {
    return type == REDOP_F64            ? 0x1p48L
           : type == REDOP_F16          ? 0x1p15L
           : oracle::size_of(type) == 1 ? 0x1p8L
                                        : 0x1p20L;
}

// The switch's order is its own, so these sums are exact in any order, but only in an accumulator
// of the right width: small integers, and mostly a large value on one rank that another cancels.
std::vector<oracle::Bytes> cancelling_sources(redop_type_t type, int ranks, std::mt19937 &random) {
    std::vector<std::vector<long double>> values(ranks, std::vector<long double>(509));
    for (size_t i = 0; i < 509; i++) {
        for (auto &source : values)
            source[i] = static_cast<int>(random() % 3) - 1;
        if (size_t up = random() % ranks, down = random() % ranks; up != down) {
            values[up][i] = large_value(type);
            values[down][i] = -large_value(type);
        }
    }
    std::vector<oracle::Bytes> sources;
    for (const auto &source : values)
        sources.push_back(oracle::encode_all(type, source));
    return sources;
}

Trial exact_trial(const std::string &name, redop_type_t type, int ranks, size_t seed) {
    oracle::Op op = samples::with_args({name, type}, ranks, seed);
    Trial trial = {op,
                   samples::sources(op, ranks, 509, seed),
                   static_cast<Collective>(seed % 3),
                   Path::large,
                   seed % 2 == 0,
                   seed % 5 == 0,
                   static_cast<int>(seed % ranks)};
    trial.count = 150001 + seed;
    trial.misaligned_rank = seed % 4 == 1 ? 1 : -1;
    trial.by_switch = true;
    if (!oracle::is_float(type) || name == "min" || name == "max")
        return trial;
    std::mt19937 random(seed);
    trial.sources = cancelling_sources(type, ranks, random);
    for (oracle::Bytes &argument : trial.op.args)
        argument = oracle::encode(oracle::accumulator_of(type), name == "sumpostdiv" ? 3
                                                                : random() % 2       ? 0.5
                                                                                     : -0.5);
    return trial;
}

std::vector<redop_type_t> narrow_types(bool with_fp8) {
    std::vector<redop_type_t> narrow = {REDOP_F16, REDOP_BF16};
    if (with_fp8)
        narrow.insert(narrow.end(), {REDOP_E4M3, REDOP_E5M2});
    return narrow;
}

// A mean's terms are shrunk by a power of two, and the rest of the division follows the sum.
std::vector<Trial> means(int ranks, bool with_fp8) {
    std::vector<redop_type_t> types = narrow_types(with_fp8);
    types.insert(types.end(), {REDOP_F32, REDOP_F64});
    std::vector<Trial> trials;
    for (redop_type_t type : types)
        trials.push_back(exact_trial("avg", type, ranks, trials.size() + ranks));
    const long double top = 15 * 4096; // near the largest f16, with exact multiples
    trials.push_back(exact_trial("avg", REDOP_F16, ranks, 0));
    trials.back().sources.assign(ranks, oracle::encode_all(REDOP_F16, {top, -top, 1}));
    return trials;
}

std::vector<Trial> every_other_op(int ranks, bool with_fp8) {
    std::vector<Trial> trials;
    auto add = [&](const std::vector<std::string> &names, const std::vector<redop_type_t> &types) {
        for (const std::string &name : names)
            for (redop_type_t type : types)
                trials.push_back(exact_trial(name, type, ranks, trials.size() + ranks));
    };
    add({"sum", "premulsum", "sumpostdiv", "min", "max", "minmax", "band", "bor", "bxor"},
        {REDOP_I32, REDOP_U32, REDOP_I64, REDOP_U64});
    add({"sum", "premulsum", "sumpostdiv"}, {REDOP_F32, REDOP_F64});
    add({"sum", "premulsum", "sumpostdiv", "min", "max"}, narrow_types(with_fp8));

    // These fall back to the peer path, and so are exact on any values.
    for (const oracle::Op &op :
         {oracle::Op{"avg", REDOP_I32}, {"max", REDOP_F32}, {"sum", REDOP_BF16, true}})
        trials.push_back(
            {op, samples::sources(op, ranks, 509, 1), Collective::allreduce, Path::large});
    return trials;
}

void run(const char *mode, int ranks, const std::vector<Trial> &trials) {
    sandbox::Setting multimem("REDOP_MULTIMEM", mode),
        scratch("REDOP_SCRATCH", mode == std::string("1") ? "128M" : "4M");
    redop_comm_t comm;
    ASSERT_OK(world::create_on_route(&comm, ranks, Route::memory));
    for (size_t i = 0; i < trials.size(); i++)
        world::compile_in_turn(comm, trials[i], i);
    for (const Trial &trial : trials)
        world::run_on(comm, trial);
    if (comm)
        MPI_Barrier(world::first(ranks));
    EXPECT_OK(redop_comm_destroy(comm));
}

bool has_multicast() {
    int supported = 0;
    cudaDeviceGetAttribute(&supported,
                           static_cast<cudaDeviceAttr>(CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED), 0);
    return supported != 0;
}

TEST(Multimem, MatchesTheOracleThroughTheStandIn) {
    for (int ranks : {8, 3})
        run("stand-in", ranks, every_other_op(ranks, true));
}

TEST(Multimem, MeansAtEveryRankCount) {
    for (int ranks = 8; ranks >= 2; ranks--)
        run("stand-in", ranks, means(ranks, true));
}

TEST(Multimem, WithoutASwitchItFallsBackAndSaysWhy) {
    oracle::Op op = {"avg", REDOP_BF16};
    testing::internal::CaptureStderr();
    run("1", 4, {{op, samples::sources(op, 4, 509, 1), Collective::allreduce, Path::large}});
    std::string said = testing::internal::GetCapturedStderr();
    EXPECT_EQ(said.find("not using multimem: ") != std::string::npos, world::rank() == 0) << said;
}

TEST(MultimemOnASwitch, MatchesTheOracle) {
    int gpus = 0;
    gpu::check(cudaGetDeviceCount(&gpus));
    if (gpus < 2 || !has_multicast())
        GTEST_SKIP() << "it needs two or more GPUs on an NVSwitch";
    world::device();
    const int most = std::min(gpus, 8);
    const bool with_fp8 = gpu::sm() >= 100;
    run("1", most, every_other_op(most, with_fp8));
    for (int ranks = most; ranks >= 2; ranks--)
        run("1", ranks, means(ranks, with_fp8));
}

} // namespace
