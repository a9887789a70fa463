// Non-blocking communicators, children, failures and the ways in which a communicator ends.
#include <dlfcn.h>

#include <thread>
#include <utility>

#include "nccl_dropin/clique.h"
#include "support/sandbox.h"

namespace {

using namespace std::chrono_literals;

void abort_all(Clique &c) {
    EXPECT_NCCL(c.grouped([&](int r) { ncclCommAbort(std::exchange(c.comms[r], nullptr)); }));
}

TEST(AnyPath, ANonBlockingCommunicatorMixesCallsAndFinalizes) {
    Clique c(3, false);
    EXPECT_EQ(c.path(), "none");
    c.expect_good_sum();
    auto sources = c.load(bf16_sum, 1000, 2);
    EXPECT_EQ(c.grouped([&](int r) {
        ncclBcast(c.in[r].data() + 4096, 1, ncclUint8, 0, c.comms[r], c.streams[r]);
        c.allreduce(r, 1000, REDOP_BF16);
    }),
              ncclInProgress);
    ASSERT_NCCL(c.settle());
    c.expect_everywhere(oracle::fold(bf16_sum, sources));
    for (ncclComm_t comm : c.comms)
        EXPECT_EQ(ncclCommFinalize(comm), ncclInProgress);
    EXPECT_NCCL(c.settle());
}

TEST(Lifecycle, SplitAndShrunkChildrenAreSetUpAndFinalizeFlushes) {
    Clique parent;
    parent.expect_good_sum();
    std::vector<ncclComm_t> split(3), shrunk(2);
    ASSERT_NCCL(parent.grouped(
        [&](int r) { ncclCommSplit(parent.comms[r], r / 2, -r, &split[r], nullptr); }));
    int excluded = 2;
    ASSERT_NCCL(parent.grouped([&](int r) {
        if (r != excluded)
            ncclCommShrink(parent.comms[r], &excluded, 1, &shrunk[r], nullptr, NCCL_SHRINK_DEFAULT);
    }));
    for (const auto &comms : {{split[1], split[0]}, {split[2]}, shrunk}) {
        Clique child(comms);
        EXPECT_EQ(child.path(), "none");
        child.expect_good_sum();
    }

    auto sources = parent.load(bf16_sum, 1000, 2);
    delay(parent.streams[0]);
    ASSERT_NCCL(parent.grouped([&](int r) {
        parent.allreduce(r, 1000, REDOP_BF16);
        ncclCommFinalize(parent.comms[r]);
    }));
    for (const gpu::Stream &stream : parent.streams)
        EXPECT_EQ(cudaStreamQuery(stream), cudaSuccess);
    parent.expect_everywhere(oracle::fold(bf16_sum, sources));
    EXPECT_EQ(parent.allreduce(0, 1000, REDOP_BF16), ncclInvalidUsage);
}

TEST(Lifecycle, AGrownCommunicatorIsSetUp) {
    // Looked up, since NCCL 2.28's header lacks them.
    auto get_id = reinterpret_cast<ncclResult_t (*)(ncclComm_t, ncclUniqueId *)>(
        dlsym(RTLD_DEFAULT, "ncclCommGetUniqueId"));
    auto grow =
        reinterpret_cast<ncclResult_t (*)(ncclComm_t, int, const ncclUniqueId *, int, ncclComm_t *,
                                          ncclConfig_t *)>(dlsym(RTLD_DEFAULT, "ncclCommGrow"));
    ASSERT_TRUE(get_id && grow);
    Clique parent(2);
    parent.expect_good_sum();
    ncclUniqueId id;
    ASSERT_NCCL(get_id(parent.comms[0], &id));
    std::vector<ncclComm_t> grown(3);
    std::thread newcomer([&] {
        gpu::On device(gpu::of_rank(2));
        EXPECT_NCCL(grow(nullptr, 3, &id, 2, &grown[2], nullptr));
    });
    parent.threaded([&](int r) {
        EXPECT_NCCL(grow(parent.comms[r], 3, r == 0 ? &id : nullptr, -1, &grown[r], nullptr));
    });
    newcomer.join();
    Clique child(grown);
    EXPECT_EQ(child.path(), "none");
    child.expect_good_sum();
    parent.expect_good_sum();
}

TEST(AnyPath, AnAbortFromAnotherThreadEndsASpinningKernel) {
    Clique c(2);
    c.expect_good_sum();
    ASSERT_NCCL(c.allreduce(0, 1000, REDOP_BF16));
    std::thread watchdog([&] {
        std::this_thread::sleep_for(50ms);
        abort_all(c);
    });
    c.streams[0].wait();
    watchdog.join();
    EXPECT_TRUE(c.out[0].read(0, 2000) == Bytes(2000, 0xff));
}

// Rank 1 is made past the drop-in, so it never joins in set-up.
TEST(Lifecycle, AnAbortEndsASetUpThatAPeerNeverJoins) {
    ncclComm_t comms[2];
    ncclUniqueId id;
    ncclResult_t state;
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    ASSERT_NCCL(ncclGetUniqueId(&id));
    std::thread peer([&] { EXPECT_NCCL(pncclCommInitRank(&comms[1], 2, id, 1)); });
    EXPECT_EQ(ncclCommInitRankConfig(&comms[0], 2, id, 0, &config), ncclInProgress);
    peer.join();
    std::this_thread::sleep_for(300ms);
    EXPECT_NCCL(ncclCommGetAsyncError(comms[0], &state));
    EXPECT_EQ(state, ncclInProgress);
    ncclCommAbort(comms[0]);
    EXPECT_NCCL(pncclCommAbort(comms[1]));
    Clique(2).expect_good_sum();
}

TEST(Lifecycle, ShrinkingAwayALostRankEndsTheCallsThatWaitForIt) {
    Clique c;
    c.expect_good_sum();
    std::vector<ncclComm_t> survivors(2);
    int lost = 2;
    for (int r = 0; r < 2; r++)
        ASSERT_NCCL(c.allreduce(r, 1000, REDOP_BF16));
    ASSERT_NCCL(c.grouped([&](int r) {
        if (r != lost)
            ncclCommShrink(c.comms[r], &lost, 1, &survivors[r], nullptr, NCCL_SHRINK_ABORT);
    }));
    c.wait();
    EXPECT_NCCL(c.settle());
    EXPECT_EQ(c.allreduce(0, 1000, REDOP_BF16), ncclInvalidUsage);
    Clique(survivors).expect_good_sum();
    abort_all(c);
}

TEST(AnyPath, AStalledRankIsAnAsyncErrorIfATimeoutIsSet) {
    Clique::shared().expect_good_sum(); // compiles, which may take longer
    sandbox::Setting timeout("REDOP_TIMEOUT", "3");
    Clique c(2);
    c.expect_good_sum();
    ASSERT_NCCL(c.allreduce(0, 1000, REDOP_BF16));
    c.streams[0].wait();
    EXPECT_NE(c.settle(), ncclSuccess);
    EXPECT_TRUE(last_error_has("REDOP_TIMEOUT")) << ncclGetLastError(nullptr);
    EXPECT_TRUE(c.out[0].read(0, 2000) == Bytes(2000, 0xff));
    abort_all(c);
}

TEST(Lifecycle, AFailureOnTheDeviceIsAnAsyncErrorAndDestroyStillWorks) {
    Clique c(2);
    c.expect_good_sum();
    ASSERT_NCCL(c.grouped([&](int r) { c.allreduce(r, 1000 + r, REDOP_BF16); }));
    c.wait();
    EXPECT_EQ(c.settle(), ncclInvalidUsage);
    EXPECT_TRUE(last_error_has("differ in their count")) << ncclGetLastError(nullptr);
    EXPECT_EQ(c.allreduce(0, 1000, REDOP_BF16), ncclInvalidUsage);
}

} // namespace
