// What served, forwarded and custom calls compute on a real NCCL.
#include <climits>

#include "nccl_dropin/clique.h"
#include "support/known_cases.h"
#include "support/sandbox.h"

#if NCCL_VERSION_CODE < 23200 // the library may still be newer than its header
struct ncclCollConfig_t {
    size_t size = sizeof(ncclCollConfig_t);
    unsigned magic = 0xcafebeef, version = 23200;
    void *ext = nullptr;
    int minCTAs = INT_MIN, maxCTAs = INT_MIN, nvlsCTAs = INT_MIN, cgaClusterSize = INT_MIN;
    const char *algSelection = nullptr;
    int forceAlgSelection = 1, CTAPolicy = INT_MIN;
    uint64_t userProfilerTag = 0;
    cudaEvent_t launchCompletionEvent = nullptr;
};
#define NCCL_COLLCONFIG_INITIALIZER ncclCollConfig_t()
extern "C" ncclResult_t ncclAllReduceConfig(const void *, void *, size_t, ncclDataType_t,
                                            ncclRedOp_t, ncclComm_t, cudaStream_t,
                                            const ncclCollConfig_t *);
#endif

namespace {

int nccl_version() {
    int version = 0;
    ncclGetVersion(&version);
    return version;
}

void expect_all_three_collectives(const oracle::Op &op, ncclRedOp_t theirs, size_t share) {
    SCOPED_TRACE(testing::Message() << op << ", " << share << " a rank");
    Clique &c = Clique::shared();
    auto type = static_cast<ncclDataType_t>(op.type);
    size_t count = share * c.size(), share_bytes = share * oracle::size_of(op.type);
    auto sources = c.load(op, count);
    Bytes result = oracle::fold(op, sources);
    ASSERT_NCCL(c.grouped([&](int r) { c.allreduce(r, count, type, theirs); }));
    c.expect_everywhere(result);
    EXPECT_EQ(c.path().substr(0, 4), route());

    c.load(sources);
    ASSERT_NCCL(c.grouped([&](int r) {
        ncclReduce(c.in[r].data(), r == 1 ? c.out[r].data() : nullptr, count, type, theirs, 1,
                   c.comms[r], c.streams[r]);
        ncclReduceScatter(c.in[r].data(), c.in[r].data() + r * share_bytes, share, type, theirs,
                          c.comms[r], c.streams[r]);
    }));
    c.wait();
    EXPECT_TRUE(c.out[1].read(0, result.size()) == result);
    for (int r = 0; r < c.size(); r++)
        EXPECT_TRUE(
            oracle::matches(op, sources, c.in[r].read(r * share_bytes, share_bytes), r * share));
}

TEST(Results, EachBuiltInOpAndFloatTypeHasTheContractsBits) {
    const std::vector<std::pair<oracle::Op, ncclRedOp_t>> ops = {
        {{"sum", REDOP_E4M3}, ncclSum}, {{"prod", REDOP_F64}, ncclProd},
        {{"max", REDOP_E5M2}, ncclMax}, {{"min", REDOP_F32}, ncclMin},
        {{"avg", REDOP_BF16}, ncclAvg}, {{"avg", REDOP_F16}, ncclAvg},
        {{"sum", REDOP_F16}, ncclSum},  {bf16_sum, ncclSum}};
    for (const auto &[op, theirs] : ops)
        expect_all_three_collectives(op, theirs, 333);
}

TEST(AnyPath, LargeCallsHaveTheContractsBits) {
    expect_all_three_collectives(bf16_sum, ncclSum, 150001);
}

TEST(Results, FloatsThatNcclGetsWrongAreRight) {
    Clique &c = Clique::shared();
    int tried = 0;
    for (const KnownCase &known : known_cases()) {
        if (known.inputs.size() != 3 || !oracle::is_narrow(known.op.type))
            continue;
        SCOPED_TRACE(known.kind);
        c.load(known.inputs);
        size_t count = known.result.size() / oracle::size_of(known.op.type);
        ncclRedOp_t op = known.op.name == "avg" ? ncclAvg : ncclSum;
        ASSERT_NCCL(c.grouped([&](int r) { c.allreduce(r, count, known.op.type, op); }));
        c.expect_everywhere(known.result);
        tried++;
    }
    EXPECT_GE(tried, 5);
}

TEST(Results, IntegersStayNccls) {
    Clique c;
    c.load(std::vector<Bytes>(3, {100}));
    ASSERT_NCCL(c.grouped([&](int r) { c.allreduce(r, 1, REDOP_I8, ncclAvg); }));
    c.expect_everywhere({14});

    std::vector<ncclRedOp_t> ops(3);
    c.load(std::vector<Bytes>(3, {10}));
    ASSERT_NCCL(c.grouped([&](int r) {
        int8_t scalar = static_cast<int8_t>(r + 1);
        ncclRedOpCreatePreMulSum(&ops[r], &scalar, ncclInt8, ncclScalarHostImmediate, c.comms[r]);
        c.allreduce(r, 1, REDOP_I8, ops[r]);
        EXPECT_NCCL(ncclRedOpDestroy(ops[r], c.comms[r]));
    }));
    c.expect_everywhere({60});
    EXPECT_NCCL(c.allreduce(0, 0, REDOP_F32)); // one rank alone may make an empty call
    EXPECT_EQ(c.path(), "none");
}

// Rank 1's scalar is on the device, and arrives only just before the kernel runs.
TEST(AnyPath, PreMulSumTakesEachRanksScalarAtTheElementsWidth) {
    Clique &c = Clique::shared();
    for (redop_type_t type : {REDOP_BF16, REDOP_E4M3, REDOP_F32}) {
        const std::vector<long double> scalars = {0.5, -1.5, 3};
        oracle::Op op = {"premulsum", type};
        for (long double scalar : scalars)
            op.args.push_back(oracle::encode(REDOP_F32, scalar));
        auto sources = c.load(op, 777);
        gpu::On device(c.device(1));
        gpu::Buffer on_device(Bytes(oracle::size_of(type))),
            later(oracle::encode(type, scalars[1]));
        ASSERT_NCCL(c.grouped([&](int r) {
            ncclRedOp_t made;
            Bytes on_host = oracle::encode(type, scalars[r]);
            EXPECT_NCCL(ncclRedOpCreatePreMulSum(
                &made, r == 1 ? on_device.data() : static_cast<void *>(on_host.data()),
                static_cast<ncclDataType_t>(type),
                r == 1 ? ncclScalarDevice : ncclScalarHostImmediate, c.comms[r]));
            EXPECT_NCCL(c.allreduce(r, 777, type, made));
            EXPECT_NCCL(ncclRedOpDestroy(made, c.comms[r]));
            if (r == 1)
                gpu::check(cudaMemcpyAsync(on_device.data(), later.data(), later.size(),
                                           cudaMemcpyDefault, c.streams[r]));
        }));
        c.expect_everywhere(oracle::fold(op, sources));
    }
}

void expect_custom_op(const Clique &c, const oracle::Op &op) {
    auto sources = c.load(op, 500);
    ASSERT_NCCL(c.grouped([&](int r) {
        ncclRedOp_t handle;
        EXPECT_OK(redop_nccl_op_create(&handle, samples::create(op, r).get(), c.comms[r]));
        EXPECT_NCCL(c.allreduce(r, 500, op.type, handle));
        EXPECT_NCCL(ncclRedOpDestroy(handle, c.comms[r]));
    }));
    c.expect_everywhere(oracle::fold(op, sources));
}

TEST(Results, AnyRedopOpGoesThroughNcclsOwnFunctions) {
    expect_custom_op(Clique::shared(), {"bxor", REDOP_I32});
    expect_custom_op(Clique::shared(), {"argmax", REDOP_F32});
}

TEST(Results, ACustomOpThatReachesNcclItselfFailsOnEveryType) {
    Clique &c = Clique::shared();
    ncclRedOp_t handle;
    ASSERT_OK(redop_nccl_op_create(&handle, samples::create(bf16_sum).get(), c.comms[0]));
    for (int type = 0; type < ncclNumTypes; type++)
        EXPECT_EQ(pncclAllReduce(c.in[0].data(), c.out[0].data(), 8,
                                 static_cast<ncclDataType_t>(type), handle, c.comms[0],
                                 c.streams[0]),
                  ncclInvalidArgument)
            << type;
    EXPECT_EQ(c.allreduce(0, 8, REDOP_F16, handle), ncclInvalidArgument);
    EXPECT_TRUE(last_error_has("made for bf16"));
    EXPECT_NCCL(ncclRedOpDestroy(handle, c.comms[0]));
    EXPECT_EQ(c.allreduce(0, 8, REDOP_BF16, handle), ncclInvalidArgument);
    EXPECT_TRUE(last_error_has("unknown to this communicator"));
    c.expect_good_sum();
}

TEST(Results, OneRankKeepsItsTail) {
    Clique c(1);
    Bytes ones = repeated(oracle::encode(REDOP_BF16, 1), 1048584);
    c.load({ones});
    ASSERT_NCCL(c.allreduce(0, 1048584, REDOP_BF16, ncclAvg));
    c.expect_everywhere(ones);
    EXPECT_EQ(c.path(), "local");
}

TEST(Results, AConfigLimitsBlocksAndItsEventIsRecorded) {
    if (nccl_version() < 23200)
        GTEST_SKIP() << "the Config forms came with NCCL 2.32";
    Clique &c = Clique::shared();
    const size_t count = 50000; // not staged, unless it is held to one block
    c.expect_good_sum(count);
    const std::string unlimited = c.path();
    ASSERT_NE(unlimited, "peer-staged");
    ASSERT_NCCL(c.grouped([&](int r) { c.allreduce(r, 1, REDOP_I32); })); // NCCL connects now
    c.wait();
    auto sources = c.load(bf16_sum, count);
    std::vector<cudaEvent_t> events(3);
    for (int r = 0; r < 3; r++) {
        gpu::On device(c.device(r));
        gpu::check(cudaEventCreateWithFlags(&events[r], cudaEventDisableTiming));
    }
    delay(c.streams[0]);
    ASSERT_NCCL(c.grouped([&](int r) {
        ncclCollConfig_t config = NCCL_COLLCONFIG_INITIALIZER;
        config.maxCTAs = 1;
        config.launchCompletionEvent = events[r];
        EXPECT_NCCL(ncclAllReduceConfig(c.in[r].data(), c.out[r].data(), count, ncclBfloat16,
                                        ncclSum, c.comms[r], c.streams[r], &config));
        config.launchCompletionEvent = nullptr;
        char *word = c.in[r].data() + (4 << 20);
        EXPECT_NCCL(ncclAllReduceConfig(word, word, 1, ncclInt32, ncclSum, c.comms[r], c.streams[r],
                                        &config));
    }));
    EXPECT_EQ(cudaEventQuery(events[0]), cudaErrorNotReady);
    c.expect_everywhere(oracle::fold(bf16_sum, sources));
    EXPECT_EQ(c.path(), "peer-staged");
    for (cudaEvent_t event : events)
        gpu::check(cudaEventDestroy(event));
    c.expect_good_sum(count);
    EXPECT_EQ(c.path(), unlimited);
}

TEST(Results, SymmetricWindowsTakeTheNoCopyPathUntilDeregistered) {
    Clique c;
    const size_t count = 1 << 20;
    auto sources = samples::sources(bf16_sum, 3, count, 5);
    Bytes result = oracle::fold(bf16_sum, sources), got(result.size());
    std::vector<void *> memory(3);
    std::vector<ncclWindow_t> windows(3);
    for (int r = 0; r < 3; r++) {
        gpu::On device(c.device(r));
        ASSERT_NCCL(ncclMemAlloc(&memory[r], 2 * count));
    }
    auto expect_sum_by = [&](const char *path) {
        for (int r = 0; r < 3; r++)
            gpu::copy(memory[r], sources[r].data(), 2 * count);
        ASSERT_NCCL(c.grouped([&](int r) {
            ncclAllReduce(memory[r], memory[r], count, ncclBfloat16, ncclSum, c.comms[r],
                          c.streams[r]);
        }));
        c.wait();
        for (int r = 0; r < 3; r++) {
            gpu::copy(got.data(), memory[r], 2 * count);
            EXPECT_TRUE(got == result);
            EXPECT_EQ(c.path(r), path);
        }
    };
    ASSERT_NCCL(c.grouped([&](int r) {
        ncclCommWindowRegister(c.comms[r], memory[r], 2 * count, &windows[r],
                               NCCL_WIN_COLL_SYMMETRIC);
    }));
    expect_sum_by(windows[0] ? "peer-direct" : "peer-staged");
    for (int r = 0; r < 3; r++)
        EXPECT_NCCL(ncclCommWindowDeregister(c.comms[r], windows[r]));
    expect_sum_by("peer-staged");
    for (void *buffer : memory)
        EXPECT_NCCL(ncclMemFree(buffer));
}

// With REDOP_POLICY=fast, REDOP_PATH=nccl and REDOP_MAP=max=max_nan.
TEST(Fast, BuiltInOpsGoToNcclButMappedAndCustomOnesAreServed) {
    Clique c;
    auto expect_nccls_mean = [&] {
        c.load(std::vector<Bytes>(3, oracle::encode(REDOP_BF16, 7)));
        ASSERT_NCCL(c.grouped([&](int r) { c.allreduce(r, 1, REDOP_BF16, ncclAvg); }));
        c.wait();
        Bytes through_drop_in = c.out[0].read(0, 2);
        ASSERT_NCCL(c.grouped([&](int r) {
            pncclAllReduce(c.in[r].data(), c.out[r].data(), 1, ncclBfloat16, ncclAvg, c.comms[r],
                           c.streams[r]);
        }));
        c.expect_everywhere(through_drop_in);
    };
    expect_nccls_mean();
    EXPECT_EQ(c.path(), "none");
    c.load({oracle::encode(REDOP_F32, 1), oracle::encode(REDOP_F32, NAN),
            oracle::encode(REDOP_F32, 2)});
    ASSERT_NCCL(c.grouped([&](int r) { c.allreduce(r, 1, REDOP_F32, ncclMax); }));
    c.expect_everywhere(oracle::encode(REDOP_F32, NAN));
    EXPECT_EQ(c.path(), "nccl-one-shot");
    expect_custom_op(c, {"bxor", REDOP_I32});
    expect_nccls_mean();
}

} // namespace
