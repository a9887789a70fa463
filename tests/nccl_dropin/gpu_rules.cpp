// NCCL's rules, on two ranks. Rank r's input is r + 1 throughout, so a sum is 3.
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <thread>

#include "nccl_dropin/gpu_ranks.h"
#include "support/known_cases.h"
#include "support/sandbox.h"

using namespace ranks;
using namespace std::chrono_literals;

namespace {

constexpr size_t SMALL = 1000, LARGE = 4 << 20;

void fill(void *buffer, size_t count, float value) {
    gpu::copy(buffer, std::vector<float>(count, value).data(), 4 * count);
}

testing::AssertionResult holds(const void *buffer, size_t count, float value) {
    std::vector<float> got(count);
    gpu::copy(got.data(), buffer, 4 * count);
    for (size_t i = 0; i < count; i++)
        if (got[i] != value)
            return testing::AssertionFailure() << got[i] << " at " << i << ", not " << value;
    return testing::AssertionSuccess();
}

class Rules : public testing::Test {
protected:
    const int me = rank();
    gpu::Stream stream, other;
    gpu::Buffer memory{12 * LARGE};
    float *const in = reinterpret_cast<float *>(memory.data()), *const out = in + LARGE;

    void SetUp() override { load(); }
    void load() const { fill(in, LARGE, static_cast<float>(me + 1)); }

    ncclResult_t sum(ncclComm_t comm, size_t count, cudaStream_t on, size_t at = 0) const {
        return settle(comm, ncclAllReduce(in + at, in + at, count, ncclFloat, ncclSum, comm, on));
    }
    ncclResult_t gather(ncclComm_t comm, cudaStream_t on, const float *from, float *to) const {
        return settle(comm, ncclAllGather(from, to, SMALL, ncclFloat, comm, on));
    }

    // NCCL's own first calls connect, and may wait for the device. Integer sums are NCCL's.
    void connect(ncclComm_t comm) const {
        for (size_t count : {SMALL, LARGE}) {
            settle(comm, ncclAllReduce(out, out, count, ncclInt32, ncclSum, comm, stream));
            settle(comm, ncclReduce(out, out, count, ncclInt32, ncclSum, 0, comm, stream));
        }
        gather(comm, stream, in, out);
        ncclGroupStart();
        ncclSend(in, 1, ncclFloat, 1 - me, comm, stream);
        ncclRecv(out, 1, ncclFloat, 1 - me, comm, stream);
        ASSERT_NCCL(settle(comm, ncclGroupEnd()));
        stream.wait();
    }

    void expect_sums(ncclComm_t comm) const {
        for (size_t count : {SMALL, LARGE}) {
            load();
            ASSERT_NCCL(sum(comm, count, stream));
            stream.wait();
            EXPECT_TRUE(holds(in, count, 3));
            EXPECT_TRUE(served(comm));
        }
        load();
    }

