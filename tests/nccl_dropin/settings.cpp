// REDOP_POLICY and REDOP_MAP. A process reads them once, so each test runs itself again in a child.
#include "nccl_dropin/fixture.h"
#include "support/sandbox.h"

namespace {

class Settings : public Faked {
protected:
    // True in the child. The parent checks that it passed, and said each of `words` exactly once.
    static bool in_child_with(std::vector<std::string> command,
                              const std::vector<std::string> &words) {
        if (getenv("TEST_CHILD"))
            return true;
        std::string test = testing::UnitTest::GetInstance()->current_test_info()->name();
        command.insert(command.end(), {"TEST_CHILD=1", "REDOP_STATS=1",
                                       std::filesystem::read_symlink("/proc/self/exe"),
                                       "--gtest_filter=Settings." + test});
        auto [status, output] = sandbox::run(command);
        EXPECT_EQ(status, 0) << output;
        for (const std::string &word : words)
            EXPECT_TRUE(output.find(word) != std::string::npos &&
                        output.find(word) == output.rfind(word))
                << word << " in:\n"
                << output;
        return false;
    }

    int custom_call(ncclComm &comm) {
        int handle;
        EXPECT_OK(redop_nccl_op_create(&handle, samples::create({"band", REDOP_U8}).get(), &comm));
        return allreduce(comm, 9, REDOP_U8, handle);
    }
};

TEST_F(Settings, ExactServesWithoutAFusedPathAndSaysSoOnce) {
    if (!in_child_with({}, {"may be slower"}))
        return;
    fake::world().has_peer_path = false;
    b.rank = 0;
    for (ncclComm *comm : {&a, &a, &b})
        EXPECT_NCCL(allreduce(*comm, 1));
    EXPECT_TRACE("set-up redop[sum:1] redop[sum:1] set-up redop[sum:1]");
}

TEST_F(Settings, AnNcclThatIsTooOldGetsEveryCall) {
    if (!in_child_with({"FAKE_NCCL_IS_OLD=1"}, {"own rounding, because NCCL is 2.27"}))
        return;
    EXPECT_NCCL(init(to_a));
    fake::trace();
    EXPECT_NCCL(allreduce(a, 1));
    EXPECT_NCCL(send(a, 2));
    EXPECT_TRACE("nccl[allreduce:1] nccl[send:2]");
    int handle;
    EXPECT_EQ(redop_nccl_op_create(&handle, samples::create({"band", REDOP_U8}).get(), &a),
              REDOP_MISSING);
}

TEST_F(Settings, FastForwardsBuiltInOpsOffThePeerPath) {
    if (!in_child_with({"REDOP_POLICY=fast", "REDOP_MAP=max=max_nan"}, {"forwarded=3"}))
        return;
    EXPECT_NCCL(allreduce(b, 1));
    EXPECT_TRACE("set-up-peer redop[sum:1]");
    fake::world().has_peer_path = false;
    int scaled;
    ncclGroupStart();
    send(a, 1);
    ncclRedOpCreatePreMulSum(&scaled, in, REDOP_F32, NCCL_SCALAR_ON_HOST, &a);
    allreduce(a, 2, REDOP_F32, scaled);
    ncclRedOpDestroy(scaled, &a);
    EXPECT_NCCL(ncclGroupEnd());
    EXPECT_NCCL(allreduce(a, 3));
    EXPECT_TRACE("set-up-peer nccl[send:1,allreduce:2] nccl[allreduce:3]");
    EXPECT_NCCL(allreduce(a, 4, REDOP_F32, NCCL_OP_MAX));
    EXPECT_NCCL(custom_call(a));
    EXPECT_NCCL(allreduce(a, 5));
    EXPECT_TRACE("set-up redop[max_nan:4] load:band redop[band:9] nccl[allreduce:5]");
}

// The fake folds one input, so only the codec can change it.
TEST_F(Settings, TheWireTakesNarrowSumsOnAnyPathAndLoadsThemEarly) {
    if (!in_child_with({"REDOP_WIRE=int8", "REDOP_POLICY=fast"}, {"forwarded=2"}))
        return;
    fake::world().has_peer_path = false;
    EXPECT_NCCL(init(to_a));
    EXPECT_EQ(fake::world().ops_given, 6);
    for (redop_type_t type : {REDOP_BF16, REDOP_F16}) {
        for (int op : {NCCL_OP_SUM, NCCL_OP_AVG}) {
            std::memcpy(in, oracle::encode_all(type, {127, 1.25}).data(), 4);
            EXPECT_NCCL(allreduce(a, 2, type, op));
            const auto *got = reinterpret_cast<const unsigned char *>(out);
            EXPECT_EQ(oracle::Bytes(got, got + 4), oracle::encode_all(type, {127, 1}));
        }
    }
    fake::trace();
    EXPECT_NCCL(allreduce(a, 3));
    EXPECT_NCCL(allreduce(a, 4, REDOP_BF16, NCCL_OP_MAX));
    EXPECT_TRACE("nccl[allreduce:3] nccl[allreduce:4]");
}

TEST_F(Settings, OffServesOnlyCustomOps) {
    if (!in_child_with({"REDOP_POLICY=off", "REDOP_MAP=sum=absmax"},
                       {"REDOP_MAP has no effect", "forwarded=1"}))
        return;
    void *window;
    EXPECT_NCCL(allreduce(a, 1));
    EXPECT_NCCL(ncclCommWindowRegister(&a, in, sizeof in, &window, NCCL_SYMMETRIC));
    EXPECT_NCCL(custom_call(a));
    EXPECT_TRACE("nccl[allreduce:1] nccl[register] set-up redop[band:9]");
}

TEST_F(Settings, AMapReplacesOpsByNameOrFileForAllTypesOrOne) {
    sandbox::Folder folder;
    std::string file =
        folder.write("negated.c", "REDOP_FN T prepare(T x, int rank) { return -x; }\n"
                                  "REDOP_FN T combine(T a, T b) { return a + b; }\n");
    if (!in_child_with({"REDOP_MAP=max=absmax,max:f16=max_nan,min=logsumexp,sum:f32=" + file}, {}))
        return;
    EXPECT_NCCL(allreduce(a, 1));
    EXPECT_EQ(out[0], -3);
    allreduce(a, 2, REDOP_F64);
    allreduce(a, 3, REDOP_I32, NCCL_OP_MAX);
    allreduce(a, 4, REDOP_F16, NCCL_OP_MAX);
    allreduce(a, 5, REDOP_I32, NCCL_OP_MIN);
    EXPECT_TRACE(
        "set-up redop[negated:1] redop[sum:2] redop[absmax:3] redop[max_nan:4] nccl[allreduce:5]");
}

TEST_F(Settings, AMappedOpMustFitTheProgramsBuffersAndArguments) {
    if (!in_child_with({"REDOP_MAP=max=argmax,min=premulsum"},
                       {"\"argmax\" cannot replace max on f32", "needs 4 bytes of arguments"}))
        return;
    for (int op : {NCCL_OP_MAX, NCCL_OP_MAX, NCCL_OP_MIN})
        EXPECT_EQ(allreduce(a, 1, REDOP_F32, op), NCCL_INVALID_USAGE);
    EXPECT_NCCL(allreduce(a, 1));
    EXPECT_TRACE("set-up refuse refuse refuse redop[sum:1]");
}

TEST_F(Settings, MappedOpsAreLoadedWithTheCommunicatorAndOffLoadsNothing) {
    if (!in_child_with({"REDOP_MAP=max:f32=max_nan,avg:i32=avg", "REDOP_POLICY=fast"}, {}) &&
        !in_child_with({"REDOP_POLICY=off"}, {}))
        return;
    EXPECT_NCCL(init(to_a));
    EXPECT_TRACE(getenv("REDOP_MAP") ? "nccl[init] set-up" : "nccl[init]");
    EXPECT_EQ(fake::world().ops_given, getenv("REDOP_MAP") ? 2 : 0);
}

TEST_F(Settings, ABadValueFailsReductionsAndNamesTheGoodOnes) {
    if (!in_child_with({"REDOP_POLICY=quick"}, {"exact"}) &&
        !in_child_with({"REDOP_MAP=max=nan_max"}, {"redop: REDOP_MAP"}))
        return;
    for (int type : {REDOP_F32, REDOP_I32})
        EXPECT_EQ(allreduce(a, 1, type), NCCL_INVALID_ARGUMENT);
    EXPECT_NCCL(send(a, 1));
    EXPECT_TRACE("set-up nccl[send:1]");
}

// Set-up is where the other ranks wait, and where they learn of it.
TEST_F(Settings, ARankThatCannotMakeItsOpStillJoinsInSetUp) {
    if (!in_child_with({"REDOP_MAP=max=/nonexistent/op.c"}, {"cannot read the op file"}))
        return;
    EXPECT_EQ(allreduce(a, 1, REDOP_I32), NCCL_INVALID_ARGUMENT);
    EXPECT_EQ(allreduce(a, 0), NCCL_INVALID_ARGUMENT);
    EXPECT_TRACE("") << "other ranks may have forwarded those";

    fake::world().awaited = 2;
    fake::world().set_up = REDOP_MISMATCH;
    ncclGroupStart();
    for (ncclComm *comm : {&a, &b}) {
        EXPECT_NCCL(send(*comm, 1));
        EXPECT_EQ(allreduce(*comm, 1), NCCL_INVALID_ARGUMENT);
    }
    EXPECT_TRACE("");
    EXPECT_EQ(ncclGroupEnd(), NCCL_INVALID_ARGUMENT);
    EXPECT_TRUE(last_error_has("cannot read the op file"));
    EXPECT_EQ(allreduce(a, 1), NCCL_INVALID_ARGUMENT);
    EXPECT_TRACE("set-up set-up");
}

TEST_F(Settings, ARankWithABadValueMeetsTheOthersAtAWindowUnlessThePolicyIsOff) {
    if (!in_child_with({"REDOP_SCRATCH=lots"}, {"REDOP_SCRATCH"}) &&
        !in_child_with({"REDOP_SCRATCH=lots", "REDOP_POLICY=Off"}, {"REDOP_SCRATCH"}))
        return;
    void *window;
    fake::world().set_up = REDOP_INVALID;
    EXPECT_NCCL(ncclCommWindowRegister(&a, in, sizeof in, &window, NCCL_SYMMETRIC));
    EXPECT_TRACE(getenv("REDOP_POLICY") ? "nccl[register]" : "nccl[register] set-up-peer");
    EXPECT_EQ(allreduce(a, 1), NCCL_INVALID_ARGUMENT);
    EXPECT_TRACE("");
}

} // namespace
