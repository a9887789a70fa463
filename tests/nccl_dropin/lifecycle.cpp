// The side table over a communicator's life: failures, windows, non-blocking calls and the end.
#include <thread>

#include "nccl_dropin/fixture.h"

namespace {

using Life = Faked;

// Waits until the drop-in has begun a set-up, for at most ten seconds.
void await_any_set_up() {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
    while (fake::world().arrived == 0 && std::chrono::steady_clock::now() < deadline)
        std::this_thread::yield();
    EXPECT_GT(fake::world().arrived, 0) << "one creation waited for the other";
}

TEST_F(Life, ACommunicatorIsSetUpWhenItIsMadeAndAnOpWhenItsHandleIs) {
    int custom;
    EXPECT_NCCL(ncclCommInitRank(&to_a, 2, {}, 0));
    EXPECT_TRACE("nccl[init] set-up");
    ASSERT_OK(redop_nccl_op_create(&custom, samples::create({"bor", REDOP_I32}).get(), &a));
    EXPECT_TRACE("load:bor");
    EXPECT_NCCL(allreduce(a, 1));
    EXPECT_TRACE("redop[sum:1]");
}

TEST_F(Life, OneGroupMakesAllLocalRanksTogetherAndOnlyThenLaunches) {
    ncclComm old;
    fake::world().awaited = 2;
    ncclGroupStart();
    send(old, 1);
    EXPECT_NCCL(init(to_a));
    EXPECT_NCCL(init(to_b));
    EXPECT_NCCL(ncclGroupEnd());
    EXPECT_TRACE("nccl[init,init] set-up set-up nccl[send:1]");
    ncclCommAbort(&old);
}

// Another rank makes the two one after the other, so NCCL finishes one only after the other's
// set-up.
TEST_F(Life, AGroupSetsUpEachCommunicatorWithoutWaitingForTheOthers) {
    for (ncclComm *later : {&a, &b}) {
        fake::reset();
        a.while_made = b.while_made = nullptr;
        later->while_made = await_any_set_up;
        ncclGroupStart();
        EXPECT_NCCL(init(to_a, 1));
        EXPECT_NCCL(init(to_b, 2));
        EXPECT_NCCL(ncclGroupEnd());
        EXPECT_EQ(fake::world().arrived, 2);
    }
}

TEST_F(Life, ARefusedCreationDropsTheGroupsOthersAndKeepsItsMessage) {
    ncclComm c, *to_c = &c;
    ncclGroupStart();
    EXPECT_NCCL(init(to_a, 1));
    EXPECT_NCCL(init(to_b, 2));
    EXPECT_EQ(ncclCommInitRank(&to_c, 0, {{1}}, 0), NCCL_INVALID_ARGUMENT);
    EXPECT_EQ(ncclGroupEnd(), NCCL_INVALID_ARGUMENT);
    EXPECT_TRUE(last_error_has("bad rank count"));
    EXPECT_TRACE("");
}

TEST_F(Life, ChildrenOfOneParentAreMadeInTurnAndTakeItsConfig) {
    ncclComm first, second, *made[2];
    nccl_config_t config = new_comm_config(true);
    config.max_ctas = 3;
    EXPECT_NCCL(ncclCommInitRankConfig(&to_a, 2, {}, 0, &config));
    config.max_ctas = 9;
    a.children = {&second, &first};
    fake::reset();
    ncclGroupStart();
    for (ncclComm *&child : made)
        EXPECT_NCCL(ncclCommSplit(&a, 0, 0, &child, nullptr));
    EXPECT_NCCL(ncclGroupEnd());
    EXPECT_TRACE("nccl[split] set-up nccl[split] set-up");
    EXPECT_TRUE(made[0] == &first && made[1] == &second);
    EXPECT_EQ(fake::world().max_ctas, 3);
    for (ncclComm *child : made)
        EXPECT_NCCL(ncclCommDestroy(child));
}

TEST_F(Life, ANonBlockingCreationIsInProgressUntilItIsSetUp) {
    ncclComm child, *made = &b;
    fake::world().awaited = 2;
    EXPECT_EQ(init(to_a, 0, false), NCCL_IN_PROGRESS);
    await_set_up();
    EXPECT_EQ(state_of(a), NCCL_IN_PROGRESS);
    fake::world().awaited = 0;
    EXPECT_EQ(settled(a), NCCL_SUCCESS);
    EXPECT_NCCL(allreduce(a, 2));
    EXPECT_TRACE("nccl[init] set-up redop[sum:2]");

    fake::reset();
    fake::world().awaited = 2;
    a.children = {&child};
    EXPECT_NCCL(ncclCommSplit(&a, 0, 0, &made, nullptr));
    await_set_up();
    EXPECT_EQ(state_of(a), NCCL_IN_PROGRESS);
    fake::world().awaited = 0;
    EXPECT_EQ(settled(a), NCCL_SUCCESS);
    EXPECT_EQ(made, &child);
    EXPECT_NCCL(ncclCommDestroy(made));
}

TEST_F(Life, AnAbortEndsACreationAndTakesAnUnseenChildWithIt) {
    ncclComm child, *made = nullptr;
    EXPECT_NCCL(init(to_a));
    fake::reset();
    fake::world().awaited = 2;
    a.children = {&child};
    std::thread splitter([&] { ncclCommSplit(&a, 0, 0, &made, nullptr); });
    await_set_up();
    EXPECT_NCCL(ncclCommAbort(&a));
    splitter.join();
    EXPECT_EQ(made, nullptr);
    const std::string events = fake::trace();
    EXPECT_NE(events.find("nccl[abort]"), events.rfind("nccl[abort]")) << events;
}

TEST_F(Life, AReusedAddressStartsEmpty) {
    for (auto end : {ncclCommDestroy, ncclCommAbort, ncclCommDestroy}) {
        EXPECT_EQ(allreduce(a, 1, REDOP_I32, 1000), NCCL_INVALID_ARGUMENT);
        int handle;
        ASSERT_OK(redop_nccl_op_create(&handle, samples::create({"bor", REDOP_I32}).get(), &a));
        EXPECT_NCCL(allreduce(a, 1, REDOP_I32, handle));
        EXPECT_NCCL(end(&a));
        EXPECT_TRACE(end == ncclCommAbort ? "set-up redop[bor:1] stop nccl[abort] free"
                                          : "set-up redop[bor:1] free nccl[destroy]");
        a.ops.clear();
    }
}

TEST_F(Life, ManyCommunicatorsKeepApart) {
    std::vector<ncclComm> comms(200);
    for (int pass = 0; pass < 2; pass++) {
        for (ncclComm &comm : comms) {
            EXPECT_NCCL(allreduce(comm, 1));
            EXPECT_TRACE(pass ? "redop[sum:1]" : "set-up redop[sum:1]");
        }
    }
    for (ncclComm &comm : comms)
        EXPECT_NCCL(ncclCommDestroy(&comm));
}

TEST_F(Life, FinalizeAndDestroyStayBehindTheirGroup) {
    ncclGroupStart();
    send(a, 1);
    allreduce(a, 2);
    EXPECT_NCCL(ncclCommFinalize(&a));
    EXPECT_NCCL(ncclCommDestroy(&a));
    EXPECT_NCCL(ncclGroupEnd());
    EXPECT_TRACE("set-up redop[sum:2] nccl[send:1] drain nccl[finalize] free nccl[destroy]");
    EXPECT_NCCL(ncclCommFinalize(&b));
    EXPECT_EQ(allreduce(b, 1), NCCL_INVALID_USAGE);
    EXPECT_TRACE("nccl[finalize]");
}

// Freeing waits for the device, where the other communicator's kernel may still be spinning.
TEST_F(Life, AGroupOfAbortsStopsAllBeforeFreeingAny) {
    set_up(a);
    set_up(b);
    ncclGroupStart();
    allreduce(a, 1);
    send(b, 1);
    ncclCommAbort(&a);
    ncclCommAbort(&b);
    EXPECT_NCCL(ncclGroupEnd());
    EXPECT_TRACE("stop stop nccl[abort,abort] free free");
}

TEST_F(Life, AnAbortEndsSetUpBeforeNcclFreesTheCommunicator) {
    fake::world().awaited = 2;
    std::thread caller([&] { EXPECT_EQ(allreduce(a, 1), NCCL_INVALID_USAGE); });
    await_set_up();
    EXPECT_NCCL(ncclCommAbort(&a));
    caller.join();
    EXPECT_TRACE("gave-up nccl[abort]");
}

TEST_F(Life, RevokingOrShrinkingWithAbortStopsServedCallsAndSettles) {
    set_up(a);
    set_up(b);
    ncclComm *child;
    EXPECT_NCCL(ncclCommShrink(&b, nullptr, 0, &child, nullptr, 0));
    EXPECT_EQ(child, nullptr);
    EXPECT_NCCL(allreduce(b, 1));
    EXPECT_NCCL(ncclCommRevoke(&a, 0));
    EXPECT_NCCL(ncclCommShrink(&b, nullptr, 0, &child, nullptr, SHRINK_ABORT));
    fake::world().status = REDOP_ABORTED;
    for (ncclComm *comm : {&a, &b}) {
        EXPECT_EQ(state_of(*comm), NCCL_SUCCESS);
        EXPECT_EQ(allreduce(*comm, 1), NCCL_INVALID_USAGE);
    }
    EXPECT_NCCL(ncclCommFinalize(&b));
    EXPECT_TRACE(
        "nccl[shrink] redop[sum:1] stop nccl[revoke] stop nccl[shrink] drain nccl[finalize]");
}

TEST_F(Life, OurFailureReachesTheProgramButNotNcclItself) {
    set_up(a);
    fake::world().status = REDOP_TIMED_OUT;
    testing::internal::CaptureStderr();
    for (int poll = 0; poll < 3; poll++)
        EXPECT_EQ(state_of(a), NCCL_REMOTE_ERROR);
    EXPECT_EQ(testing::internal::GetCapturedStderr(), "redop: rank 1 did not arrive\n");
    EXPECT_STREQ(ncclGetLastError(&a), "redop: rank 1 did not arrive");
    EXPECT_EQ(state_of(b), NCCL_SUCCESS);
    EXPECT_NCCL(ncclCommDestroy(&a));
}

TEST_F(Life, NcclsFailureIsPassedOnAndStopsServedCalls) {
    set_up(a);
    a.state = NCCL_SYSTEM_ERROR;
    EXPECT_EQ(state_of(a), NCCL_SYSTEM_ERROR);
    EXPECT_EQ(allreduce(a, 1), NCCL_SYSTEM_ERROR);
    EXPECT_TRACE("");
}

TEST_F(Life, AFailedSetUpIsAnErrorEachTimeAndIsNotRetriedAlone) {
    fake::world().set_up = REDOP_MISMATCH;
    for (int type : {REDOP_F32, REDOP_F32, REDOP_I32}) {
        EXPECT_EQ(allreduce(a, 1, type), NCCL_INVALID_USAGE);
        EXPECT_TRUE(last_error_has("no NVRTC"));
    }
    EXPECT_NCCL(send(a, 1));
    EXPECT_TRACE("set-up nccl[send:1]");
}

TEST_F(Life, WithoutACompilerOrMemoryNcclRunsAllThatItCan) {
    int custom;
    for (auto [comm, lack] : {std::pair{&a, REDOP_MISSING}, {&b, REDOP_CUDA}}) {
        fake::world().set_up = lack;
        EXPECT_NCCL(init(comm));
        EXPECT_NCCL(allreduce(*comm, 1));
        EXPECT_TRACE("nccl[init] set-up nccl[allreduce:1]");
    }
    ASSERT_OK(redop_nccl_op_create(&custom, samples::create({"bor", REDOP_I32}).get(), &a));
    EXPECT_EQ(allreduce(a, 1, REDOP_I32, custom), NCCL_SYSTEM_ERROR);
    EXPECT_TRUE(last_error_has("no NVRTC"));
}

TEST_F(Life, AWatchdogMayPollWhileCommunicatorsComeAndGo) {
    std::atomic<bool> done{false};
    std::thread watchdog([&] {
        for (; !done; std::this_thread::yield())
            EXPECT_EQ(state_of(a), NCCL_SUCCESS);
    });
    for (int life = 0; life < 50; life++) {
        EXPECT_NCCL(allreduce(a, 1));
        EXPECT_NCCL(ncclCommDestroy(&a));
    }
    done = true;
    watchdog.join();
}

TEST_F(Life, AServedCallMayNotOvertakeOneThatNcclIsStillLaunching) {
    set_up(a);
    a.state = NCCL_IN_PROGRESS;
    EXPECT_EQ(allreduce(a, 1), NCCL_INVALID_ARGUMENT);
    EXPECT_TRACE("");
}

TEST_F(Life, SymmetricWindowsAreAdoptedAfterTheirGroupAndDroppedFirst) {
    void *first, *second, *plain;
    fake::world().awaited = 2;
    a.window = b.window = out;
    ncclGroupStart();
    ncclCommWindowRegister(&a, in, sizeof in, &first, NCCL_SYMMETRIC);
    ncclCommWindowRegister(&b, in, sizeof in, &second, NCCL_SYMMETRIC);
    EXPECT_NCCL(ncclGroupEnd());
    std::string events = fake::trace(); // the two ranks run side by side
    EXPECT_TRUE(events == "nccl[register,register] set-up-peer set-up-peer adopt adopt" ||
                events == "nccl[register,register] set-up-peer adopt set-up-peer adopt")
        << events;
    EXPECT_NCCL(ncclCommWindowDeregister(&a, first));
    EXPECT_NCCL(ncclCommWindowRegister(&a, in, sizeof in, &plain, 0));
    EXPECT_NCCL(ncclCommWindowDeregister(&a, plain));
    EXPECT_TRACE("deregister nccl-deregister nccl[register] nccl-deregister");
}

TEST_F(Life, OneThreadMayRegisterOnNonBlockingRanksInTurn) {
    void *windows[2];
    a.window = b.window = out;
    for (ncclComm *comm : {to_a, to_b}) {
        init(comm, 0, false);
        EXPECT_NCCL(settled(*comm));
    }
    fake::trace();
    fake::world().adopters = 2;
    for (ncclComm *comm : {to_a, to_b})
        EXPECT_NCCL(ncclCommWindowRegister(comm, in, 4, &windows[comm->rank], NCCL_SYMMETRIC));
    EXPECT_NCCL(settled(a));
    EXPECT_NCCL(settled(b));
    EXPECT_TRACE("nccl[register] nccl[register] adopt adopt");
}

TEST_F(Life, ChildrenThatShareResourcesShareTheirParentsOrder) {
    for (int shares : {0, 1}) {
        nccl_config_t config = new_comm_config(true);
        config.split_share = shares;
        ncclComm *child;
        a.children = {&b};
        EXPECT_NCCL(ncclCommInitRankConfig(&to_a, 2, {}, 0, &config));
        EXPECT_NCCL(ncclCommSplit(&a, 0, 0, &child, nullptr));
        const std::string events = fake::trace();
        EXPECT_EQ(events.find("order-alone") != std::string::npos, shares) << events;
        EXPECT_EQ(events.find("order-with-other") != std::string::npos, shares) << events;
        ncclCommAbort(&a);
        ncclCommAbort(&b);
    }
}

// The other ranks may have a window, and are waiting to hear of this one's.
TEST_F(Life, ANullWindowStillTakesPartInTheAgreement) {
    void *window;
    EXPECT_NCCL(ncclCommWindowRegister(&a, in, sizeof in, &window, NCCL_SYMMETRIC));
    EXPECT_NCCL(allreduce(a, 1));
    EXPECT_NCCL(ncclCommWindowDeregister(&a, window));
    EXPECT_TRACE("nccl[register] set-up-peer adopt-null redop[sum:1] nccl-deregister");
}

} // namespace