    // Runs `first` on a stream that is held back, and `second` on a free one.
    void overtake(const std::function<void(cudaStream_t)> &first,
                  const std::function<void(cudaStream_t)> &second) const {
        load();
        fill(out, 4 * SMALL, 0);
        Gate gate(stream);
        first(stream);
        second(other);
        std::this_thread::sleep_for(30ms);
        EXPECT_TRUE(gate.open()) << "a call waited for the device";
        stream.wait();
        other.wait();
    }
};

using AnyPath = Rules;
using Order = Rules;
using Creation = Rules;
using Settings = Rules;
using Refusals = Rules;

TEST_F(Rules, AWindowMayStartAtAnotherOffsetOnEachRank) {
    Comm comm;
    void *whole;
    ncclWindow_t window;
    const size_t half = 1 << 20;
    ASSERT_NCCL(ncclMemAlloc(&whole, 8 * half));
    float *own = static_cast<float *>(whole) + me * half,
          *rest = static_cast<float *>(whole) + (1 - me) * half;
    fill(own, half, static_cast<float>(me + 1));
    fill(rest, half, -7);
    ASSERT_NCCL(ncclCommWindowRegister(comm, own, 4 * half, &window, NCCL_WIN_COLL_SYMMETRIC));
    if (!is_stock()) { // NCCL's own symmetric kernels take the offsets to be equal.
        ASSERT_NCCL(ncclAllReduce(own, own, half, ncclFloat, ncclSum, comm, stream));
        stream.wait();
        MPI_Barrier(MPI_COMM_WORLD);
        EXPECT_TRUE(holds(own, half, 3));
        EXPECT_TRUE(holds(rest, half, -7));
        EXPECT_TRUE(served(comm, "peer-staged"));
    }
    EXPECT_NCCL(ncclCommWindowDeregister(comm, window));
    EXPECT_NCCL(ncclMemFree(whole));
}

TEST_F(Order, ServedAndForwardedCallsKeepItOnAnyStreamsAndInGraphs) {
    for (int blocking : {1, 0}) {
        ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
        config.blocking = blocking;
        Comm comm(config);
        connect(comm);
        using Call = std::function<void(cudaStream_t)>;
        const Call sums = [&](cudaStream_t on) { EXPECT_NCCL(sum(comm, SMALL, on)); };
        const Call gathers = [&](cudaStream_t on) { EXPECT_NCCL(gather(comm, on, in, out)); };
        auto expect_both_orders = [&](const Call &served_call, const Call &forwarded) {
            overtake(served_call, forwarded);
            EXPECT_TRUE(holds(out, 2 * SMALL, 3));
            overtake(forwarded, served_call);
            EXPECT_TRUE(holds(out, SMALL, 1) && holds(out + SMALL, SMALL, 2));
        };
        expect_both_orders(sums, gathers);
        if (!blocking)
            continue;
        Graph of_sum(stream, [&] { sums(stream); }), of_gather(stream, [&] { gathers(stream); });
        const Call replays_sum = [&](cudaStream_t on) { of_sum.launch(on); };
        const Call replays_gather = [&](cudaStream_t on) { of_gather.launch(on); };
        of_sum.launch(stream); // A graph's first launch may wait for the device.
        of_gather.launch(stream);
        stream.wait();
        expect_both_orders(replays_sum, gathers);
        expect_both_orders(sums, replays_gather);
        expect_both_orders(replays_sum, replays_gather);

        Graph forked(stream, [&] {
            follow(other, stream);
            gpu::delay(stream);
            sums(stream);
            gathers(other);
            follow(stream, other);
        });
        load();
        forked.launch(stream);
        stream.wait();
        EXPECT_TRUE(holds(out, 2 * SMALL, 3));
        EXPECT_TRUE(served(comm));
    }
}

TEST_F(Order, CommunicatorsThatShareResourcesKeepItWithEachOther) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.splitShare = 1;
    Comm parent(config);
    ncclComm_t made;
    ASSERT_NCCL(ncclCommSplit(parent, 0, me, &made, nullptr));
    Comm child(made);
    connect(parent);
    connect(child);
    using Call = std::function<void(cudaStream_t)>;
    const Call sums = [&](cudaStream_t on) { EXPECT_NCCL(sum(child, SMALL, on)); };
    const Call gathers = [&](cudaStream_t on) { EXPECT_NCCL(gather(parent, on, in, out)); };
    overtake(sums, gathers);
    EXPECT_TRUE(holds(out, 2 * SMALL, 3));
    overtake(gathers, sums);
    EXPECT_TRUE(holds(out, SMALL, 1) && holds(out + SMALL, SMALL, 2));
    Graph of_sum(stream, [&] { sums(stream); });
    of_sum.launch(stream); // A graph's first launch may wait for the device.
    stream.wait();
    overtake([&](cudaStream_t on) { of_sum.launch(on); }, gathers);
    EXPECT_TRUE(holds(out, 2 * SMALL, 3) && served(child));
}

