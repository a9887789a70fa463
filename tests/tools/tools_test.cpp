// redop-bench and redop-info, as a user runs them.
#include <gtest/gtest.h>

#include <regex>

#include "support/sandbox.h"

namespace {

using Words = std::vector<std::string>;

const std::string bench_path = sandbox::build_dir / "bin/redop-bench",
                  info_path = sandbox::build_dir / "bin/redop-info";

testing::AssertionResult ended(const sandbox::Outcome &outcome, int status, const Words &patterns) {
    bool good = outcome.status == status;
    for (const std::string &pattern : patterns)
        good &= std::regex_search(outcome.output, std::regex(pattern));
    return good ? testing::AssertionSuccess()
                : testing::AssertionFailure() << "status " << outcome.status << ":\n"
                                              << outcome.output;
}

class Bench : public testing::Test {
protected:
    void SetUp() override {
        if (!std::filesystem::exists(bench_path))
            GTEST_SKIP() << "redop-bench needs MPI";
    }

    static sandbox::Outcome run(int ranks, const Words &arguments, const Words &settings = {}) {
        Words command = {MPIRUN, "-n", std::to_string(ranks), "--oversubscribe", "--bind-to",
                         "none", "env"};
        for (const Words &more :
             {settings, Words{bench_path, "-n", "2", "-w", "1", "--batches", "1"}, arguments})
            command.insert(command.end(), more.begin(), more.end());
        return sandbox::run(command);
    }

