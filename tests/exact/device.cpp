// The suite on GPU buffers over NCCL, and what only a GPU has.
#include <gtest/gtest.h>
#include <nccl.h>
#include <redop/interpose.h>

#include "exact/place.h"
#include "support/gpu.h"
#include "support/samples.h"

namespace {

int rank() {
    int own;
    MPI_Comm_rank(MPI_COMM_WORLD, &own);
    return own;
}

int device() {
    static const int own = gpu::of_rank(rank());
    gpu::check(cudaSetDevice(own));
    return own;
}

} // namespace

namespace place {

const bool on_gpu = true;

redop_stream_t stream() {
    static auto *own = (device(), cudaSetDeviceFlags(cudaDeviceScheduleYield), new gpu::Stream);
    return *own;
}

std::shared_ptr<char> allocate(size_t bytes) {
    stream();
    auto buffer = std::make_shared<gpu::Buffer>(bytes);
    return {buffer, buffer->data()};
}

void copy(void *to, const void *from, size_t bytes) {
    gpu::check(cudaStreamSynchronize(stream()));
    if (bytes)
        gpu::copy(to, from, bytes);
}

std::shared_ptr<redop_comm> connect(MPI_Comm members) {
    ncclComm_t nccl = nullptr;
    redop_comm_t comm = nullptr;
    if (redop_nccl_comm_from_mpi(&nccl, members, device()) == REDOP_OK)
        redop_comm_create_nccl(&comm, nccl);
    return {comm, [nccl](redop_comm_t made) {
                redop_comm_destroy(made);
                ncclCommDestroy(nccl);
            }};
}

} // namespace place

namespace {

using place::Array;
using place::stream;
using samples::refused;

// Its process has made no exact sum before, so the kernels load during the capture.
TEST(DeviceRanks, AGraphReplaysWithNewDataAndCallsDoNotWait) {
    auto comm = place::connect(MPI_COMM_WORLD);
    ASSERT_TRUE(comm) << redop_last_error();
    Array<double> x({0, 0, 0}), result({-1});
    auto total = [&] {
        return redop_sum_all(x.data(), 3, REDOP_F64, result.data(), comm.get(), stream());
    };
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    gpu::check(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeGlobal));
    ASSERT_OK(total());
    gpu::check(cudaStreamEndCapture(stream(), &graph));
    gpu::check(cudaGraphInstantiate(&executable, graph, 0));
    EXPECT_EQ(result.read()[0], -1);
    for (double small : {1.0, 0x1p-1000, -3.0}) {
        const double values[] = {rank() ? 1e300 : -1e300, small, 0};
        place::copy(x.data(), values, sizeof values);
        gpu::check(cudaGraphLaunch(executable, stream()));
        EXPECT_EQ(result.read()[0], 2 * small);
    }
    cudaGraphExecDestroy(executable);
    cudaGraphDestroy(graph);

    // Rank 1 makes its calls only after rank 0's have returned. NCCL's own calls may block.
    gpu::check(cudaMemsetAsync(result.data(), 0, sizeof(double), stream()));
    const bool takes_turns = redop_comm_is_fused(comm.get());
    for (int turn = 0; turn < 2; turn++) {
        for (int call = 0; call < 3 && turn == (takes_turns ? rank() : 0); call++)
            ASSERT_OK(total());
        MPI_Barrier(MPI_COMM_WORLD);
    }
    EXPECT_EQ(result.read()[0], -6);
    EXPECT_OK(redop_comm_status(comm.get()));
}

TEST(DeviceRanks, AnMpiCommunicatorTakesEitherKindOfMemory) {
    redop_comm_t comm;
    ASSERT_OK(redop_comm_create_mpi(&comm, MPI_COMM_WORLD));
    const std::vector<float> values = {rank() ? 1e30F : -1e30F, 0.25F};
    Array<float> x(values);
    Array<double> on_gpu({0});
    double on_host = 0;
    ASSERT_OK(
        redop_sum_all(rank() ? x.data() : values.data(), 2, REDOP_F32, &on_host, comm, stream()));
    ASSERT_OK(redop_sum_all(x.data(), 2, REDOP_F32, on_gpu.data(), comm, stream()));
    EXPECT_EQ(on_host, 0.5);
    EXPECT_EQ(on_gpu.read()[0], 0.5);
    EXPECT_OK(redop_comm_destroy(comm));
}

TEST(DeviceLocal, AccumulatorsMoveBetweenTheGpuAndTheHost) {
    ASSERT_OK(redop_exact_prepare(device()));
    Array<double> x({0x1p500, 3, -0x1p500});
    Array<redop_exact_t> there({redop_exact_t{}});
    ASSERT_OK(redop_exact_add(there.data(), x.data(), 2, REDOP_F64, stream()));
    redop_exact_t here = there.read()[0];
    ASSERT_OK(redop_exact_add(&here, x.data() + 1, 2, REDOP_F64, stream()));
    double result = 0;
    ASSERT_OK(redop_exact_round(&result, &here, 1, 1, nullptr));
    EXPECT_EQ(result, 6);
}

TEST(DeviceLocal, MemoryThatWouldFaultIsRefused) {
    Array<float> x({1, 2, 3, 4});
    Array<redop_exact_t> sum({redop_exact_t{}});
    EXPECT_TRUE(refused(
        redop_exact_add(sum.data(), reinterpret_cast<char *>(x.data()) + 2, 2, REDOP_F32, stream()),
        REDOP_INVALID, "not aligned to 4"));
    EXPECT_TRUE(refused(redop_exact_prepare(-1), REDOP_INVALID, "no CUDA device"));
    int reads_host_memory = 0;
    cudaDeviceGetAttribute(&reads_host_memory, cudaDevAttrPageableMemoryAccessUsesHostPageTables,
                           device());
    if (reads_host_memory)
        return;
    double on_host = 1;
    EXPECT_TRUE(refused(redop_exact_add(sum.data(), &on_host, 1, REDOP_F64, stream()),
                        REDOP_INVALID, "cudaMalloc"));
    EXPECT_TRUE(refused(redop_exact_round(&on_host, sum.data(), 1, 1, stream()), REDOP_INVALID,
                        "cudaMalloc"));
    // The data starts after the accumulator, or so long an array might overlap it.
    Array<redop_exact_t> both(std::vector<redop_exact_t>(2));
    EXPECT_TRUE(
        refused(redop_exact_add(both.data(), both.data() + 1, size_t{1} << 40, REDOP_F32, stream()),
                REDOP_INVALID, "x needs"));
}

TEST(DeviceLocal, ACountAbove32BitsIsWhole) {
    const size_t count = (size_t{1} << 32) + 5;
    void *x;
    stream();
    if (cudaMalloc(&x, 2 * count) != cudaSuccess)
        GTEST_SKIP() << "it needs 8 GiB on the GPU";
    Array<double> result({0});
    gpu::check(cudaMemsetAsync(x, 0x3f, 2 * count, stream())); // 0x3f3f is 191 / 256 in bf16.
    ASSERT_OK(redop_sum_all(x, count, REDOP_BF16, result.data(), nullptr, stream()));
    EXPECT_EQ(result.read()[0], static_cast<double>(count) * 191 / 256);
    cudaFree(x);
}

} // namespace