TEST_F(Rules, AGroupOfGradientsIsOneKernelOnAnyStreams) {
    constexpr size_t calls = 100;
    Comm comm;
    connect(comm);
    for (size_t count : {1 << 10, 32 << 10}) {
        auto group = [&] {
            follow(other, stream);
            ncclGroupStart();
            for (size_t i = 0; i < calls; i++)
                ncclAllReduce(in + i * count, in + i * count, count, ncclFloat, ncclSum, comm,
                              i % 2 ? other : stream);
            EXPECT_NCCL(ncclGroupEnd());
            follow(stream, other);
        };
        load();
        group();
        Graph graph(stream, group);
        EXPECT_TRUE(is_stock() || graph.nodes(cudaGraphNodeTypeKernel).size() == 1);
        graph.launch(stream);
        stream.wait();
        EXPECT_TRUE(holds(in, calls * count, 6) && served(comm));
    }
}

// NCCL launches a group's communicators in an order of its own.
TEST_F(Order, RanksMayListAGroupsCommunicatorsDifferently) {
    Comm first, second;
    const ncclComm_t comms[] = {first, second};
    for (cudaStream_t on : {cudaStream_t(stream), cudaStreamLegacy}) {
        load();
        ncclGroupStart();
        for (int i : {me, 1 - me})
            ncclAllReduce(in + i * SMALL, in + i * SMALL, SMALL, ncclFloat, ncclSum, comms[i], on);
        ASSERT_NCCL(ncclGroupEnd());
        gpu::check(cudaStreamSynchronize(on));
        EXPECT_TRUE(holds(in, 2 * SMALL, 3));
    }
    EXPECT_TRUE(served(first) && served(second));
}

// Rank 0's receive is on the device throughout, since rank 1 sends only afterwards.
TEST_F(AnyPath, NoFirstCallOfAnyOpTypeOrSizeWaitsForTheDevice) {
    Comm pending, comm;
    connect(pending);
    connect(comm);
    auto send_or_receive = [&] {
        ASSERT_NCCL(me ? ncclSend(out + LARGE, 1, ncclFloat, 0, pending, other)
                       : ncclRecv(out + LARGE, 1, ncclFloat, 1, pending, other));
    };
    if (me == 0)
        send_or_receive();
    const std::pair<ncclRedOp_t, long double> results[] = {
        {ncclSum, 3}, {ncclProd, 2}, {ncclMax, 2}, {ncclMin, 1}, {ncclAvg, 1.5}, {ncclNumOps, 6}};
    for (redop_type_t type :
         {REDOP_F32, REDOP_BF16, REDOP_F16, REDOP_F64, REDOP_E4M3, REDOP_E5M2}) {
        if (oracle::size_of(type) == 1 && gpu::sm() < 90 && is_stock())
            continue;
        const auto theirs = static_cast<ncclDataType_t>(type);
        const size_t most = 4 * LARGE / oracle::size_of(type), seen = 4099;
        memory.write(repeated(oracle::encode(type, me + 1), most));
        for (auto [op, result] : results) {
            oracle::Bytes two = oracle::encode(type, 2);
            const bool scales = op == ncclNumOps;
            EXPECT_NCCL(scales ? ncclRedOpCreatePreMulSum(&op, two.data(), theirs,
                                                          ncclScalarHostImmediate, comm)
                               : ncclSuccess);
            for (size_t count : {seen, most}) {
                ASSERT_NCCL(ncclAllReduce(in, out, count, theirs, op, comm, stream));
                stream.wait();
                EXPECT_TRUE(
                    memory.read(4 * LARGE + (count - seen) * two.size(), seen * two.size()) ==
                    repeated(oracle::encode(type, result), seen))
                    << redop_type_name(type) << ", op " << op << ", " << count;
                EXPECT_TRUE(served(comm));
            }
            EXPECT_NCCL(scales ? ncclRedOpDestroy(op, comm) : ncclSuccess);
        }
    }
    ncclComm_t alone; // A new rank count, whose own kernels cannot be loaded now.
    ASSERT_NCCL(ncclCommSplit(comm, me, 0, &alone, nullptr));
    Comm child(alone);
    load();
    if (!is_stock()) { // NCCL loads its one-rank kernel on first use.
        ASSERT_NCCL(ncclAllReduce(in, out, SMALL, ncclFloat, ncclAvg, child, stream));
        stream.wait();
        EXPECT_TRUE(holds(out, SMALL, static_cast<float>(me + 1)));
        EXPECT_TRUE(served(child, "local"));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (me == 1)
        send_or_receive();
    other.wait();
}

TEST_F(AnyPath, AReduceScatterMayWriteOverTheStartOfItsInput) {
    Comm comm;
    for (size_t count : {SMALL, LARGE / 2}) {
        fill(in, count, static_cast<float>(me + 1));
        fill(in + count, count, static_cast<float>(10 * (me + 1)));
        ASSERT_NCCL(ncclReduceScatter(in, in, count, ncclFloat, ncclSum, comm, stream));
        stream.wait();
        EXPECT_TRUE(holds(in, count, me ? 30 : 3));
        EXPECT_TRUE(served(comm));
    }
}

TEST_F(Creation, ChildrenThatShareResourcesMayStartInOneGroup) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.splitShare = 1;
    Comm parent(config);
    ncclComm_t made[2];
    for (ncclComm_t &child : made)
        ASSERT_NCCL(ncclCommSplit(parent, 0, me, &child, nullptr));
    Comm first(made[0]), second(made[1]);
    ncclGroupStart();
    sum(first, SMALL, stream);
    sum(second, SMALL, stream, SMALL);
    ASSERT_NCCL(ncclGroupEnd());
    stream.wait();
    EXPECT_TRUE(holds(in, 2 * SMALL, 3));
    EXPECT_TRUE(served(first) && served(second));
}

