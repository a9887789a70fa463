// Faults that only the GPU's paths have: plans that differ, refusals, and memory past its time.
#include <nccl.h>
#include <redop/interpose.h>
#include <redop/mpi.h>

#include <thread>

#include "collective/world.h"
#include "support/gpu.h"
#include "support/known_cases.h"
#include "support/sandbox.h"

using namespace std::chrono_literals;
using oracle::Bytes;
using samples::refused;

namespace {

constexpr int RANKS = 2;
constexpr size_t LARGE = 1 << 20;

class DeviceFaults : public testing::Test {
protected:
    const int me = world::rank();
    samples::Handle sum = samples::create({"sum", REDOP_F32});
    redop_comm_t comm = nullptr;
    char *buffer = nullptr;

    void SetUp() override {
        world::device();
        buffer = world::arena(true);
    }
    void TearDown() override { renew(std::nullopt); }

    void renew(std::optional<Route> route) {
        MPI_Barrier(MPI_COMM_WORLD);
        ASSERT_OK(redop_comm_destroy(std::exchange(comm, nullptr)));
        ASSERT_OK(route ? world::create_on_route(&comm, RANKS, *route) : REDOP_OK);
        fill(oracle::encode(REDOP_F32, me + 1));
    }
    void fill(const Bytes &element) const {
        world::copy(buffer, repeated(element, LARGE).data(), 4 * LARGE);
    }
    bool holds(const Bytes &element, size_t count = LARGE) const {
        Bytes got(4 * count);
        world::copy(got.data(), buffer, got.size());
        return got == repeated(element, count);
    }
    redop_status_t call(redop_t op, size_t count = LARGE) const {
        return redop_allreduce(buffer, buffer, count, samples::info_of(op).type, op, comm,
                               world::stream());
    }
    redop_status_t outcome(redop_status_t returned) const {
        world::wait();
        return returned != REDOP_OK ? returned : redop_comm_status(comm);
    }

