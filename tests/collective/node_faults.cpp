// Faults on two nodes of two ranks, where a failure has to cross both levels.
#include <redop/interpose.h>

#include <csignal>
#include <thread>

#include "collective/faults.h"

using oracle::Bytes;
using samples::refused;

namespace {

constexpr int RANKS = 4;
constexpr size_t SMALL = 100, LARGE = 1000000;

class NodeFaults : public FaultsOf<RANKS> {
protected:
    void renew_and_try() {
        renew(Route::messages);
        ASSERT_OK(outcome(sum_of(LARGE, own)));
        EXPECT_STREQ(redop_comm_last_path(own), world::on_gpu ? "nodes-fused" : "mpi-nodes");
        MPI_Barrier(MPI_COMM_WORLD);
    }
};

TEST_F(NodeFaults, RanksThatDisagreeAreToldOnWhat) {
    const size_t counts[][RANKS] = {{SMALL, SMALL, SMALL, SMALL + 1},
                                    {SMALL, SMALL, LARGE, LARGE},
                                    {LARGE, SMALL, LARGE, LARGE}};
    for (const auto &count : counts) {
        renew_and_try();
        EXPECT_TRUE(
            refused(outcome(sum_of(count[world::rank()], own)), REDOP_MISMATCH, "their count;"))
            << &count - counts;
        EXPECT_TRUE(!world::on_gpu || output_is(count[world::rank()], Bytes(4, 0xff)));
    }
}

TEST_F(NodeFaults, ACallThatAllRefuseChangesNothingAndOneThatOneRefusesFailsAll) {
    if (!world::on_gpu)
        GTEST_SKIP() << "an MPI communicator does not tell of a refusal";
    renew_and_try();
    const auto overlapping = [&] {
        return redop_allreduce(recv + 4, recv, SMALL, REDOP_F32, sum.get(), own, world::stream());
    };
    EXPECT_EQ(overlapping(), REDOP_INVALID);
    EXPECT_OK(outcome(sum_of(SMALL, own)));
    EXPECT_TRUE(output_is(SMALL, oracle::encode(REDOP_F32, RANKS)));
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT_TRUE(world::rank() == 3
                    ? refused(outcome(overlapping()), REDOP_INVALID, "overlap")
                    : refused(outcome(sum_of(SMALL, own)), REDOP_TRANSPORT, "rank 3"));
}

TEST_F(NodeFaults, AStalledRankEndsTheCallWithNaNOnBothNodes) {
    world::comm_for(RANKS, Route::messages); // compiles what set-up needs, which may take longer
    for (size_t count : {SMALL, LARGE}) {
        renew_and_try();
        const sandbox::Setting no_setting("REDOP_TIMEOUT", "");
        ASSERT_OK(redop_comm_set_timeout(own, 1));
        EXPECT_TRUE(world::rank() == 1 || fails_for_want_of(1, Route::messages, count));
        MPI_Barrier(MPI_COMM_WORLD);
        if (outcome(sum_of(count, own)) == REDOP_OK) { // All that it needs may have been sent.
            EXPECT_TRUE(world::rank() == 1 && output_is(count, oracle::encode(REDOP_F32, RANKS)));
        }
    }
}

TEST_F(NodeFaults, AnAbortEndsTheWaitOfItsNode) {
    using namespace std::chrono_literals;
    renew_and_try();
    if (world::rank() >= (world::on_gpu ? 2 : 1))
        return;
    std::thread aborter([&] {
        std::this_thread::sleep_for(300ms);
        EXPECT_OK(redop_comm_abort(own));
    });
    EXPECT_EQ(outcome(sum_of(LARGE, own)), REDOP_ABORTED);
    aborter.join();
    EXPECT_TRUE(output_is(LARGE, Bytes(4, 0xff)));
}

using NodeDeath = NodeFaults;

TEST_F(NodeDeath, ADeadNodeFailsTheOtherWithinTheTimeout) {
    world::first(2);
    renew_and_try();
    redop_comm_t for_small = std::exchange(own, nullptr);
    renew_and_try();
    if (world::rank() >= 2)
        raise(SIGKILL);
    const sandbox::Setting no_setting("REDOP_TIMEOUT", "");
    for (size_t count : {LARGE, SMALL}) {
        ASSERT_OK(redop_comm_set_timeout(own, 2));
        world::copy(recv, send, 400);
        EXPECT_TRUE(fails_for_want_of(2, Route::messages, count));
        EXPECT_OK(redop_comm_destroy(std::exchange(own, std::exchange(for_small, nullptr))));
    }
    give_verdict_and_exit(2);
}

} // namespace
