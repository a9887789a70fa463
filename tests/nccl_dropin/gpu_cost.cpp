// What the drop-in adds to a call: the median difference within pairs of batches.
#include <mpi.h>
#include <redop/nccl.h>

#include <algorithm>
#include <functional>

#include "nccl_dropin/spy.h"
#include "support/gpu.h"
#include "support/samples.h"

namespace {

using Call = std::function<void()>;

class Cost : public testing::Test {
protected:
    static void SetUpTestSuite() {
        int ranks;
        ncclUniqueId id;
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        MPI_Comm_size(MPI_COMM_WORLD, &ranks);
        gpu::check(cudaSetDevice(gpu::of_rank(rank)));
        ASSERT_EQ(rank == 0 ? ncclGetUniqueId(&id) : ncclSuccess, ncclSuccess);
        MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
        ASSERT_EQ(ncclCommInitRank(&comm, ranks, id, rank), ncclSuccess);
    }
    static void TearDownTestSuite() { EXPECT_EQ(ncclCommDestroy(comm), ncclSuccess); }

    // Microseconds a call: to the end of the stream, or only until the calls have returned.
    std::pair<double, double> compare(const char *what, const Call &direct, const Call &wrapped,
                                      bool on_host = false) {
        const int pairs = on_host ? 2001 : 101, calls = on_host ? 10 : 100;
        std::vector<double> directs, extras;
        for (int pair = 0; pair < pairs; pair++) {
            double times[2];
            for (int side : {pair % 2, 1 - pair % 2}) {
                MPI_Barrier(MPI_COMM_WORLD);
                double start = MPI_Wtime();
                for (int i = 0; i < calls; i++)
                    (side ? wrapped : direct)();
                const double returned = MPI_Wtime();
                stream.wait();
                times[side] = ((on_host ? returned : MPI_Wtime()) - start) * 1e6 / calls;
            }
            directs.push_back(times[0]);
            extras.push_back(times[1] - times[0]);
        }
        std::sort(directs.begin(), directs.end());
        std::sort(extras.begin(), extras.end());
        double without = directs[pairs / 2], with = without + extras[pairs / 2];
        if (rank == 0)
            printf("%-36s %8.3f us direct, %8.3f us through the drop-in\n", what, without, with);
        return {without, with};
    }

    Call integer_sum(decltype(&ncclAllReduce) allreduce, size_t count) {
        return [=] {
            EXPECT_EQ(allreduce(in.data(), out.data(), count, ncclInt32, ncclSum, comm, stream),
                      ncclSuccess);
        };
    }

    inline static int rank;
    inline static ncclComm_t comm;
    gpu::Stream stream;
    gpu::Buffer in{oracle::Bytes(16 << 20)}, out{16 << 20};
};

// NCCL launches nothing for an empty call, so it has no jitter, but neither is it put in order.
TEST_F(Cost, AForwardedCallIsUnder300NanosecondsSlower) {
    Call direct = integer_sum(pncclAllReduce, 0), wrapped = integer_sum(ncclAllReduce, 0);
    auto alone = compare("forwarded, empty", direct, wrapped);
    EXPECT_LT(alone.second - alone.first, 0.3);
    auto grouped = compare(
        "forwarded, empty, in its own group", [&] { pncclGroupStart(), direct(), pncclGroupEnd(); },
        [&] { ncclGroupStart(), wrapped(), ncclGroupEnd(); });
    EXPECT_LT((grouped.second - grouped.first) / 3, 0.3) << "for each of the three calls";
    compare("forwarded, 1 KiB", integer_sum(pncclAllReduce, 256), integer_sum(ncclAllReduce, 256));
    auto launched = compare("forwarded, 1 KiB, on the host", integer_sum(pncclAllReduce, 256),
                            integer_sum(ncclAllReduce, 256), true);
    EXPECT_LT(launched.second - launched.first, 0.3);
}

TEST_F(Cost, AServedCallIsWithinFivePercentOfRedopsOwn) {
    // The very communicator of the drop-in: where scratch lies in memory changes the time too.
    ASSERT_EQ(ncclAllReduce(in.data(), out.data(), 1, ncclBfloat16, ncclSum, comm, stream),
              ncclSuccess);
    redop_comm_t own = spy::behind(comm);
    samples::Handle op = samples::create({"sum", REDOP_BF16});
    for (size_t bytes : {8, 1 << 10, 1 << 20, 16 << 20}) {
        std::string what = "served, " + std::to_string(bytes) + " bytes";
        auto times = compare(
            what.c_str(),
            [&] {
                EXPECT_OK(redop_allreduce(in.data(), out.data(), bytes / 2, REDOP_BF16, op.get(),
                                          own, stream));
            },
            [&] {
                EXPECT_EQ(ncclAllReduce(in.data(), out.data(), bytes / 2, ncclBfloat16, ncclSum,
                                        comm, stream),
                          ncclSuccess);
            });
        EXPECT_LT(times.second, 1.05 * times.first) << what;
    }
}

} // namespace
