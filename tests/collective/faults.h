// A communicator that a test may fail, and a sum of ones on it.
#pragma once

#include <unistd.h>

#include "collective/world.h"
#include "support/sandbox.h"

template <int RANKS>
class FaultsOf : public testing::Test {
protected:
    samples::Handle sum = samples::create({"sum", REDOP_F32});
    char *send = nullptr, *recv = nullptr;
    redop_comm_t own = nullptr;

    void SetUp() override {
        world::first(RANKS);
        send = world::arena(false);
        recv = send + (8 << 20);
        oracle::Bytes ones = oracle::bytes_of(std::vector<float>(4 << 20, 1));
        world::copy(send, ones.data(), ones.size());
    }

    void TearDown() override {
        MPI_Barrier(MPI_COMM_WORLD);
        EXPECT_OK(redop_comm_destroy(own));
    }

    // What the call returned, or else what became of it.
    redop_status_t outcome(redop_status_t returned) const {
        world::wait();
        return returned != REDOP_OK ? returned : redop_comm_status(own);
    }

    void renew(Route route, int ranks = RANKS) {
        MPI_Barrier(world::first(ranks));
        ASSERT_OK(redop_comm_destroy(own));
        ASSERT_OK(world::create_on_route(&own, ranks, route));
        ASSERT_OK(redop_comm_prepare(own, sum.get()));
        MPI_Barrier(world::first(ranks));
    }

    void expect_a_new_communicator_to_work(int ranks = RANKS) {
        renew(Route::memory, ranks);
        EXPECT_OK(outcome(sum_of(100, own)));
        EXPECT_TRUE(output_is(100, oracle::encode(REDOP_F32, ranks)));
    }

    // By messages, a rank may learn of the failure from the transport before its own time is up.
    testing::AssertionResult fails_for_want_of(int missing, Route route, size_t count) const {
        redop_status_t status = outcome(sum_of(count, own));
        if (!output_is(count, oracle::Bytes(4, 0xff)))
            return testing::AssertionFailure() << "the output is not NaN; status " << status;
        if (route == Route::memory)
            return samples::refused(status, REDOP_TIMED_OUT,
                                    "rank " + std::to_string(missing) + " did not arrive");
        return samples::refused(status, status == REDOP_TRANSPORT ? status : REDOP_TIMED_OUT,
                                "has failed");
    }

    static samples::Handle op_from(const std::string &name, const std::string &source) {
        redop_register_source(name.c_str(), source.c_str());
        redop_t op = nullptr;
        redop_create(&op, name.c_str(), REDOP_F32, nullptr);
        return samples::Handle(op);
    }

    redop_status_t sum_of(size_t count, redop_comm_t comm) const {
        return redop_allreduce(send, recv, count, REDOP_F32, sum.get(), comm, world::stream());
    }

    bool output_is(size_t count, const oracle::Bytes &element) const {
        oracle::Bytes got(4 * count);
        world::copy(got.data(), recv, got.size());
        return std::memcmp(got.data(), element.data(), 4) == 0 &&
               std::memcmp(got.data(), &got[4], got.size() - 4) == 0;
    }

    // MPI cannot finalize without a dead rank, so this ends the process, and CTest reads the
    // verdict.
    [[noreturn]] static void give_verdict_and_exit(int survivors) {
        int failures = HasFailure();
        MPI_Allreduce(MPI_IN_PLACE, &failures, 1, MPI_INT, MPI_SUM, world::first(survivors));
        printf("the survivors %s\n", failures ? "failed" : "passed");
        fflush(stdout);
        _exit(0);
    }
};
