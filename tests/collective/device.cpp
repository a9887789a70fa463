// The suite on GPU buffers over NCCL, and what only that transport has.
#include <nccl.h>
#include <redop/interpose.h>
#include <redop/mpi.h>

#include <chrono>
#include <map>
#include <set>
#include <thread>

#include "collective/world.h"
#include "support/gpu.h"
#include "support/known_cases.h"
#include "support/sandbox.h"

using oracle::Bytes;
using samples::refused;

namespace world {

const bool on_gpu = true;
static std::map<int, ncclComm_t> nccl_comms; // by size: all ranks must destroy them in one order

// NCCL uses no peer memory between GPUs that it takes for different machines', so those ranks share
// one.
int device() {
    const int own = layout() == Layout::apart ? 0 : gpu::of_rank(rank());
    gpu::check(cudaSetDevice(own));
    cudaSetDeviceFlags(
        cudaDeviceScheduleYield); // a waiting rank leaves its core to one that compiles
    return own;
}

redop_status_t create(redop_comm_t *comm, MPI_Comm members) {
    int size;
    MPI_Comm_size(members, &size);
    ncclComm_t &nccl = nccl_comms[size];
    redop_status_t status = nccl ? REDOP_OK : redop_nccl_comm_from_mpi(&nccl, members, device());
    return status != REDOP_OK ? status : redop_comm_create_nccl(comm, nccl);
}

char *arena(bool registered) {
    static auto *memory = (device(), new gpu::Buffer(2 * ARENA_BYTES));
    return memory->data() + (registered ? ARENA_BYTES : 0);
}

void copy(void *to, const void *from, size_t bytes) { gpu::copy(to, from, bytes); }

void start_copy(void *to, const void *from, size_t bytes, redop_stream_t stream) {
    gpu::check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
}

std::shared_ptr<char> allocate(size_t bytes) {
    auto buffer = std::make_shared<gpu::Buffer>(bytes);
    return {buffer, buffer->data()};
}

size_t device_bytes_in_use() {
    size_t available = 0, total = 0;
    gpu::check(cudaMemGetInfo(&available, &total));
    return total - available;
}

redop_stream_t stream(int which) {
    static auto *streams = (device(), new gpu::Stream[STREAMS]);
    return streams[which];
}

void wait() {
    for (int which = 0; which < STREAMS; which++)
        gpu::check(cudaStreamSynchronize(stream(which)));
}

void replay_twice(const std::function<void()> &calls) {
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    gpu::check(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeGlobal));
    calls();
    gpu::check(cudaStreamEndCapture(stream(), &graph));
    gpu::check(cudaGraphInstantiate(&executable, graph, 0));
    for (int i = 0; i < 2; i++)
        gpu::check(cudaGraphLaunch(executable, stream()));
    wait();
    cudaGraphExecDestroy(executable);
    cudaGraphDestroy(graph);
}

void shut_down() {
    for (auto &[size, nccl] : nccl_comms)
        ncclCommDestroy(nccl);
}

} // namespace world

