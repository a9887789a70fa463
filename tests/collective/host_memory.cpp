// What only the PCIe paths have: the CPU's fold, its threads, and pinned memory that may be
// lacking.
#include <sched.h>

#include <thread>

#include "collective/world.h"
#include "support/gpu.h"
#include "support/known_cases.h"
#include "support/sandbox.h"

using namespace std::chrono_literals;

namespace {

constexpr int RANKS = 3;

std::vector<pid_t> fold_threads() {
    std::vector<pid_t> found;
    for (const auto &task : std::filesystem::directory_iterator("/proc/self/task"))
        if (sandbox::read(task.path() / "comm") == "redop fold\n")
            found.push_back(std::stoi(task.path().filename()));
    return found;
}

// A thread's status counts the times that it has been switched out.
std::string switches_of(pid_t thread) {
    const std::string status =
        sandbox::read("/proc/self/task/" + std::to_string(thread) + "/status");
    return status.substr(status.find("State:"), 8) + status.substr(status.find("voluntary_ctxt"));
}

class HostMemory : public testing::Test {
protected:
    redop_comm_t comm = nullptr;

    void TearDown() override { EXPECT_OK(redop_comm_destroy(comm)); }

    // Makes a communicator, and gives the path of a large sum on it.
    std::string path_taken() {
        constexpr size_t count = 1 << 20;
        EXPECT_OK(redop_comm_destroy(std::exchange(comm, nullptr)));
        MPI_Barrier(MPI_COMM_WORLD);
        EXPECT_OK(world::create_on_route(&comm, RANKS, Route::memory));
        if (!comm)
            return "";
        char *buffer = world::arena(false);
        oracle::Bytes values = repeated(oracle::encode(REDOP_F32, world::rank() + 1), count);
        world::copy(buffer, values.data(), values.size());
        EXPECT_OK(redop_allreduce(buffer, buffer, count, REDOP_F32,
                                  samples::create({"sum", REDOP_F32}).get(), comm,
                                  world::stream()));
        world::wait();
        world::copy(values.data(), buffer, values.size());
        EXPECT_TRUE(values == repeated(oracle::encode(REDOP_F32, 6), count));
        return redop_comm_last_path(comm);
    }
};

TEST_F(HostMemory, TheCpusThreadsKeepTheAffinityAndSleepWhenIdle) {
    cpu_set_t all, one = {}, theirs;
    ASSERT_EQ(sched_getaffinity(0, sizeof all, &all), 0);
    EXPECT_EQ(path_taken(), "pcie-cpu");
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    {
        const sandbox::Setting measured("REDOP_CPU_FOLD", "auto");
        EXPECT_EQ(path_taken(), "pcie-staged") << "the program needs its only core";
        EXPECT_TRUE(fold_threads().empty());
    }
    EXPECT_EQ(path_taken(), "pcie-cpu");
    ASSERT_EQ(sched_setaffinity(0, sizeof all, &all), 0);
    const std::vector<pid_t> threads = fold_threads();
    ASSERT_EQ(threads.size(), 1U);
    ASSERT_EQ(sched_getaffinity(threads[0], sizeof theirs, &theirs), 0);
    EXPECT_TRUE(CPU_EQUAL(&theirs, &one));
    std::this_thread::sleep_for(300ms);
    const std::string before = switches_of(threads[0]);
    std::this_thread::sleep_for(300ms);
    EXPECT_EQ(switches_of(threads[0]), before);
    EXPECT_EQ(before.rfind("State:\tS", 0), 0U) << before;
}

TEST_F(HostMemory, TheCpuCanBeSwitchedOffOrLeftToSetUp) {
    const sandbox::Setting off("REDOP_CPU_FOLD", "off");
    EXPECT_EQ(path_taken(), "pcie-staged");
    EXPECT_TRUE(fold_threads().empty());
    const sandbox::Setting measured("REDOP_CPU_FOLD", "auto");
    const std::string path = path_taken();
    EXPECT_TRUE(path == "pcie-staged" || (path == "pcie-cpu" && !fold_threads().empty())) << path;
}

TEST_F(HostMemory, AllFallBackIfOneRankCannotHaveIt) {
    for (auto [name, value] :
         {std::pair{"REDOP_PINNED_MEMORY", "64K"}, {"NCCL_SHM_DISABLE", "1"}}) {
        const sandbox::Setting setting(name, world::rank() == 1 ? value : "");
        EXPECT_EQ(path_taken(), "nccl-two-shot") << name;
        EXPECT_EQ(sandbox::read("/proc/self/maps").find("redop-pinned"), std::string::npos);
    }
}

TEST(Collectives, TheCpuAndTheGpuFoldAlike) {
    if (!lacks_peer_access())
        GTEST_SKIP() << "the no_peer layout runs this";
    size_t seed = 0;
    for (auto [ranks, cpu_folds] : {std::pair{3, "1"}, {4, "1"}, {4, "0"}, {8, "1"}, {8, "0"}}) {
        const sandbox::Setting setting("REDOP_CPU_FOLD", cpu_folds);
        redop_comm_t comm;
        ASSERT_OK(world::create_on_route(&comm, ranks, Route::memory));
        for (redop_type_t type : {REDOP_BF16, REDOP_F16, REDOP_F32}) {
            for (int i = 0; i < 3; i++) {
                const oracle::Op op = {++seed % 2 ? "sum" : "avg", type};
                world::run_on(comm, {op, samples::sources(op, ranks, 509, seed),
                                     static_cast<Collective>(i), Path::large, seed % 4 < 2, false,
                                     static_cast<int>(seed % ranks), seed % 5 ? -1 : 1});
            }
        }
        EXPECT_OK(redop_comm_destroy(comm));
    }
}

// The threads are asleep by then, and nothing on the host says that a graph has started.
TEST_F(HostMemory, TheCpuServesAGraph) {
    ASSERT_EQ(path_taken(), "pcie-cpu");
    constexpr size_t count = 1 << 20;
    char *buffer = world::arena(false);
    world::replay_twice([&] {
        EXPECT_OK(redop_allreduce(buffer, buffer, count, REDOP_F32,
                                  samples::create({"sum", REDOP_F32}).get(), comm,
                                  world::stream()));
        std::this_thread::sleep_for(300ms);
    });
    oracle::Bytes got(4 * count);
    world::copy(got.data(), buffer, got.size());
    EXPECT_TRUE(got == repeated(oracle::encode(REDOP_F32, 6 * RANKS * RANKS), count));
    EXPECT_STREQ(redop_comm_last_path(comm), "pcie-cpu");
}

// Rank 0's destroy would otherwise stop its threads before the other ranks have started.
TEST_F(HostMemory, DestroyWaitsForAReplayThatRecordsNoEvent) {
    const sandbox::Setting no_events("NCCL_GRAPH_MIXING_SUPPORT", "0"),
        timeout("REDOP_TIMEOUT", "30");
    ASSERT_EQ(path_taken(), "pcie-cpu");
    constexpr size_t count = 1 << 20;
    char *buffer = world::arena(false);
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    gpu::check(cudaStreamBeginCapture(world::stream(), cudaStreamCaptureModeGlobal));
    EXPECT_OK(redop_allreduce(buffer, buffer, count, REDOP_F32,
                              samples::create({"sum", REDOP_F32}).get(), comm, world::stream()));
    gpu::check(cudaStreamEndCapture(world::stream(), &graph));
    gpu::check(cudaGraphInstantiate(&executable, graph, 0));
    std::this_thread::sleep_for(300ms * world::rank());
    gpu::check(cudaGraphLaunch(executable, world::stream()));
    EXPECT_OK(redop_comm_destroy(std::exchange(comm, nullptr)));
    world::wait();
    oracle::Bytes got(4 * count);
    world::copy(got.data(), buffer, got.size());
    EXPECT_TRUE(got == repeated(oracle::encode(REDOP_F32, 6 * RANKS), count));
    cudaGraphExecDestroy(executable);
    cudaGraphDestroy(graph);
}

} // namespace
