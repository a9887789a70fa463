// What is served, what is forwarded, and in which order the calls of a group run.
#include <random>
#include <thread>
#include <utility>

#include "nccl_dropin/fixture.h"

extern "C" int pncclAllReduce(BUFFERS, int op, QUEUE);

namespace {

using Routing = Faked;
using Groups = Faked;
using Handles = Faked;

call_config_t new_config() {
    call_config_t config = {};
    config.size = sizeof config;
    config.magic = CONFIG_MAGIC;
    return config;
}

TEST_F(Routing, FloatsAreServedAndIntegersForwarded) {
    set_up(a);
    const char *const names[] = {"sum", "prod", "max", "min", "avg"};
    for (int op = 0; op < NCCL_BUILTIN_OPS; op++) {
        for (int type = 0; type < NCCL_TYPES; type++) {
            EXPECT_NCCL(allreduce(a, 2, type, op));
            EXPECT_TRACE(oracle::is_float(static_cast<redop_type_t>(type))
                             ? "redop[" + std::string(names[op]) + ":2]"
                             : "nccl[allreduce:2]");
        }
    }
    for (int type : {REDOP_BF16, REDOP_I64}) {
        EXPECT_NCCL(ncclReduce(in, out, 3, type, NCCL_OP_MAX, 1, &a, nullptr));
        EXPECT_NCCL(ncclReduceScatter(in, out, 4, type, NCCL_OP_MIN, &a, nullptr));
    }
    EXPECT_TRACE("redop[to1-max:3] redop[scatter-min:4] nccl[reduce:3@1] nccl[reducescatter:4]");
}

TEST_F(Routing, AnEmptyCallSucceedsWithoutSetUp) {
    EXPECT_NCCL(ncclAllReduce(nullptr, nullptr, 0, REDOP_F32, NCCL_OP_SUM, &a, nullptr));
    EXPECT_TRACE("");
}

TEST_F(Routing, BadArgumentsAreRefusedBeforeSetUp) {
    EXPECT_EQ(ncclAllReduce(in, out, 1, REDOP_F32, 0, nullptr, nullptr), NCCL_INVALID_ARGUMENT);
    EXPECT_EQ(ncclReduce(in, out, 1, REDOP_F32, 0, 2, &a, nullptr), NCCL_INVALID_ARGUMENT);
    EXPECT_TRUE(last_error_has("redop: the root is 2"));
    for (int bad : {-1, 12, 77777}) {
        EXPECT_EQ(allreduce(a, 1, bad), NCCL_INVALID_ARGUMENT);
        EXPECT_STREQ(ncclGetLastError(&a), "bad root or type");
        EXPECT_EQ(allreduce(a, 1, REDOP_F32, bad), NCCL_INVALID_ARGUMENT);
    }
    EXPECT_TRACE("");
}

TEST_F(Routing, AConfigLimitsOneCallAndMustBeInitialised) {
    call_config_t config = new_config();
    config.max_ctas = 3;
    EXPECT_NCCL(ncclReduceConfig(in, out, 1, REDOP_F32, 0, 1, &a, nullptr, &config));
    EXPECT_NCCL(ncclReduceScatterConfig(in, out, 2, REDOP_F32, 0, &a, nullptr, nullptr));
    EXPECT_TRACE("set-up redop[to1-sum:1x3] redop[scatter-sum:2]");
    EXPECT_EQ(ncclGatherConfig(in, out, 1, NCCL_BYTE, 0, &a, nullptr, &config), NCCL_INVALID_USAGE);
    EXPECT_TRUE(last_error_has("NCCL 2.30 has no ncclGatherConfig"));
    config.magic = 0;
    EXPECT_EQ(ncclAllReduceConfig(in, out, 1, REDOP_F32, 0, &a, nullptr, &config),
              NCCL_INVALID_ARGUMENT);
    EXPECT_TRACE("");
}

TEST_F(Routing, AForwardedCallTakesItsPlaceAmongTheServedOnes) {
    auto *one = reinterpret_cast<redop_stream_t>(1), *two = reinterpret_cast<redop_stream_t>(2);
    set_up(a);
    fake::world().notes_order = true;
    EXPECT_NCCL(ncclAllGather(in, out, 1, NCCL_BYTE, &a, one));
    EXPECT_NCCL(ncclAllGather(in, out, 0, NCCL_BYTE, &a, one));
    EXPECT_TRACE("before@1 nccl[allgather:1] after@1 nccl[allgather:0]");
    ncclGroupStart();
    ncclBcast(in, 0, NCCL_BYTE, 0, &a, one);
    ncclRecv(out, 0, NCCL_BYTE, 0, &a, two);
    ncclSend(in, 3, NCCL_BYTE, 0, &a, two);
    EXPECT_NCCL(ncclGroupEnd());
    EXPECT_TRACE("before@2 nccl[broadcast:0,recv:0,send:3] after@2");
}

TEST_F(Routing, ANonBlockingForwardedCallIsMarkedOnceNcclHasLaunchedIt) {
    init(to_a, 0, false);
    EXPECT_EQ(settled(a), NCCL_SUCCESS);
    fake::trace();
    fake::world().notes_order = true;
    EXPECT_EQ(send(a, 1), NCCL_IN_PROGRESS);
    a.state = NCCL_IN_PROGRESS;
    EXPECT_EQ(state_of(a), NCCL_IN_PROGRESS);
    EXPECT_TRACE("before@0 nccl[send:1]");
    a.state = NCCL_SUCCESS;
    EXPECT_EQ(state_of(a), NCCL_SUCCESS);
    EXPECT_TRACE("after@0");
    EXPECT_EQ(send(a, 2), NCCL_IN_PROGRESS);
    EXPECT_NCCL(allreduce(a, 3));
    EXPECT_TRACE("before@0 nccl[send:2] after@0 redop[sum:3]");
}

TEST_F(Groups, OnlyTheOutermostEndRunsAndServedCallsComeFirst) {
    fake::world().awaited = 2;
    ncclGroupStart();
    for (ncclComm *comm : {&a, &b}) {
        EXPECT_NCCL(send(*comm, 1));
        ncclGroupStart();
        EXPECT_NCCL(allreduce(*comm, 2));
        EXPECT_NCCL(allreduce(*comm, 3, REDOP_I32));
        EXPECT_NCCL(ncclGroupEnd());
    }
    EXPECT_TRACE("");
    EXPECT_NCCL(ncclGroupEnd());
    EXPECT_TRACE("set-up set-up redop[sum:2,sum:2] nccl[send:1,allreduce:3,send:1,allreduce:3]");
}

TEST_F(Groups, EveryForwardedCallKeepsItsArguments) {
    ncclGroupStart();
    {
        std::string algorithms = "a selection too long for a small string";
        config_extension_t second = {nullptr, 1, 8, nullptr}, first = {&second, 1, 7, nullptr};
        call_config_t config = new_config();
        config.algorithms = algorithms.c_str();
        config.extensions = &first;
        signal_wait_t waits[] = {{1, 0, 0, 0}, {11, 0, 0, 0}};
        ncclAllReduceConfig(in, out, 1, REDOP_I8, 0, &a, nullptr, &config);
        ncclWaitSignal(2, waits, &a, nullptr);
        algorithms.assign(algorithms.size(), '?');
        first.option = second.option = waits[1].count = 0;
    }
    ncclBcast(in, 2, NCCL_BYTE, 1, &a, nullptr);
    ncclBroadcast(in, out, 3, NCCL_BYTE, 1, &a, nullptr);
    ncclAllGather(in, out, 4, NCCL_BYTE, &a, nullptr);
    ncclAlltoAll(in, out, 5, NCCL_BYTE, &a, nullptr);
    ncclGather(in, out, 6, NCCL_BYTE, 1, &a, nullptr);
    ncclScatter(in, out, 7, NCCL_BYTE, 1, &a, nullptr);
    ncclRecv(out, 8, NCCL_BYTE, 1, &a, nullptr);
    ncclPutSignal(in, 9, NCCL_BYTE, 1, nullptr, 64, 0, 0, 0, &a, nullptr);
    ncclSignal(1, 10, 0, 0, &a, nullptr);
    EXPECT_NCCL(ncclGroupEnd());
    EXPECT_TRACE("nccl[allreduce:1/a selection too long for a small string+7+8,wait:11,"
                 "broadcast:2@1,broadcast:3@1,allgather:4,alltoall:5,gather:6@1,scatter:7@1,"
                 "recv:8@1,put64:9@1,signal:10@1]");
}

TEST_F(Groups, AnArgumentErrorDropsTheWholeGroupAndNoMore) {
    set_up(a);
    const std::function<void()> mistakes[] = {
        [&] { send(a, 1, 5); }, [&] { allreduce(a, 1, REDOP_I32, 4242); },
        [&] { ncclReduce(in, out, 1, REDOP_F32, 0, -1, &a, nullptr); },
        [&] { ncclAllReduce(nullptr, out, 1, REDOP_F32, 0, &a, nullptr); }};
    for (const auto &mistake : mistakes) {
        ncclGroupStart();
        allreduce(a, 1);
        send(a, 2);
        mistake();
        EXPECT_EQ(ncclGroupEnd(), NCCL_INVALID_ARGUMENT);
        EXPECT_NCCL(allreduce(a, 3));
        EXPECT_TRACE("redop[sum:3]");
    }
}

TEST_F(Groups, ASimulatedEndLaunchesNothing) {
    ncclGroupStart();
    allreduce(a, 1);
    send(a, 2);
    EXPECT_NCCL(ncclGroupSimulateEnd(out));
    ncclGroupStart();
    EXPECT_NCCL(ncclGroupEnd());
    EXPECT_TRACE("simulate[allreduce:1,send:2]");
}

TEST_F(Groups, EachThreadHasItsOwn) {
    ncclGroupStart();
    send(a, 1);
    std::thread([&] { EXPECT_NCCL(allreduce(b, 2)); }).join();
    EXPECT_NCCL(ncclGroupEnd());
    EXPECT_TRACE("set-up redop[sum:2] nccl[send:1]");
}

TEST_F(Groups, RandomNestingsRunEveryCallOnceAndInOrder) {
    set_up(a);
    set_up(b);
    std::mt19937 random(4);
    std::string expected, served, forwarded;
    auto add = [](std::string &list, const char *between, const std::string &item) {
        list += (list.empty() ? "" : between) + item;
    };
    for (int step = 0, depth = 0; step < 3000 || depth > 0; step++) {
        size_t count = 1 + random() % 60, choice = random() % 16;
        ncclComm &comm = random() % 2 ? a : b;
        if (choice == 0 && depth < 4) {
            depth++;
            EXPECT_NCCL(ncclGroupStart());
        } else if (choice <= 2 && depth > 0) {
            depth--;
            EXPECT_NCCL(ncclGroupEnd());
        } else {
            EXPECT_NCCL(choice % 2 ? allreduce(comm, count) : send(comm, count));
            add(choice % 2 ? served : forwarded, ",",
                (choice % 2 ? "sum:" : "send:") + std::to_string(count));
        }
        if (depth == 0 && !served.empty())
            add(expected, " ", "redop[" + std::exchange(served, "") + "]");
        if (depth == 0 && !forwarded.empty())
            add(expected, " ", "nccl[" + std::exchange(forwarded, "") + "]");
    }
    EXPECT_TRACE(expected);
}

TEST_F(Handles, AnOpDestroyedBeforeItsGroupEndsStillRuns) {
    float scalar = 2.5;
    int served, forwarded, again;
    ncclGroupStart();
    ncclRedOpCreatePreMulSum(&served, &scalar, REDOP_F32, NCCL_SCALAR_ON_HOST, &a);
    ncclRedOpCreatePreMulSum(&forwarded, &scalar, REDOP_I32, NCCL_SCALAR_ON_HOST, &a);
    allreduce(a, 1, REDOP_F32, served);
    allreduce(a, 2, REDOP_I32, forwarded);
    EXPECT_NCCL(ncclRedOpDestroy(served, &a));
    EXPECT_NCCL(ncclRedOpDestroy(forwarded, &a));
    scalar = 100;
    ncclRedOpCreatePreMulSum(&again, &scalar, REDOP_F32, NCCL_SCALAR_ON_HOST, &a);
    EXPECT_NCCL(ncclGroupEnd());
    EXPECT_TRACE("set-up redop[premulsum:1] nccl[allreduce:2]");
    EXPECT_EQ(out[0], 7.5);
    EXPECT_EQ(a.ops.size(), 1);
    EXPECT_EQ(ncclRedOpDestroy(served, &a), NCCL_INVALID_ARGUMENT);
}

// PyTorch 2.11 passes a float for bf16, whose first two bytes are zero if it is 0.5.
TEST_F(Handles, AScalarIsReadAtTheElementsWidth) {
    const uint16_t three = 0x4040, one_and_a_half = 0x3fc0;
    uint16_t scalars[] = {0x0000, 0x3f00}, got;
    for (int i = 0; i < 2; i++) {
        int op;
        EXPECT_NCCL(
            ncclRedOpCreatePreMulSum(&op, &scalars[i], REDOP_BF16, NCCL_SCALAR_ON_HOST, &a));
        EXPECT_NCCL(ncclAllReduce(&three, &got, 1, REDOP_BF16, op, &a, nullptr));
        EXPECT_EQ(got, i ? one_and_a_half : 0);
    }
}

TEST_F(Handles, ACustomOpBelongsToOneCommunicatorAndNeverSums) {
    int on_a, on_b;
    ASSERT_OK(redop_nccl_op_create(&on_a, samples::create({"bxor", REDOP_I32}).get(), &a));
    ASSERT_OK(redop_nccl_op_create(&on_b, samples::create({"prod", REDOP_C64}).get(), &b));
    ASSERT_EQ(on_a, on_b);
    EXPECT_NCCL(allreduce(a, 1, REDOP_I32, on_a));
    EXPECT_NCCL(allreduce(b, 2, REDOP_C64, on_b));
    EXPECT_TRACE("set-up redop[bxor:1] set-up redop[prod:2]");
    for (int type = 0; type < NCCL_TYPES; type++)
        EXPECT_EQ(pncclAllReduce(in, out, 1, type, on_a, &a, nullptr), NCCL_INVALID_ARGUMENT);
    EXPECT_EQ(allreduce(a, 1, REDOP_U32, on_a), NCCL_INVALID_ARGUMENT);
    EXPECT_TRUE(last_error_has("made for i32"));
    EXPECT_NCCL(ncclRedOpDestroy(on_a, &a));
    EXPECT_EQ(allreduce(a, 1, REDOP_I32, on_a), NCCL_INVALID_ARGUMENT);

    EXPECT_EQ(redop_nccl_op_create(&on_a, nullptr, &a), REDOP_INVALID);
    EXPECT_EQ(allreduce(a, 1, REDOP_I32, on_a), NCCL_INVALID_ARGUMENT);
    EXPECT_TRUE(samples::refused(redop_nccl_op_create(&on_a, nullptr, nullptr), REDOP_INVALID,
                                 "comm is NULL"));
    EXPECT_TRACE("");
}

TEST_F(Routing, ASingleRanksCallsRunAtOnce) {
    a.ranks = 1;
    set_up(a);
    ncclGroupStart();
    EXPECT_NCCL(allreduce(a, 1));
    EXPECT_NCCL(allreduce(a, 2, REDOP_I32));
    EXPECT_NCCL(ncclGroupEnd());
    EXPECT_TRACE("redop[sum:1] nccl[allreduce:2]");
}

} // namespace