    static void check_the_examples(const Words &where) {
        for (const auto &file :
             std::filesystem::directory_iterator(sandbox::source_dir / "docs/examples/ops")) {
            Words arguments = {"-o", file.path(), "-b", "1K", "-e", "4M", "-f", "4096"};
            arguments.insert(arguments.end(), where.begin(), where.end());
            EXPECT_TRUE(ended(run(2, arguments), 0,
                              {file.path().stem().string() + ".*one-shot", "Wrong values: 0 OK"}));
        }
    }
};

TEST_F(Bench, PrintsATableJsonAndStats) {
    sandbox::Folder folder;
    std::string json = folder.path() / "out.json";
    EXPECT_TRUE(ended(
        run(3, {"--cpu", "-b", "8", "-e", "512K", "-f", "256", "-J", json}, {"REDOP_STATS=1"}), 0,
        {"3 ranks on CPU",
         "size +count +type +redop +root +time +algbw +busbw +#wrong +time +algbw +busbw +#wrong "
         "+MPI +ratio +path",
         "\n +524288 +262144 +bf16 +avg +-1 .* shm-two-shot 1\\.\\d\\de-03 \\d\\.\\d\\de-\\d\\d",
         "redop: handled=24 forwarded=0 shm-one-shot=16 shm-two-shot=8\n"}));
    EXPECT_TRUE(ended(
        {0, sandbox::read(json)}, 0,
        {R"(\{"size": 2048, "count": 1024, "type": "bf16", "redop": "avg".*"ratio": [0-9.]+, "path": "shm-one-shot")",
         R"("wrong": 0\}\n$)"}));
}

TEST_F(Bench, RunsEveryOpAndTypeAndCollective) {
    EXPECT_TRUE(ended(run(2, {"--cpu", "-o", "all", "-d", "all", "-b", "96", "-e", "96"}), 0,
                      {"c128 +prod", "e5m2 +attention_merge"}));
    EXPECT_TRUE(ended(run(3, {"--cpu", "--collective", "reduce", "-r", "2", "-o", "mulsum,max",
                              "-d", "float,int8", "-e", "1M"}),
                      0, {"i8 +max +2 "}));
    EXPECT_TRUE(ended(run(3, {"--cpu", "--collective", "reduce_scatter", "--output-f32", "-b", "0",
                              "-e", "1M", "-i", "1M"}),
                      0, {" 174762 +bf16"}));
    EXPECT_TRUE(ended(run(1, {"--cpu", "--fold", "5", "-e", "1M"}), 0, {"avg +5 "}));
}

TEST_F(Bench, GroupsCallsAndMakesSparseData) {
    const Words group = {"--cpu", "-m", "7", "-b", "1000", "-e", "1000", "-n", "1", "-w", "0"};
    for (const char *collective : {"all_reduce", "reduce_scatter"}) {
        Words arguments = group;
        arguments.insert(arguments.end(), {"--collective", collective, "--batches", "1"});
        EXPECT_TRUE(ended(run(3, arguments, {"REDOP_STATS=1"}), 0, {"groups of 7", "handled=28 "}));
    }
    // The first value is zero, so that even MPI's sum times an inexact third has no error.
    EXPECT_TRUE(ended(run(3, {"--cpu", "--sparse", "-e", "2"}), 0, {R"(shot \S+ 0\.00e\+00)"}));
    EXPECT_TRUE(ended(run(3, {"--cpu", "-e", "2"}), 0, {R"(shot \S+ [1-9])"}));
}

TEST_F(Bench, ChecksTheInt8Wire) {
    // The shares and the grouped calls start and end inside blocks, and span several periods.
    const Words wire = {"--cpu", "--wire", "int8", "-b", "1000002", "-e", "1000002"};
    Words scatter = wire, reduce = wire;
    scatter.insert(scatter.end(), {"--collective", "reduce_scatter", "-m", "2", "-o", "all"});
    reduce.insert(reduce.end(), {"--collective", "reduce", "-r", "1", "-d", "f16,f32"});
    EXPECT_TRUE(ended(run(3, scatter, {"REDOP_WIRE_GROUP=2"}), 0,
                      {"group size of 2", "premulsum", R"(avg .* [3-5]\.\d\de-03 \S+ +N/A +N/A)"}));
    EXPECT_TRUE(ended(run(3, reduce), 0, {R"(f32 +avg .* [6-8]\.\d\de-03)"}));
    EXPECT_TRUE(ended(run(1, {"--cpu", "--wire", "int8", "--fold", "5", "-e", "1000"}), 0, {"OK"}));
}

TEST_F(Bench, CountsTheBytesSent) {
    const Words each = {bench_path, "--cpu", "--wire", "exact,int8", "-e",        "1M",
                        "-n",       "1",     "-w",     "0",          "--batches", "1"};
    Words on_two_nodes = {MPIRUN, "--oversubscribe", "--bind-to", "none"};
    for (const Words &more : {{"-n", "2", "env", "REDOP_NODE_ID=a"},
                              each,
                              {":", "-n", "2", "env", "REDOP_NODE_ID=b"},
                              each})
        on_two_nodes.insert(on_two_nodes.end(), more.begin(), more.end());
    // Half of the input goes to the neighbour, and a quarter of the values to the other node. The
    // results come back the same way.
    const size_t count = 1 << 19;
    const auto columns = [](size_t inside, size_t leaving) {
        return " " + std::to_string(inside + leaving) + " +" + std::to_string(leaving) + "\n";
    };
    EXPECT_TRUE(ended(sandbox::run(on_two_nodes), 0,
                      {columns(count / 2 * (2 + 2), count / 4 * (4 + 2)), "group size of 2",
                       columns(count + count / 2 / 32 * 34, count / 2 / 32 * 34)}));
    EXPECT_TRUE(ended(run(4, {"--cpu", "-b", "8", "-e", "512K", "-f", "65536"}), 0,
                      {columns(24, 0), columns(768 << 10, 0)}));
}

TEST_F(Bench, RunsTheTutorialsOps) { check_the_examples({"--cpu"}); }

TEST_F(Bench, TheLogSaysWhichPathAndWhy) {
    EXPECT_TRUE(ended(run(2, {"--cpu", "-b", "8", "-e", "512K", "-f", "65536"}, {"REDOP_LOG=1"}), 0,
                      {"2 ranks share memory", "8 bytes .* shm-one-shot: it fits",
                       "524288 bytes .* shm-two-shot: it is too large"}));
}

TEST_F(Bench, AProfilerSeesOurCallsByName) {
    auto profiler = sandbox::build_dir / "tests/lib/libprofiler.so";
    if (!std::filesystem::exists(profiler))
        GTEST_SKIP() << "the build found no NVTX header";
    EXPECT_TRUE(ended(
        run(1, {"--cpu", "-e", "1K"}, {"NVTX_INJECTION64_PATH=" + profiler.string()}), 0,
        {"range redop_comm_create_mpi\n", "range redop_allreduce\n", "range redop_fold_host\n"}));
}

TEST_F(Bench, AWrongValueFailsTheRun) {
    std::string spoiler =
        "LD_PRELOAD=" + (sandbox::build_dir / "tests/lib/libspoil_results.so").string();
    // On the int8 wire the last value lies in a partial block, and then in a whole one.
    const Words arguments = {"--cpu", "-d", "f32",  "-b",     "1000",      "-e",
                             "1M",    "-f", "1024", "--wire", "exact,int8"};
    EXPECT_TRUE(
        ended(run(2, arguments, {spoiler, "ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0"}),
              1, {"Wrong values: 16 FAILED"}));
}

TEST_F(Bench, BadOptionsAreExplained) {
    const std::pair<Words, std::string> cases[] = {
        {{"-b", "1Q"}, "--minbytes is \"1Q\""},
        {{"-b", "2M", "-e", "1M"}, "above --maxbytes"},
        {{"-o", "mean"}, "unknown op \"mean\""},
        {{"-o", "band"}, "does not take bf16"},
        {{"-d", "fp4"}, "unknown type"},
        {{"-o", "no/such.c"}, "no/such.c"},
        {{"-r", "1"}, "--root"},
        {{"--wire", "fp8"}, "use exact or int8"},
        {{"--wire", "int8", "-o", "max"}, "\"max\" has no int8 wire"},
        {{"--frobnicate"}, "is not an option"}};
    for (auto [arguments, words] : cases) {
        arguments.insert(arguments.begin(), {bench_path, "--cpu"});
        EXPECT_TRUE(ended(sandbox::run(arguments), 2, {words}));
    }
}

using GpuBench = Bench;

TEST_F(GpuBench, ComparesWithNcclOnEveryPath) {
    const Words sizes = {"-b", "1K", "-e", "4M", "-f", "4096"};
    EXPECT_TRUE(ended(run(4, sizes), 0, {"NCCL +ratio", "peer-one-shot", "peer-staged"}));
    EXPECT_TRUE(
        ended(run(2, {"-e", "4M", "-R", "2", "-G", "2", "--versus", "sum"}), 0, {"peer-direct"}));
    EXPECT_TRUE(ended(run(3, {"-e", "4K", "-m", "9", "--sparse"}), 0, {"groups of 9", "peer-"}));
    EXPECT_TRUE(ended(run(2, sizes, {"REDOP_PATH=nccl"}), 0, {"nccl-one-shot", "nccl-two-shot"}));
    EXPECT_TRUE(ended(run(4, {"--wire", "int8", "-e", "4M"}), 0, {" 3342336 +0\n"}));
}

TEST_F(GpuBench, ALibraryThatOneRankLacksStopsAll) {
    sandbox::Folder empty;
    EXPECT_TRUE(ended(run(1, {":", "-n", "1", "env", "REDOP_NVRTC=/no/such.so",
                              "REDOP_CACHE_DIR=" + empty.path().string(), bench_path}),
                      2, {"rank 1: .*NVRTC"}));
}

TEST_F(GpuBench, RunsTheTutorialsOps) { check_the_examples({}); }

TEST(Info, ListsOpsTypesSettingsAndTheMachine) {
    EXPECT_TRUE(
        ended(sandbox::run(
                  {"REDOP_TYPO=1", "REDOP_NCCL=/no/such.so", "REDOP_NVRTC=/no/such.so", info_path}),
              0,
              {"Types: i8 u8", "premulsum .*\n +i8 ", "REDOP_MAX_CTAS=0", "REDOP_TYPO=1 .*ignored",
               "GPU", "NVRTC: +none: .*REDOP_NVRTC", "NCCL: +none: .*REDOP_NCCL"}));
    EXPECT_TRUE(
        ended(sandbox::run({"REDOP_PATH=ring", info_path}), 1, {"auto\\|peer\\|pcie\\|nccl"}));
}

} // namespace
