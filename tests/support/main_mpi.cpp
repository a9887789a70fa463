// Every rank runs every test, and rank 0 reports. The others would wait for ever on a rank that has
// left a test early, so a fatal failure ends the job.
#include <mpi.h>

#include "support/leaks.h"
#include "support/verdict.h"

namespace {

class RankListener : public testing::EmptyTestEventListener {
public:
    explicit RankListener(int rank) : rank_(rank) {}

    // A rank with no part in some tests would run ahead, and time out in the next collective.
    void OnTestStart(const testing::TestInfo &) override { MPI_Barrier(MPI_COMM_WORLD); }

    void OnTestPartResult(const testing::TestPartResult &result) override {
        if (result.failed() && rank_ != 0)
            fprintf(stderr, "rank %d: %s:%d: %s\n", rank_,
                    result.file_name() ? result.file_name() : "", result.line_number(),
                    result.message());
        if (result.fatally_failed())
            MPI_Abort(MPI_COMM_WORLD, 1);
    }

private:
    int rank_;
};

} // namespace

int main(int argc, char **argv) {
    int threads, rank;
    leaks::ignoring([&] { MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &threads); });
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    testing::InitGoogleTest(&argc, argv);
    auto &listeners = testing::UnitTest::GetInstance()->listeners();
    if (rank != 0)
        delete listeners.Release(listeners.default_result_printer());
    listeners.Append(new RankListener(rank));
    int status = run_tests();
    leaks::check_now(); // MPI_Finalize drops what it has not freed
    MPI_Finalize();
    return rank != 0 && status == 77 ? 0 : status;
}