TEST_F(Creation, OneRankMayGroupWhatAnotherMakesInTurn) {
    const ncclUniqueId ids[] = {new_id(), new_id()};
    ncclComm_t made[4];
    ASSERT_NCCL(me ? ncclSuccess : ncclGroupStart());
    for (int i : {me, 1 - me})
        ASSERT_NCCL(ncclCommInitRank(&made[i], 2, ids[i], me));
    ASSERT_NCCL(me ? ncclSuccess : ncclGroupEnd());
    ASSERT_NCCL(me ? ncclSuccess : ncclGroupStart());
    for (int i : {me, 1 - me})
        ASSERT_NCCL(ncclCommSplit(made[i], 0, me, &made[2 + i], nullptr));
    ASSERT_NCCL(me ? ncclSuccess : ncclGroupEnd());
    for (ncclComm_t comm : made)
        expect_sums(Comm(comm));
}

TEST_F(Creation, ThreadsMayMakeCommunicatorsAtOnce) {
    const ncclUniqueId ids[] = {new_id(), new_id(), new_id()};
    ncclComm_t made[3];
    std::vector<std::thread> threads;
    for (int i : {2 * me, 1, 2 - 2 * me})
        threads.emplace_back([&, i] {
            gpu::check(cudaSetDevice(gpu::of_rank(me)));
            EXPECT_NCCL(ncclCommInitRank(&made[i], 2, ids[i], me));
        });
    for (std::thread &thread : threads)
        thread.join();
    for (ncclComm_t comm : made)
        expect_sums(Comm(comm));
}

// CTest runs this under NCCL_ALGO and NCCL_PROTO, and with NCCL_P2P_DISABLE and NCCL_P2P_LEVEL.
TEST_F(Settings, Sums) {
    Comm comm;
    if (!getenv("NCCL_P2P_LEVEL") || strcmp(getenv("NCCL_P2P_LEVEL"), "LOC") != 0)
        return expect_sums(comm);
    ASSERT_NCCL(sum(comm, SMALL, stream));
    stream.wait();
    EXPECT_TRUE(holds(in, SMALL, 3) && served(comm, "pcie"));
}

