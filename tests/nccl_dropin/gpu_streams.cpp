// NCCL's rules on groups, streams and graphs. The order across streams and graphs is libredop.so's.
#include <thread>

#include "nccl_dropin/clique.h"

namespace {

constexpr size_t count = 1000, bytes = 2 * count, spare = 4 << 20;

ncclResult_t sum(const Clique &c, int r, const char *from, char *to, cudaStream_t stream) {
    return ncclAllReduce(from, to, count, ncclBfloat16, ncclSum, c.comms[r], stream);
}

// Every rank holds the first sum, and then those are summed.
Bytes summed_twice(const std::vector<Bytes> &sources) {
    return oracle::fold(bf16_sum,
                        std::vector<Bytes>(sources.size(), oracle::fold(bf16_sum, sources)));
}

class Graphs {
public:
    Graphs(const Clique &c, const std::function<void()> &calls) {
        for (const gpu::Stream &stream : c.streams)
            gpu::check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        calls();
        std::vector<cudaGraph_t> graphs(c.size());
        for (int r = 0; r < c.size(); r++)
            gpu::check(cudaStreamEndCapture(c.streams[r], &graphs[r]));
        for (int r = 0; r < c.size(); r++) {
            gpu::On device(c.device(r));
            cudaGraph_t graph = graphs[r];
            gpu::check(cudaGraphInstantiate(&ready_.emplace_back(), graph, 0));
            gpu::check(cudaGraphDestroy(graph));
            gpu::check(cudaGraphUpload(ready_.back(), c.streams[r]));
        }
        c.wait();
    }
    ~Graphs() {
        for (cudaGraphExec_t graph : ready_)
            cudaGraphExecDestroy(graph);
    }
    Graphs(const Graphs &) = delete;
    void launch(const std::deque<gpu::Stream> &streams) const {
        for (size_t r = 0; r < ready_.size(); r++)
            gpu::check(cudaGraphLaunch(ready_[r], streams[r]));
    }

private:
    std::vector<cudaGraphExec_t> ready_;
};

void follow(int device, cudaStream_t follower, cudaStream_t leader) {
    gpu::On on(device);
    cudaEvent_t event;
    gpu::check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    gpu::check(cudaEventRecord(event, leader));
    gpu::check(cudaStreamWaitEvent(follower, event));
    gpu::check(cudaEventDestroy(event));
}

TEST(AnyPath, TheFirstGroupMayNestAndMixSendsAndCommunicators) {
    Clique c, other(2);
    auto sources = c.load(bf16_sum, count), others = other.load(bf16_sum, count, 2);
    ASSERT_NCCL(c.grouped([&](int r) {
        char *landing = c.out[r].data() + spare;
        EXPECT_NCCL(
            ncclSend(c.in[r].data(), bytes, ncclUint8, (r + 1) % 3, c.comms[r], c.streams[r]));
        EXPECT_NCCL(ncclGroupStart());
        EXPECT_NCCL(c.allreduce(r, count, REDOP_BF16));
        EXPECT_NCCL(ncclGroupEnd());
        EXPECT_NCCL(ncclRecv(landing, bytes, ncclUint8, (r + 2) % 3, c.comms[r], c.streams[r]));
        EXPECT_NCCL(ncclBroadcast(c.in[r].data(), landing + bytes, bytes, ncclUint8, 2, c.comms[r],
                                  c.streams[r]));
        EXPECT_NCCL(r < 2 ? other.allreduce(r, count, REDOP_BF16) : ncclSuccess);
    }));
    c.expect_everywhere(oracle::fold(bf16_sum, sources));
    other.expect_everywhere(oracle::fold(bf16_sum, others));
    for (int r = 0; r < 3; r++) {
        EXPECT_TRUE(c.out[r].read(spare, bytes) == sources[(r + 2) % 3]);
        EXPECT_TRUE(c.out[r].read(spare + bytes, bytes) == sources[2]);
    }

    // Rank 1 receives only after its sum, so rank 0's send must not come before its own. These
    // threads have not set a device. They take turns, because ranks in one context share hardware
    // queues: NCCL's work behind one rank's sum could hold back another's.
    sources = c.load(bf16_sum, count, 3);
    c.threaded([&](int r) { EXPECT_NCCL(r ? c.allreduce(r, count, REDOP_BF16) : ncclSuccess); });
    std::thread([&] {
        ncclGroupStart();
        ncclSend(c.in[0].data(), bytes, ncclUint8, 1, c.comms[0], c.streams[0]);
        EXPECT_NCCL(c.allreduce(0, count, REDOP_BF16));
        EXPECT_NCCL(ncclGroupEnd());
        EXPECT_NCCL(
            ncclRecv(c.out[1].data() + spare, bytes, ncclUint8, 0, c.comms[1], c.streams[1]));
    }).join();
    c.expect_everywhere(oracle::fold(bf16_sum, sources));
    EXPECT_TRUE(c.out[1].read(spare, bytes) == sources[0]);
}

TEST(Groups, ARefusedOrSimulatedGroupRunsNothing) {
    Clique &c = Clique::shared();
    c.load(bf16_sum, count);
    auto with_last_call = [&](const std::function<void()> &last) {
        return c.grouped([&](int r) {
            c.allreduce(r, count, REDOP_BF16);
            if (r == 2)
                last();
        });
    };
    EXPECT_EQ(with_last_call(
                  [&] { ncclSend(c.in[0].data(), 1, ncclUint8, 7, c.comms[0], c.streams[0]); }),
              ncclInvalidArgument);
    EXPECT_EQ(with_last_call([&] { sum(c, 0, nullptr, c.out[0].data(), c.streams[0]); }),
              ncclInvalidArgument);
    EXPECT_TRUE(last_error_has("send buffer is NULL"));

    ncclSimInfo_t estimate = NCCL_SIM_INFO_INITIALIZER;
    ncclGroupStart();
    for (int r = 0; r < 3; r++)
        c.allreduce(r, count, REDOP_BF16);
    EXPECT_NCCL(ncclGroupSimulateEnd(&estimate));
    EXPECT_GT(estimate.estimatedTime, 0);
    c.expect_everywhere(Bytes(bytes));
    c.expect_good_sum();
}

TEST(AnyPath, CallsOnDifferentStreamsRunInOrder) {
    Clique &c = Clique::shared();
    c.expect_good_sum();
    const auto &second = c.spare_streams;
    auto sources = c.load(bf16_sum, count, 4);
    for (const gpu::Stream &stream : c.streams)
        delay(stream);
    ASSERT_NCCL(
        c.grouped([&](int r) { sum(c, r, c.in[r].data(), c.out[r].data(), c.streams[r]); }));
    ASSERT_NCCL(c.grouped([&](int r) { sum(c, r, c.out[r].data(), c.out[r].data(), second[r]); }));
    for (const gpu::Stream &stream : second)
        stream.wait();
    c.expect_everywhere(summed_twice(sources));
}

// The inputs arrive late on the stream of the forwarded call, which alone is waited for.
TEST(Groups, AGroupIsOneOperationOnAllItsStreams) {
    Clique &c = Clique::shared();
    const auto &second = c.spare_streams;
    for (int pass = 0; pass < 2; pass++) { // NCCL connects in the first, which takes a while
        auto sources = c.load(bf16_sum, count, 5 + pass);
        for (int r = 0; r < 3; r++) {
            delay(second[r]);
            gpu::check(cudaMemcpyAsync(c.out[r].data(), c.in[r].data(), bytes, cudaMemcpyDefault,
                                       second[r]));
        }
        ASSERT_NCCL(c.grouped([&](int r) {
            sum(c, r, c.out[r].data(), c.out[r].data(), c.streams[r]);
            ncclBcast(c.in[r].data() + spare, 1, ncclUint8, 0, c.comms[r], second[r]);
        }));
        for (int r = 0; r < 3; r++) {
            second[r].wait();
            EXPECT_TRUE(c.out[r].read(0, bytes) == oracle::fold(bf16_sum, sources));
        }
    }
}

TEST(AnyPath, AGraphMayHoldTheFirstCallAndReplaysNewData) {
    Clique c;
    Graphs graphs(c, [&] {
        EXPECT_NCCL(c.grouped([&](int r) {
            ncclBcast(c.in[r].data() + spare, 1, ncclUint8, 0, c.comms[r], c.streams[r]);
            c.allreduce(r, count, REDOP_BF16);
        }));
    });
    EXPECT_EQ(c.path(), route() + "-one-shot");
    for (int replay = 0; replay < 3; replay++) {
        auto sources = c.load(bf16_sum, count, 10 + replay);
        delay(c.streams[replay]);
        graphs.launch(c.streams);
        c.expect_everywhere(oracle::fold(bf16_sum, sources));
    }
    c.expect_good_sum();
}

TEST(Graphs, CallsOnTwoStreamsOfOneCaptureRunInOrder) {
    Clique &c = Clique::shared();
    const auto &second = c.spare_streams;
    Graphs graphs(c, [&] {
        for (int r = 0; r < 3; r++) {
            follow(c.device(r), second[r], c.streams[r]);
            delay(c.streams[r]);
        }
        EXPECT_NCCL(
            c.grouped([&](int r) { sum(c, r, c.in[r].data(), c.out[r].data(), c.streams[r]); }));
        EXPECT_NCCL(
            c.grouped([&](int r) { sum(c, r, c.out[r].data(), c.out[r].data(), second[r]); }));
        for (int r = 0; r < 3; r++)
            follow(c.device(r), c.streams[r], second[r]);
    });
    auto sources = c.load(bf16_sum, count, 20);
    graphs.launch(c.streams);
    c.expect_everywhere(summed_twice(sources));
}

TEST(Graphs, ReplaysAndPlainCallsOnOtherStreamsRunInOrder) {
    Clique &c = Clique::shared();
    const auto &late = c.spare_streams;
    auto first = [&](const std::deque<gpu::Stream> &on) {
        EXPECT_NCCL(c.grouped([&](int r) { sum(c, r, c.in[r].data(), c.out[r].data(), on[r]); }));
    };
    auto second = [&] {
        EXPECT_NCCL(
            c.grouped([&](int r) { sum(c, r, c.out[r].data(), c.out[r].data(), c.streams[r]); }));
    };
    Graphs first_graph(c, [&] { first(c.streams); }), second_graph(c, second);
    for (int captured = 1; captured < 4; captured++) {
        SCOPED_TRACE(captured);
        auto sources = c.load(bf16_sum, count, 30 + captured);
        for (const gpu::Stream &stream : late)
            delay(stream);
        captured & 1 ? first_graph.launch(late) : first(late);
        captured & 2 ? second_graph.launch(c.streams) : second();
        for (const gpu::Stream &stream : late)
            stream.wait();
        c.expect_everywhere(summed_twice(sources));
    }
}

// CUDA lets no edge be removed from a graph that allocates.
TEST(Graphs, APlainCallFollowsTheLastCallOfAReplay) {
    Clique &c = Clique::shared();
    auto sum_outputs = [&](const std::deque<gpu::Stream> &on) {
        EXPECT_NCCL(c.grouped([&](int r) { sum(c, r, c.out[r].data(), c.out[r].data(), on[r]); }));
    };
    for (bool allocates : {false, true}) {
        SCOPED_TRACE(allocates);
        Graphs graphs(c, [&] {
            sum_outputs(c.streams);
            sum_outputs(c.streams);
            for (int r = 0; allocates && r < c.size(); r++) {
                gpu::On device(c.device(r));
                void *memory;
                gpu::check(cudaMallocAsync(&memory, bytes, c.streams[r]));
                gpu::check(cudaFreeAsync(memory, c.streams[r]));
            }
            for (const gpu::Stream &stream : c.streams)
                delay(stream);
            EXPECT_NCCL(c.grouped(
                [&](int r) { sum(c, r, c.in[r].data(), c.out[r].data(), c.streams[r]); }));
        });
        auto sources = c.load(bf16_sum, count, 40 + allocates);
        graphs.launch(c.streams);
        sum_outputs(c.spare_streams);
        for (const gpu::Stream &stream : c.spare_streams)
            stream.wait();
        c.expect_everywhere(summed_twice(sources));
    }
}

TEST(Graphs, AGroupMayNotBeHalfCaptured) {
    Clique &c = Clique::shared();
    c.expect_good_sum();
    Graphs nothing(c, [&] {
        EXPECT_EQ(c.grouped([&](int r) {
            c.allreduce(r, count, REDOP_BF16);
            sum(c, r, c.in[r].data(), c.out[r].data(), c.spare_streams[r]);
        }),
                  ncclInvalidUsage);
    });
    EXPECT_TRUE(last_error_has("same graph capture"));
    c.expect_good_sum();
}

} // namespace
