// Under mpirun: rank 1 alone lacks something that the first reduction needs. A process reads its
// settings once, so each test needs a job of its own.
#include <mpi.h>
#include <redop/nccl.h>

#include "support/gpu.h"
#include "support/samples.h"
#include "support/sandbox.h"

namespace {

class OneRank : public testing::Test {
protected:
    void make_comm() {
        int ranks;
        ncclUniqueId id;
        MPI_Comm_size(MPI_COMM_WORLD, &ranks);
        ASSERT_EQ(rank == 0 ? ncclGetUniqueId(&id) : ncclSuccess, ncclSuccess);
        MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
        ASSERT_EQ(ncclCommInitRank(&comm, ranks, id, rank), ncclSuccess);
    }
    void TearDown() override { EXPECT_EQ(ncclCommDestroy(comm), ncclSuccess); }

    void expect_all_to_fail(const std::string &on_rank_1, const std::string &on_the_others) {
        std::filesystem::current_path(folder.path());
        setenv("REDOP_MAP", "sum:f32=./op.c", 1);
        make_comm();
        EXPECT_NE(ncclAllReduce(buffer.data(), buffer.data(), 64, ncclFloat, ncclSum, comm, stream),
                  ncclSuccess);
        std::string said = ncclGetLastError(nullptr);
        EXPECT_NE(said.find(rank == 1 ? on_rank_1 : on_the_others), std::string::npos) << said;
        EXPECT_EQ(buffer.read(0, 256), oracle::Bytes(256, rank));

        ASSERT_EQ(ncclBroadcast(buffer.data(), buffer.data(), 256, ncclUint8, 1, comm, stream),
                  ncclSuccess);
        stream.wait();
        EXPECT_EQ(buffer.read(0, 256), oracle::Bytes(256, 1));
    }

    static int own_rank() {
        int rank;
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        gpu::check(cudaSetDevice(gpu::of_rank(rank)));
        return rank;
    }

    const std::string adds = "REDOP_FN T combine(T a, T b) { return a + b; }\n";
    const int rank = own_rank();
    ncclComm_t comm = nullptr;
    sandbox::Folder folder;
    gpu::Stream stream;
    gpu::Buffer buffer{oracle::Bytes(256, rank)};
};

TEST_F(OneRank, CannotReadAnOpFile) {
    if (rank != 1)
        folder.write("op.c", adds);
    expect_all_to_fail("cannot read the op file", "rank 1: ");
}

TEST_F(OneRank, CannotCompileAnOpFile) {
    folder.write("op.c", rank == 1 ? "#error stale copy\n" + adds : adds);
    expect_all_to_fail("stale copy", "differs between rank 0 and rank 1");
}

TEST_F(OneRank, HasNoCompiler) {
    folder.write("op.c", adds);
    if (rank == 1) {
        setenv("REDOP_NVRTC", "/nonexistent/libnvrtc.so", 1);
        setenv("REDOP_CC", "/nonexistent/cc", 1);
        setenv("REDOP_CACHE_DIR", folder.path().c_str(), 1);
    }
    expect_all_to_fail("/nonexistent/", "rank 1: ");

    buffer.write(oracle::encode(REDOP_F64, rank + 1)); // NCCL's own ops go on without redop.
    ASSERT_EQ(ncclAllReduce(buffer.data(), buffer.data(), 1, ncclDouble, ncclSum, comm, stream),
              ncclSuccess);
    stream.wait();
    EXPECT_EQ(buffer.read(0, 8), oracle::encode(REDOP_F64, 3));
}

} // namespace
