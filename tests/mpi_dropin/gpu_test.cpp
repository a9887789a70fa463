// Device buffers under MPI, through libredop-mpi.so and through redop's own calls.
#include <dlfcn.h>
#include <nccl.h>

#include <algorithm>

#include "mpi_dropin/harness.h"
#include "support/gpu.h"
#include "support/sandbox.h"

using namespace harness;

namespace {

const Memory device = {[](size_t bytes) {
                           void *data;
                           gpu::check(cudaMalloc(&data, bytes));
                           return data;
                       },
                       [](void *data) { cudaFree(data); }, gpu::copy};

int rank() { return rank_in(MPI_COMM_WORLD); }

Case placed(Case test, const Memory &send, const Memory &recv) {
    test.send = &send;
    test.recv = &recv;
    return test;
}

Case on_device(const Case &test) { return placed(test, device, device); }

std::string carrier(MPI_Comm comm) { return last_path(comm).substr(0, last_path(comm).find('-')); }

TEST(DropinGpu, ReducesOnTheGpu) {
    for (bool in_place : {false, true}) {
        for (size_t count : {0, 1, 1001, 200003}) {
            for (Call call : collectives) {
                if (count > 1001 && (call == IREDUCE || call == SCATTER_BLOCK))
                    continue;
                check(MPI_COMM_WORLD, {call},
                      on_device({{"sum", REDOP_F32}, count, in_place, MPI_SUM}));
                if (count > 1 && call < IALLREDUCE) { // a small reduce does not wait to agree
                    EXPECT_EQ(carrier(MPI_COMM_WORLD),
                              call == REDUCE && count == 1001 ? "shm" : "peer")
                        << "call " << call;
                }
            }
        }
        check(MPI_COMM_WORLD, collectives, on_device({{"premulsum", REDOP_BF16}, 1001, in_place}));
    }
    check(MPI_COMM_WORLD, collectives, on_device({{"argmin", REDOP_F64}, 333, true, MPI_MINLOC}));
    check(MPI_COMM_NULL, {LOCAL}, on_device({{"argmin", REDOP_I16}, 333, false, MPI_MINLOC}));
    check(MPI_COMM_WORLD, collectives, on_device({{"argmax", REDOP_F64}, 9001, false, MPI_MAXLOC}));
    check_struct_op(MPI_COMM_WORLD, device);
    EXPECT_EQ(carrier(MPI_COMM_WORLD), "peer");
}

TEST(DropinGpu, RanksMayMixHostAndDeviceBuffers) {
    const Memory &odd = rank() % 2 ? device : host, &first = rank() == 0 ? host : device;
    for (size_t count : {5, 20001}) {
        const Case avg = {{"avg", REDOP_BF16}, count},
                   in_place = {{"sum", REDOP_F32}, count, true, MPI_SUM};
        for (const Case &test : {placed(avg, odd, odd), placed(avg, device, host),
                                 placed(avg, first, odd), placed(in_place, first, first)}) {
            check(MPI_COMM_WORLD, collectives, test);
            EXPECT_EQ(carrier(MPI_COMM_WORLD), "shm");
        }
    }
}

TEST(DropinGpu, FoldsLocally) {
    const Case sum = {{"sum", REDOP_F32}, 1001, false, MPI_SUM};
    for (const Case &test :
         {on_device(sum), placed(sum, host, device), placed(sum, device, host)}) {
        check(MPI_COMM_NULL, {LOCAL}, test);
        check(MPI_COMM_SELF, collectives, test);
    }
}

TEST(DropinGpu, ReadsArgumentsFromTheDevice) {
    Buffer scalar(device, oracle::bytes_of<float>({0}));
    redop_args_t args = {sizeof args, scalar.data(), sizeof(float), 0, REDOP_DATA_ON_DEVICE};
    MPI_Op op;
    ASSERT_OK(redop_mpi_op_create(&op, "premulsum", &args));
    oracle::Op scaled = {"premulsum", REDOP_BF16};
    for (int r = 0; r < size_of(MPI_COMM_WORLD); r++)
        scaled.args.push_back(oracle::encode(REDOP_F32, r + 0.5L));
    gpu::copy(scalar.data(), scaled.args[rank()].data(), sizeof(float));
    check(MPI_COMM_WORLD, collectives, on_device({scaled, 77, false, op}));
    check(MPI_COMM_WORLD, collectives, {scaled, 77, false, op});
    scaled.args = {scaled.args[rank()]};
    check(MPI_COMM_NULL, {LOCAL}, {scaled, 77, false, op});
    MPI_Op_free(&op);
}

TEST(DropinGpu, NoDevicePointerReachesMpi) {
    check_foreign_op(MPI_COMM_WORLD, device);
    check_foreign_op(MPI_COMM_WORLD, rank() % 2 ? device : host);
}

TEST(DropinGpu, GoesOverNcclBetweenNodes) {
    sandbox::Setting node("REDOP_NODE_ID", std::to_string(rank()));
    Comm comm;
    for (Call call : {ALLREDUCE, REDUCE, SCATTER}) {
        check(comm, {call}, on_device({{"sum", REDOP_F32}, 30001, true, MPI_SUM}));
        EXPECT_EQ(carrier(comm), "nccl");
    }
    const Memory &odd = rank() % 2 ? device : host;
    check(comm, {ALLREDUCE}, placed({{"sum", REDOP_F32}, 30001}, odd, odd));
    EXPECT_EQ(carrier(comm), "mpi");
}

TEST(DropinGpu, NodesFoldTheirOwnRanksFirst) {
    sandbox::Setting node("REDOP_NODE_ID", std::to_string(rank() / 2));
    Comm comm;
    for (Call call : {ALLREDUCE, REDUCE, SCATTER}) {
        for (size_t count : {9001, 300001}) {
            check(comm, {call}, on_device({{"sum", REDOP_F32}, count, true, MPI_SUM}));
            EXPECT_EQ(last_path(comm).substr(0, 11), "nodes-fused");
        }
    }
}

// REDOP_PATH=peer cannot be met between nodes, so the GPU communicator fails to start.
TEST(DropinGpu, GoesThroughTheHostIfTheGpuPathCannotStart) {
    sandbox::Setting node("REDOP_NODE_ID", std::to_string(rank())), path("REDOP_PATH", "peer");
    Comm pair(rank() / 2, 0);
    check(pair, collectives, on_device({{"avg", REDOP_BF16}, 1001}));
    EXPECT_EQ(carrier(pair), "mpi");
}

TEST(MpiGpu, OwnCallsTakeDeviceBuffersAndAStream) {
    ncclComm_t nccl;
    redop_comm_t over_mpi, over_nccl;
    EXPECT_TRUE(
        samples::refused(redop_nccl_comm_from_mpi(&nccl, MPI_COMM_WORLD, rank() == 1 ? -1 : 0),
                         REDOP_INVALID, "rank 1"));
    ASSERT_OK(redop_nccl_comm_from_mpi(&nccl, MPI_COMM_WORLD, 0));
    ASSERT_OK(redop_comm_create_nccl(&over_nccl, nccl));
    ASSERT_OK(redop_comm_create_mpi(&over_mpi, MPI_COMM_WORLD));
    const oracle::Op sum = {"sum", REDOP_F32};
    constexpr size_t count = 50001;
    std::vector<Bytes> sources = samples::sources(sum, size_of(MPI_COMM_WORLD), count, 1);
    samples::Handle op = samples::create(sum);
    gpu::Stream stream;
    for (redop_comm_t comm : {over_mpi, over_nccl}) {
        gpu::Buffer input(sources[rank()]), buffer(input.size());
        gpu::check(
            cudaMemcpyAsync(buffer.data(), input.data(), input.size(), cudaMemcpyDefault, stream));
        ASSERT_OK(redop_allreduce(buffer.data(), buffer.data(), count, REDOP_F32, op.get(), comm,
                                  stream));
        if (comm == over_nccl)
            stream.wait();
        EXPECT_TRUE(oracle::matches(sum, sources, buffer.read()));
        EXPECT_EQ(std::string(redop_comm_last_path(comm)).substr(0, 4), "peer");
        EXPECT_OK(redop_comm_destroy(comm));
    }
    ncclCommDestroy(nccl);
}

double median_seconds(const std::function<void()> &call) {
    std::vector<double> seconds(11);
    for (double &taken : seconds) {
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        call();
        taken = MPI_Wtime() - start;
        MPI_Allreduce(MPI_IN_PLACE, &taken, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    }
    std::sort(seconds.begin(), seconds.end());
    return seconds[seconds.size() / 2];
}

// Prints the figure of docs/mpi.md. The rival gets pinned memory.
TEST(Speed, BeatsCopyingToTheHost) {
    Dl_info mpi;
    ASSERT_TRUE(dladdr(dlsym(RTLD_DEFAULT, "PMPI_Comm_rank"), &mpi));
    auto stock = reinterpret_cast<decltype(&MPI_Allreduce)>(
        dlsym(dlopen(mpi.dli_fname, RTLD_LAZY), "PMPI_Allreduce"));
    constexpr int bytes = 16 << 20, count = bytes / sizeof(float);
    gpu::Buffer send(Bytes(bytes, 0)), recv(bytes);
    void *pinned;
    gpu::check(cudaMallocHost(&pinned, bytes));
    double ours = median_seconds([&] {
        MPI_Allreduce(send.data(), recv.data(), count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    });
    double staged = median_seconds([&] {
        gpu::copy(pinned, send.data(), bytes);
        stock(MPI_IN_PLACE, pinned, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
        gpu::copy(recv.data(), pinned, bytes);
    });
    cudaFreeHost(pinned);
    if (rank() == 0)
        printf("16 MiB: %.0f us on the GPU, %.0f us through the host\n", ours * 1e6, staged * 1e6);
    EXPECT_LT(ours, staged);
}

} // namespace