// With REDOP_WIRE=int8, on any number of ranks.
TEST_F(Settings, TheWireTakesNarrowSumsAndNothingElse) {
    Comm comm;
    constexpr size_t elements = 5000;
    const int group = getenv("TEST_LAYOUT") ? 2 : 1;
    for (auto [op, theirs] : {std::pair{oracle::Op{"avg", REDOP_BF16, false, {}, group}, ncclAvg},
                              {{"sum", REDOP_F16, false, {}, group}, ncclSum},
                              {{"sum", REDOP_F32}, ncclSum},
                              {{"max", REDOP_BF16}, ncclMax}}) {
        const auto sources = samples::sources(op, count(), elements, 1);
        memory.write(sources[me]);
        ASSERT_NCCL(ncclAllReduce(in, in, elements, static_cast<ncclDataType_t>(op.type), theirs,
                                  comm, stream));
        stream.wait();
        EXPECT_TRUE(oracle::matches(op, sources, memory.read(0, sources[me].size())) &&
                    served(comm))
            << op;
    }
}

// With CUDA_MODULE_LOADING=EAGER.
TEST_F(Settings, ALaterCommunicatorDoesNotWaitForTheProgramsOwnWork) {
    Comm comm;
    connect(comm);
    load();
    Gate gate(other);
    ncclComm_t alone;
    ASSERT_NCCL(ncclCommSplit(comm, me, 0, &alone, nullptr));
    EXPECT_TRUE(gate.open());
    Comm child(alone);
    ASSERT_NCCL(ncclAllReduce(in, out, SMALL, ncclFloat, ncclSum, child, stream));
    stream.wait();
    EXPECT_TRUE(holds(out, SMALL, static_cast<float>(me + 1)));
    EXPECT_TRUE(served(child, "local"));
}

// With NCCL_LAUNCH_ORDER_IMPLICIT=1.
TEST_F(Settings, NoCommunicatorOvertakesAnother) {
    Comm first, second;
    connect(first);
    connect(second);
    for (int forwarded = 0; forwarded < 3; forwarded++) {
        auto call = [&](ncclComm_t comm, cudaStream_t on, bool forwards, size_t at) {
            ASSERT_NCCL(forwards ? gather(comm, on, in, out) : sum(comm, SMALL, on, at));
        };
        Gate gate(stream);
        call(first, stream, forwarded == 1, SMALL);
        call(second, other, forwarded == 2, 2 * SMALL);
        std::this_thread::sleep_for(100ms);
        EXPECT_EQ(cudaStreamQuery(other), cudaErrorNotReady) << forwarded;
        MPI_Barrier(MPI_COMM_WORLD);
        EXPECT_TRUE(gate.open());
        other.wait();
        stream.wait();
    }
    EXPECT_TRUE(served(first) && served(second));
}

// With NCCL_GRAPH_MIXING_SUPPORT=0.
TEST_F(Settings, AGraphHasNoEventNodes) {
    Comm comm;
    connect(comm);
    Graph graph(stream, [&] {
        EXPECT_NCCL(sum(comm, SMALL, stream));
        EXPECT_NCCL(gather(comm, stream, in, out));
    });
    EXPECT_EQ(graph.nodes(cudaGraphNodeTypeWaitEvent).size(), 0U);
    EXPECT_EQ(graph.nodes(cudaGraphNodeTypeEventRecord).size(), 0U);
    graph.launch(stream);
    stream.wait();
    EXPECT_TRUE(holds(out, 2 * SMALL, 3) && served(comm));
}

// A child that is given no config takes its parent's.
TEST_F(Settings, KernelsKeepToTheConfigsBlocksAndTheRemoteDomain) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.maxCTAs = 2;
    Comm parent(config);
    ncclComm_t made;
    ASSERT_NCCL(ncclCommSplit(parent, 0, me, &made, nullptr));
    Comm child(made);
    expect_sums(child);
    Graph graph(stream, [&] { EXPECT_NCCL(sum(child, LARGE, stream)); });
    ASSERT_EQ(graph.nodes(cudaGraphNodeTypeKernel).size(), 1U);
    cudaGraphNode_t kernel = graph.nodes(cudaGraphNodeTypeKernel)[0];
    EXPECT_LE(gpu::blocks_of(kernel), 2U);
    cudaLaunchAttributeValue domain = {};
    gpu::check(cudaGraphKernelNodeGetAttribute(kernel, cudaLaunchAttributeMemSyncDomain, &domain));
    EXPECT_TRUE(gpu::sm() < 90 || domain.memSyncDomain == cudaLaunchMemSyncDomainRemote);
}