    // A sum whose `finish` takes rank 1 this many steps for each element. Ranks may differ in the
    // arguments of a user's op, as only REDOP_CHECK compares them.
    samples::Handle lagging_sum(unsigned steps) const {
        redop_register_source("lagging", "typedef uint32_t args_t;\n"
                                         "T combine(T a, T b) { return a + b; }\n"
                                         "T finish(T sum, int n, const args_t *steps) {\n"
                                         "    uint32_t x = (uint32_t)sum;\n"
                                         "    for (uint32_t i = 0; i < *steps; i++)\n"
                                         "        x = (x ^ x >> 7) * 2654435761u;\n"
                                         "    return x == 1 ? 0 : sum;\n"
                                         "}\n");
        steps *= me;
        auto op = samples::create({"lagging", REDOP_F32}, {sizeof(redop_args_t), &steps, 4, 0, 0});
        EXPECT_OK(redop_comm_prepare(comm, op.get()));
        MPI_Barrier(MPI_COMM_WORLD);
        return op;
    }
};

TEST_F(DeviceFaults, RanksThatDifferInTheirBlockLimitAreToldSo) {
    for (size_t count : {size_t{9000}, LARGE}) {
        renew(Route::memory);
        ASSERT_OK(redop_comm_limit_blocks(comm, me ? 4 : 2));
        EXPECT_TRUE(refused(outcome(call(sum.get(), count)), REDOP_MISMATCH, "thread blocks"));
        EXPECT_TRUE(holds(Bytes(4, 0xff), count));
    }
}

TEST_F(DeviceFaults, AnOpOrTypeThatDiffersIsNamedOnTheNcclPaths) {
    const std::tuple<oracle::Op, size_t, const char *> differences[] = {
        {{"max", REDOP_F32}, 100, "their op;"},
        {{"sum", REDOP_BF16}, 100, "their type;"},
        {{"sum", REDOP_BF16}, LARGE, "their type;"}};
    for (const auto &[op, count, words] : differences) {
        renew(Route::messages);
        auto other = samples::create(op);
        EXPECT_TRUE(refused(outcome(call((me ? other : sum).get(), count)), REDOP_MISMATCH, words));
        EXPECT_TRUE(holds(Bytes(4, 0xff), count / 2));
    }
}

TEST_F(DeviceFaults, ABufferThatOneRankRefusesEndsTheCallOnAll) {
    for (Route route : world::routes()) {
        renew(route);
        ASSERT_OK(redop_group_start());
        EXPECT_OK(call(sum.get()));
        redop_allreduce(buffer + 4 * me, buffer, 8, REDOP_F32, sum.get(), comm, world::stream());
        EXPECT_EQ(redop_group_end(), me ? REDOP_INVALID : REDOP_OK);
        EXPECT_TRUE(refused(outcome(REDOP_OK), REDOP_TRANSPORT, "rank 1 refused a call"));
        EXPECT_TRUE(holds(me ? oracle::encode(REDOP_F32, 2) : Bytes(4, 0xff)));
    }
}

TEST_F(DeviceFaults, NoPeerWritesARegisteredBufferOnceItsCallHasFailed) {
    renew(Route::memory);
    ASSERT_OK(redop_comm_register(comm, buffer, 4 * LARGE));
    ASSERT_OK(call(lagging_sum(300000).get()));
    EXPECT_STREQ(redop_comm_last_path(comm), "peer-direct");
    std::this_thread::sleep_for(30ms);
    ASSERT_EQ(cudaStreamQuery(world::stream()), cudaErrorNotReady) << "rank 1 does not lag";
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT_OK(me ? REDOP_OK : redop_comm_abort(comm));
    EXPECT_TRUE(refused(outcome(REDOP_OK), REDOP_ABORTED, "rank 0 aborted"));
    EXPECT_TRUE(holds(Bytes(4, 0xff)));
    fill(Bytes(4, 7));
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT_TRUE(holds(Bytes(4, 7)));
}

// Rank 1's last step is to fetch rank 0's results, which may be after rank 0 has ended.
TEST_F(DeviceFaults, ARankMayDestroyWhileAPeerStillReadsItsScratch) {
    renew(Route::memory);
    ASSERT_OK(call(lagging_sum(30000).get()));
    ASSERT_OK(redop_comm_destroy(std::exchange(comm, nullptr)));
    const gpu::Buffer reused(Bytes(16 * LARGE, 0xee));
    EXPECT_TRUE(holds(oracle::encode(REDOP_F32, 3)));
}

TEST_F(DeviceFaults, AGroupMayMakeCommunicatorsThatShareResources) {
    ncclComm_t plain, parent, children[2];
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.splitShare = 1;
    ASSERT_OK(redop_nccl_comm_from_mpi(&plain, MPI_COMM_WORLD, world::device()));
    ASSERT_EQ(ncclCommSplit(plain, 0, me, &parent, &config), ncclSuccess);
    redop_comm_t made[2];
    for (ncclComm_t &child : children)
        ASSERT_EQ(ncclCommSplit(parent, 0, me, &child, nullptr), ncclSuccess);
    ASSERT_OK(redop_group_start());
    for (int i : {me, 1 - me})
        ASSERT_OK(redop_comm_create_nccl(&made[i], children[i]));
    ASSERT_OK(redop_group_end());
    fill(oracle::encode(REDOP_F32, me + 1));
    for (redop_comm_t one : made) {
        comm = one;
        EXPECT_OK(outcome(call(sum.get())));
        EXPECT_TRUE(holds(oracle::encode(REDOP_F32, 3)));
        renew(std::nullopt);
    }
    for (ncclComm_t one : {children[0], children[1], parent, plain})
        ncclCommDestroy(one);
}

size_t settled_memory() {
    std::this_thread::sleep_for(200ms);
    MPI_Barrier(MPI_COMM_WORLD);
    const size_t bytes = world::device_bytes_in_use();
    MPI_Barrier(MPI_COMM_WORLD);
    return bytes;
}

using DeviceLeaks = DeviceFaults;

// On the nccl path rank 0 never learns of the abort, and NCCL 2.32 would wait for rank 1 for ever.
TEST_F(DeviceLeaks, AFailedCommunicatorGivesItsMemoryBack) {
    const sandbox::Setting scratch("REDOP_SCRATCH", "128M"); // It is then plain whose a leak is.
    for (Route route : world::routes()) {
        size_t in_use[2]; // CUDA and NCCL allocate some things on first use, and keep them.
        for (size_t &bytes : in_use) {
            renew(route);
            EXPECT_OK(outcome(call(sum.get())));
            MPI_Barrier(MPI_COMM_WORLD);
            EXPECT_OK(me ? redop_comm_abort(comm) : REDOP_OK);
            renew(std::nullopt);
            bytes = settled_memory();
        }
        EXPECT_LE(in_use[1], in_use[0])
            << (route == Route::memory ? "through memory" : "by messages");
    }
}

} // namespace