namespace {

constexpr int RANKS = 2;
constexpr size_t SMALL = 64, LARGE = 1 << 20;

void fill(char *buffer, size_t count, float value) {
    world::copy(buffer, std::vector<float>(count, value).data(), 4 * count);
}

bool all_equal(const char *buffer, size_t count, float value) {
    std::vector<float> got(count);
    world::copy(got.data(), buffer, 4 * count);
    return got == std::vector<float>(count, value);
}

template <class Body>
void on_each_route(Body body) {
    for (Route route : {Route::memory, Route::messages})
        if (is_possible(world::layout(), RANKS, route))
            if (redop_comm_t comm = world::comm_for(RANKS, route))
                body(comm, samples::create({"sum", REDOP_F32}).get());
}

TEST(DeviceCollectives, AGraphReplaysWithNewDataWhenARankIsLate) {
    on_each_route([](redop_comm_t comm, redop_t sum) {
        for (auto [count, registered] : {std::pair{SMALL, false}, {LARGE, false}, {LARGE, true}}) {
            char *send = world::arena(registered), *recv = send + 4 * LARGE;
            cudaGraph_t graph;
            cudaGraphExec_t executable;
            gpu::check(cudaStreamBeginCapture(world::stream(), cudaStreamCaptureModeGlobal));
            ASSERT_OK(redop_allreduce(send, recv, count, REDOP_F32, sum, comm, world::stream()));
            gpu::check(cudaStreamEndCapture(world::stream(), &graph));
            gpu::check(cudaGraphInstantiate(&executable, graph, 0));
            for (float scale : {1.0F, 10.0F, 100.0F}) {
                std::this_thread::sleep_for(
                    std::chrono::milliseconds(scale == 10 ? 30 * world::rank() : 0));
                fill(send, count, scale * static_cast<float>(world::rank() + 1));
                gpu::check(cudaGraphLaunch(executable, world::stream()));
                world::wait();
                EXPECT_TRUE(all_equal(recv, count, 3 * scale)) << redop_comm_last_path(comm);
            }
            cudaGraphExecDestroy(executable);
            cudaGraphDestroy(graph);
        }
    });
}

TEST(DeviceCollectives, AGroupOfGradientsIsOneKernel) {
    constexpr size_t calls = 100;
    on_each_route([](redop_comm_t comm, redop_t sum) {
        for (size_t count : {1 << 10, 64 << 10}) {
            char *buffer = world::arena(false);
            cudaGraph_t graph;
            cudaGraphExec_t executable;
            fill(buffer, calls * count, static_cast<float>(world::rank() + 1));
            gpu::check(cudaStreamBeginCapture(world::stream(), cudaStreamCaptureModeGlobal));
            ASSERT_OK(redop_group_start());
            for (char *at = buffer; at < buffer + 4 * calls * count; at += 4 * count)
                EXPECT_OK(redop_allreduce(at, at, count, REDOP_F32, sum, comm, world::stream()));
            ASSERT_OK(redop_group_end());
            gpu::check(cudaStreamEndCapture(world::stream(), &graph));
            size_t nodes = 0;
            gpu::check(cudaGraphGetNodes(graph, nullptr, &nodes));
            EXPECT_TRUE(!redop_comm_is_fused(comm) || nodes == 3)
                << nodes; // Two keep it in the stream's order.
            gpu::check(cudaGraphInstantiate(&executable, graph, 0));
            gpu::check(cudaGraphLaunch(executable, world::stream()));
            world::wait();
            EXPECT_TRUE(all_equal(buffer, calls * count, 3));
            cudaGraphExecDestroy(executable);
            cudaGraphDestroy(graph);
        }
    });
}

// Rank 1 makes its calls only after rank 0's have returned, and each call needs the last one's
// result from another stream.
TEST(DeviceCollectives, CallsAreAsynchronousAndOrderedAcrossStreams) {
    on_each_route([](redop_comm_t comm, redop_t sum) {
        gpu::Stream streams[3];
        char *buffer = world::arena(false);
        fill(buffer, LARGE, 1);
        ASSERT_OK(redop_comm_prepare(comm, sum));
        for (int turn = 0; turn < RANKS; turn++) {
            for (int k = 0; turn == world::rank() && k < 6; k++)
                ASSERT_OK(redop_allreduce(buffer, buffer, k == 4 ? SMALL : LARGE, REDOP_F32, sum,
                                          comm, streams[k % 3]));
            MPI_Barrier(world::first(RANKS));
        }
        streams[2].wait();
        EXPECT_TRUE(all_equal(buffer, SMALL, 64));
        EXPECT_TRUE(all_equal(buffer + 4 * SMALL, LARGE - SMALL, 32));
    });
}

TEST(DeviceCollectives, OneGroupMakesTwoCommunicatorsInEitherOrder) {
    MPI_Comm members = world::first(RANKS);
    if (members == MPI_COMM_NULL)
        return;
    auto sum = samples::create({"sum", REDOP_F32});
    ncclComm_t nccl[2];
    for (ncclComm_t &one : nccl)
        ASSERT_OK(redop_nccl_comm_from_mpi(&one, members, world::device()));
    for (const char *path : {"auto", "nccl"}) {
        sandbox::Setting setting("REDOP_PATH", path);
        redop_comm_t comms[2];
        ASSERT_OK(redop_group_start());
        for (int i : {world::rank(), 1 - world::rank()})
            ASSERT_OK(redop_comm_create_nccl(&comms[i], nccl[i]));
        ASSERT_OK(redop_group_end());
        char *buffer = world::arena(false);
        fill(buffer, SMALL, 1);
        for (redop_comm_t comm : comms)
            ASSERT_OK(redop_allreduce(buffer, buffer, SMALL, REDOP_F32, sum.get(), comm,
                                      world::stream()));
        world::wait();
        EXPECT_TRUE(all_equal(buffer, SMALL, 4));
        for (redop_comm_t comm : comms)
            EXPECT_OK(redop_comm_destroy(comm));
    }
    for (ncclComm_t one : nccl)
        ncclCommDestroy(one);
}

TEST(DeviceCollectives, AllStageIfOneRankIsNotRegistered) {
    if (redop_comm_t comm = world::comm_for(RANKS, Route::memory)) {
        char *buffer = world::arena(world::rank() == 0);
        fill(buffer, LARGE, 2);
        ASSERT_OK(redop_allreduce(buffer, buffer, LARGE, REDOP_F32,
                                  samples::create({"sum", REDOP_F32}).get(), comm,
                                  world::stream()));
        world::wait();
        EXPECT_STREQ(redop_comm_last_path(comm),
                     lacks_peer_access() ? "pcie-staged" : "peer-staged");
        EXPECT_TRUE(all_equal(buffer, LARGE, 4));
    }
}

TEST(DeviceCollectives, NcclsOwnMemoryCanBeRegistered) {
    if (world::layout() != Layout::one_node)
        GTEST_SKIP() << "NCCL's windows need all ranks on one node, with peer access";
    if (redop_comm_t comm = world::comm_for(RANKS, Route::memory)) {
        auto sum = samples::create({"sum", REDOP_F32});
        void *memory;
        ASSERT_EQ(ncclMemAlloc(&memory, 4 * LARGE), ncclSuccess);
        ASSERT_OK(redop_comm_register(comm, memory, 4 * LARGE));
        for (const char *path : {"peer-direct", "peer-staged"}) {
            fill(static_cast<char *>(memory), LARGE, 2);
            ASSERT_OK(redop_allreduce(memory, memory, LARGE, REDOP_F32, sum.get(), comm,
                                      world::stream()));
            world::wait();
            EXPECT_STREQ(redop_comm_last_path(comm), path);
            EXPECT_TRUE(all_equal(static_cast<char *>(memory), LARGE, 4));
            EXPECT_EQ(redop_comm_deregister(comm, memory),
                      path == std::string("peer-direct") ? REDOP_OK : REDOP_INVALID);
        }
        EXPECT_TRUE(refused(redop_comm_register(comm, world::rank() ? nullptr : memory, 64),
                            REDOP_INVALID, "rank 1: cannot register"));
        ncclMemFree(memory);
    }
}

// In a graph NCCL registers such memory for its sends, and must not be given it beside our scratch.
TEST(DeviceCollectives, NcclsOwnMemoryCanBeCaptured) {
    on_each_route([](redop_comm_t comm, redop_t sum) {
        void *memory;
        ASSERT_EQ(ncclMemAlloc(&memory, 4 * LARGE), ncclSuccess);
        for (size_t count : {size_t{50000}, LARGE - 1}) {
            fill(static_cast<char *>(memory), count, 2);
            world::replay_twice([&] {
                EXPECT_OK(
                    redop_allreduce(memory, memory, count, REDOP_F32, sum, comm, world::stream()));
            });
            EXPECT_TRUE(all_equal(static_cast<char *>(memory), count, 8))
                << redop_comm_last_path(comm);
        }
        ncclMemFree(memory);
    });
}

// For compute-sanitizer, which sees only accesses that leave an allocation.
TEST(Memcheck, EveryPathKeepsToExactAllocations) {
    const int ranks = 3;
    auto avg = samples::create({"avg", REDOP_BF16});
    const Bytes one = oracle::encode(REDOP_BF16, 1);
    std::set<std::string> paths;
    for (Route route : {Route::memory, Route::messages}) {
        redop_comm_t comm = world::comm_for(ranks, route);
        for (size_t count : {61, 18001, 400003, 400008}) {
            for (auto collective :
                 {Collective::allreduce, Collective::reduce, Collective::reduce_scatter}) {
                gpu::Buffer send(repeated(
                    one, collective == Collective::reduce_scatter ? ranks * count : count));
                gpu::Buffer recv(Bytes(2 * count, 0));
                const bool registers = route == Route::memory && count % 8 == 0;
                for (const gpu::Buffer *buffer : {&send, &recv})
                    ASSERT_OK(registers ? redop_comm_register(comm, buffer->data(), buffer->size())
                                        : REDOP_OK);
                ASSERT_OK(call_collective(collective, send.data(), recv.data(), count, REDOP_BF16,
                                          avg.get(), 1, comm, world::stream()));
                world::wait();
                paths.insert(redop_comm_last_path(comm));
                EXPECT_TRUE((collective == Collective::reduce && world::rank() != 1) ||
                            recv.read(0, 2 * count) == repeated(one, count));
                for (const gpu::Buffer *buffer : {&send, &recv})
                    ASSERT_OK(registers ? redop_comm_deregister(comm, buffer->data()) : REDOP_OK);
                MPI_Barrier(MPI_COMM_WORLD);
            }
        }
    }
    EXPECT_EQ(paths, (std::set<std::string>{"nccl-one-shot", "nccl-two-shot", "peer-direct",
                                            "peer-one-shot", "peer-staged", "peer-two-shot"}));
}

size_t memory_in_use() {
    world::wait();
    MPI_Barrier(MPI_COMM_WORLD);
    size_t bytes = world::device_bytes_in_use();
    MPI_Barrier(MPI_COMM_WORLD);
    return bytes;
}

TEST(Leaks, NothingIsAllocatedAfterTheFirstCall) {
    auto sum = samples::create({"sum", REDOP_F32});
    char *buffer = world::arena(false);
    for (Route route : {Route::memory, Route::messages}) {
        if (!is_possible(world::layout(), RANKS, route))
            continue;
        redop_comm_t comm = world::comm_for(RANKS, route);
        ASSERT_OK(comm ? redop_comm_prepare(comm, sum.get()) : REDOP_OK);
        ASSERT_OK(
            comm ? redop_allreduce(buffer, buffer, 1, REDOP_F32, sum.get(), comm, world::stream())
                 : REDOP_OK);
        size_t before = memory_in_use();
        for (size_t count = 1; comm && count <= ARENA_BYTES / 4; count *= 16)
            ASSERT_OK(redop_allreduce(buffer, buffer, count, REDOP_F32, sum.get(), comm,
                                      world::stream()));
        EXPECT_LE(memory_in_use(), before);
    }
}

// It must be the process's first use of CUDA, since that is when MPS reads a client's allowance.
TEST(OutOfMemory, OneRankThatCannotAllocateFailsAll) {
    if (world::rank() == 1)
        setenv("CUDA_MPS_PINNED_DEVICE_MEM_LIMIT", "0=3G", 1);
    world::comm_for(RANKS, Route::memory);
    std::vector<void *> hoard;
    size_t hoarded = 0;
    const size_t unlimited = size_t{3} << 30;
    for (size_t bytes = 1 << 28; world::rank() == 1 && bytes >= 1 << 22; bytes /= 2)
        for (void *more; hoarded < unlimited && cudaMalloc(&more, bytes) == cudaSuccess;
             hoarded += bytes)
            hoard.push_back(more);
    cudaGetLastError();
    MPI_Bcast(&hoarded, 1, MPI_UNSIGNED_LONG, 1, MPI_COMM_WORLD);
    if (hoarded >= unlimited)
        GTEST_SKIP() << "only MPS can limit one of the processes on a GPU";

    sandbox::Setting scratch("REDOP_SCRATCH", "128M");
    redop_comm_t comm;
    EXPECT_NE(world::create_on_route(&comm, RANKS, Route::memory), REDOP_OK);
    EXPECT_TRUE(refused(REDOP_CUDA, REDOP_CUDA, "rank 1: "));
    EXPECT_TRUE(refused(REDOP_CUDA, REDOP_CUDA, "out of memory"));
    for (void *memory : hoard)
        cudaFree(memory);
    ASSERT_OK(world::create_on_route(&comm, RANKS, Route::memory));
    EXPECT_OK(redop_comm_destroy(comm));
}

TEST(DeviceCollectives, AZeroDivisorOnTheDeviceFailsLoudly) {
    for (Route route : {Route::memory, Route::messages}) {
        redop_comm_t comm = nullptr;
        ASSERT_OK(is_possible(world::layout(), RANKS, route)
                      ? world::create_on_route(&comm, RANKS, route)
                      : REDOP_OK);
        if (!comm)
            continue;
        char *divisor = world::arena(false), *buffer = divisor + 256;
        fill(divisor, 64 + SMALL, -0.0F);
        redop_args_t args = {sizeof args, divisor, 4, 0, REDOP_DATA_ON_DEVICE};
        auto op = samples::create({"sumpostdiv", REDOP_F32}, args);
        Bytes got(4 * SMALL);
        EXPECT_TRUE(refused(
            redop_allreduce(got.data(), buffer, SMALL, REDOP_F32, op.get(), comm, world::stream()),
            REDOP_INVALID, "cudaMalloc"));
        ASSERT_OK(
            redop_allreduce(buffer, buffer, SMALL, REDOP_F32, op.get(), comm, world::stream()));
        world::wait();
        EXPECT_TRUE(refused(redop_comm_status(comm), REDOP_INVALID, "divisor"));
        world::copy(got.data(), buffer, got.size());
        EXPECT_EQ(got, Bytes(4 * SMALL, 0xff));
        MPI_Barrier(world::first(RANKS));
        EXPECT_OK(redop_comm_destroy(comm));
    }
}

} // namespace