size_t occurrences(const std::string &text, const std::string &words) {
    size_t count = 0;
    for (size_t at = text.find(words); at != std::string::npos; at = text.find(words, at + 1))
        count++;
    return count;
}

// With REDOP_PATH=nccl. NCCL logs each communicator's config, so it shows redop's private one too.
TEST_F(Settings, ThePrivateCommunicatorUsesTheSameNetwork) {
    sandbox::Folder folder;
    const std::string log = folder.path() / "nccl.log";
    setenv("NCCL_DEBUG", "INFO", 1);
    setenv("NCCL_DEBUG_SUBSYS", "ENV", 1);
    setenv("NCCL_DEBUG_FILE", log.c_str(), 1);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.netName = "Socket";
    config.trafficClass = 5;
    expect_sums(Comm(config));
    for (const char *line : {"Net name set to Socket", "Traffic class set to 5"})
        EXPECT_EQ(occurrences(sandbox::read(log), line), is_stock() ? 1U : 2U)
            << sandbox::read(log);
}

// With REDOP_PATH=nccl. The child's rank 0 is not where NCCL_COMM_ID points, which here means that
// its port is taken.
TEST_F(Settings, NcclCommIdServesOnlyTheProgramsOwnCommunicator) {
    sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    auto listen_there = [&] {
        const int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
        socklen_t size = sizeof address;
        setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
        EXPECT_EQ(bind(listener, reinterpret_cast<sockaddr *>(&address), size), 0);
        EXPECT_EQ(listen(listener, 1), 0);
        getsockname(listener, reinterpret_cast<sockaddr *>(&address), &size);
        return listener;
    };
    if (me == 0)
        close(listen_there());
    MPI_Bcast(&address, sizeof address, MPI_BYTE, 0, MPI_COMM_WORLD);
    setenv("NCCL_COMM_ID", ("127.0.0.1:" + std::to_string(ntohs(address.sin_port))).c_str(), 1);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.splitShare = 1;
    Comm parent(config);
    const int taken = me == 0 ? listen_there() : -1;
    ncclComm_t child;
    ASSERT_NCCL(ncclCommSplit(parent, 0, -me, &child, nullptr));
    expect_sums(Comm(child));
    close(taken);
}

TEST_F(Refusals, WhatNcclRefusesTooMayBeTriedAgain) {
    Comm comm;
    if (me == 1) {
        EXPECT_EQ(ncclReduce(in, out, 1, ncclFloat, ncclSum, 2, comm, stream), ncclInvalidArgument);
        EXPECT_EQ(ncclAllReduce(in, out, 1, ncclFloat, ncclNumOps, comm, stream),
                  ncclInvalidArgument);
    }
    if (me == 1 && getenv("NCCL_CHECK_POINTERS")) {
        EXPECT_EQ(ncclAllReduce(nullptr, out, 1, ncclFloat, ncclSum, comm, stream),
                  ncclInvalidArgument);
    }
    expect_sums(comm);
}

// NCCL would fault on that rank, and leave the other waiting.
TEST_F(Refusals, ABadBufferOnOneRankEndsTheCallOnAll) {
    if (is_stock() || getenv("NCCL_CHECK_POINTERS"))
        return;
    Comm comm;
    EXPECT_EQ(ncclAllReduce(nullptr, out, SMALL, ncclFloat, ncclSum, comm, stream),
              ncclInvalidArgument);
    expect_sums(comm);
    EXPECT_EQ(ncclAllReduce(me ? nullptr : in, out, LARGE, ncclFloat, ncclSum, comm, stream),
              me ? ncclInvalidArgument : ncclSuccess);
    stream.wait();
    EXPECT_EQ(settle(comm), ncclRemoteError);
    EXPECT_NE(strstr(ncclGetLastError(comm), "rank 1 refused a call"), nullptr)
        << ncclGetLastError(comm);
    MPI_Barrier(MPI_COMM_WORLD);
    comm.abort();
}

} // namespace
