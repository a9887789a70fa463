// Bad arguments, ranks that disagree, and ranks that fail, stall or die.
#include <redop/interpose.h>

#include <chrono>
#include <csignal>
#include <thread>

#include "collective/faults.h"

using oracle::Bytes;
using samples::refused;

namespace {

constexpr int RANKS = 3;
using Faults = FaultsOf<RANKS>;

TEST_F(Faults, BadArgumentsWriteNothingAndLeaveTheCommunicatorUsable) {
    redop_comm_t comm = world::comm_for(RANKS, Route::memory);
    redop_t op = sum.get();
    redop_stream_t stream = world::stream();
    auto widening = samples::create({"sum", REDOP_BF16, true});
    auto invalid = [](redop_status_t status, const char *words) {
        return refused(status, REDOP_INVALID, words);
    };
    EXPECT_TRUE(invalid(redop_allreduce(nullptr, recv, 8, REDOP_F32, op, comm, stream),
                        "send buffer is NULL"));
    EXPECT_TRUE(invalid(redop_allreduce(send, nullptr, 8, REDOP_F32, op, comm, stream),
                        "receive buffer is NULL"));
    EXPECT_TRUE(
        invalid(redop_allreduce(recv + 4, recv, 8, REDOP_F32, op, comm, stream), "partly overlap"));
    EXPECT_TRUE(invalid(redop_reduce_scatter(recv - 4, recv, 8, REDOP_F32, op, comm, stream),
                        "rank * recvcount"));
    EXPECT_TRUE(invalid(redop_allreduce(recv, recv, 8, REDOP_BF16, widening.get(), comm, stream),
                        "in place"));
    EXPECT_TRUE(invalid(redop_allreduce(send, recv, SIZE_MAX / 2, REDOP_F32, op, comm, stream),
                        "overflows"));
    EXPECT_TRUE(
        invalid(redop_reduce_scatter(send, recv, SIZE_MAX / 12 + 1, REDOP_F32, op, comm, stream),
                "overflows"));
    EXPECT_TRUE(
        invalid(redop_reduce(send, recv, 8, REDOP_F32, op, RANKS, comm, stream), "root is 3"));
    EXPECT_TRUE(
        invalid(redop_reduce(send, recv, 8, REDOP_F32, op, -1, comm, stream), "root is -1"));
    EXPECT_TRUE(
        invalid(redop_allreduce(send, recv, 8, REDOP_I32, op, comm, stream), "created for f32"));
    EXPECT_TRUE(
        invalid(redop_allreduce(send, recv, 8, static_cast<redop_type_t>(40), op, comm, stream),
                "unknown type 40"));
    EXPECT_TRUE(
        invalid(redop_allreduce(send, recv, 8, REDOP_F32, nullptr, comm, stream), "op is NULL"));
    EXPECT_TRUE(invalid(redop_allreduce(send, recv, 8, REDOP_F32, op, nullptr, stream),
                        "communicator is NULL"));
    EXPECT_OK(redop_allreduce(nullptr, nullptr, 0, REDOP_F32, op, comm, stream));

    EXPECT_OK(redop_group_start());
    EXPECT_OK(sum_of(8, comm));
    EXPECT_TRUE(invalid(redop_comm_destroy(comm), "end the group"));
    EXPECT_TRUE(invalid(redop_reduce(send, recv, 8, REDOP_F32, op, 9, comm, stream), "root"));
    EXPECT_TRUE(invalid(redop_group_end(), "root is 9"));
    world::wait();
    EXPECT_TRUE(output_is(8, oracle::encode(REDOP_F32, 1)));

    EXPECT_OK(sum_of(8, comm));
    world::wait();
    EXPECT_TRUE(output_is(8, oracle::encode(REDOP_F32, RANKS)));
}

TEST_F(Faults, RanksThatDisagreeAreToldOnWhat) {
    const bool is_odd = world::rank() == 2;
    auto max = samples::create({"max", REDOP_F32}),
         integer_sum = samples::create({"sum", REDOP_I32});
    auto divides = samples::create(
        {"sumpostdiv", REDOP_F32, false, {oracle::encode(REDOP_F32, is_odd ? 3 : 2)}});
    auto namesake = op_from("namesake", is_odd ? "REDOP_FN T combine(T a, T b) { return a; }"
                                               : "REDOP_FN T combine(T a, T b) { return b; }");
    auto reduce = [&](size_t count, redop_t op, int root = 0) {
        return redop_reduce(send, recv, count, samples::info_of(op).type, op, root, own,
                            world::stream());
    };
    struct Difference {
        std::string field;
        bool needs_check;
        std::function<redop_status_t()> call;
    };
    const Difference differences[] = {
        {"count", false, [&] { return reduce(is_odd ? 1000000 : 100, sum.get()); }},
        {"op's arguments", false, [&] { return reduce(100, divides.get()); }},
        {"count", true, [&] { return reduce(is_odd ? 0 : 100, sum.get()); }},
        {"collective", false, [&] { return is_odd ? sum_of(100, own) : reduce(100, sum.get()); }},
        {"op", false, [&] { return reduce(100, (is_odd ? max : sum).get()); }},
        {"op", false, [&] { return reduce(100, namesake.get()); }},
        {"type", false, [&] { return reduce(100, (is_odd ? integer_sum : sum).get()); }},
        {"root", false, [&] { return reduce(100, sum.get(), is_odd); }}};
    for (Route route : world::routes()) {
        // Each costs the GPU's message route a new NCCL communicator; the rest take the same code.
        const bool by_nccl = world::on_gpu && route == Route::messages;
        for (size_t i = 0; i < (by_nccl ? 3 : std::size(differences)); i++) {
            sandbox::Setting check("REDOP_CHECK", differences[i].needs_check ? "1" : "0");
            renew(route);
            EXPECT_TRUE(refused(outcome(differences[i].call()), REDOP_MISMATCH,
                                "their " + differences[i].field + ";"));
            EXPECT_TRUE(refused(REDOP_MISMATCH, REDOP_MISMATCH, "rank 2"));
        }
    }
}

TEST_F(Faults, TheCheckPassesRanksThatAgree) {
    sandbox::Setting check("REDOP_CHECK", "1");
    auto scales = samples::create(
        {"premulsum", REDOP_F32, false, {oracle::encode(REDOP_F32, world::rank())}});
    auto divides =
        samples::create({"sumpostdiv", REDOP_F32, false, {oracle::encode(REDOP_F32, 2)}});
    for (Route route : world::routes()) {
        renew(route);
        for (size_t count : {100, 0, 1000000}) {
            for (auto [op, result] : {std::pair{scales.get(), 3.0}, {divides.get(), 1.5}}) {
                EXPECT_OK(outcome(
                    redop_allreduce(send, recv, count, REDOP_F32, op, own, world::stream())));
                EXPECT_TRUE(count == 0 || output_is(count, oracle::encode(REDOP_F32, result)));
            }
        }
    }
}

TEST_F(Faults, SettingsThatDifferOrAreBadStopEveryRank) {
    for (auto [name, value, status, words] :
         {std::tuple{"REDOP_SCRATCH", "8M", REDOP_MISMATCH,
                     "REDOP_SCRATCH differs between rank 0 and rank 1"},
          {"REDOP_MAP", "max=max_nan", REDOP_MISMATCH, "REDOP_MAP differs"},
          {"REDOP_CHECK", "1", REDOP_MISMATCH, "REDOP_CHECK differs"},
          {"REDOP_SCRATCH", "lots", REDOP_INVALID, "rank 1: REDOP_SCRATCH is \"lots\""}}) {
        std::optional<sandbox::Setting> setting;
        if (world::rank() == 1)
            setting.emplace(name, value);
        EXPECT_TRUE(refused(world::create_on_route(&own, RANKS, Route::memory), status, words));
        EXPECT_EQ(own, nullptr);
    }
}

// On the CPU that rank's compiler is broken; on the GPU, its copy of the source.
TEST_F(Faults, AnOpThatDoesNotCompileOnOneRankFailsAll) {
    const std::string adds = "REDOP_FN T combine(T a, T b) { return a + b; }\n";
    if (!op_from("needs_nvrtc", "#ifndef __CUDACC__\n#error\n#endif\n" + adds))
        GTEST_SKIP()
            << "with no GPU, redop_create compiles for the CPU, and no collective is reached";
    const bool is_odd = world::rank() == 1;
    sandbox::Folder empty;
    std::optional<sandbox::Setting> compiler, cache;
    if (is_odd && !world::on_gpu) {
        compiler.emplace("REDOP_CC", "false");
        cache.emplace("REDOP_CACHE_DIR", empty.path());
    }
    auto op = op_from(
        "adds", adds + (is_odd && world::on_gpu ? "#if REDOP_RANKS > 1\n#error\n#endif\n" : ""));
    for (Route route : world::routes()) {
        if (route == Route::messages && !world::on_gpu)
            continue;
        renew(route);
        redop_status_t status =
            outcome(redop_allreduce(send, recv, 100, REDOP_F32, op.get(), own, world::stream()));
        EXPECT_TRUE(is_odd ? refused(status, REDOP_COMPILE, "adds")
                           : refused(status, REDOP_TRANSPORT, "rank 1"));
        EXPECT_TRUE(is_odd || !world::on_gpu || output_is(100, Bytes(4, 0xff)));
    }
    expect_a_new_communicator_to_work();
}

TEST_F(Faults, ATimeoutThatIsSetLaterApplies) {
    sandbox::Setting setting("REDOP_TIMEOUT", "");
    renew(Route::memory);
    ASSERT_OK(redop_comm_set_timeout(own, 0.2));
    EXPECT_TRUE(world::rank() == 1 || fails_for_want_of(1, Route::memory, 100));
}

TEST_F(Faults, AStalledRankEndsTheCallWithNaN) {
    world::comm_for(RANKS, Route::memory); // compiles what set-up needs, which may take longer
    sandbox::Setting setting("REDOP_TIMEOUT", "3");
    for (auto [route, count] :
         {std::pair{Route::memory, 100}, {Route::memory, 1000000}, {Route::messages, 1000000}}) {
        renew(route);
        if (world::rank() != 1) {
            EXPECT_TRUE(fails_for_want_of(1, route, count));
            EXPECT_NE(sum_of(count, own), REDOP_OK);
        }
        // When it comes at last, what the others sent as they gave up must not pass for a result.
        MPI_Barrier(MPI_COMM_WORLD);
        EXPECT_NE(outcome(sum_of(count, own)), REDOP_OK);
    }
    expect_a_new_communicator_to_work();
}

TEST_F(Faults, AnAbortFromAnotherThreadEndsTheWaitWithinASecond) {
    using namespace std::chrono_literals;
    for (Route route : world::routes()) {
        renew(route);
        // Through memory, the abort reaches the other rank that waits; a message would not.
        bool aborts = world::rank() == 0;
        if (!aborts && (world::rank() == 1 || route == Route::messages))
            continue;
        std::thread aborter([&] {
            std::this_thread::sleep_for(300ms);
            auto start = std::chrono::steady_clock::now();
            EXPECT_OK(aborts ? redop_comm_abort(own) : REDOP_OK);
            EXPECT_LT(std::chrono::steady_clock::now() - start, 1s);
        });
        EXPECT_TRUE(refused(outcome(sum_of(100, own)), REDOP_ABORTED, "rank 0 aborted"));
        aborter.join();
        EXPECT_TRUE(!aborts || output_is(100, Bytes(4, 0xff)));
    }
    expect_a_new_communicator_to_work();
}

using Death = Faults;

TEST_F(Death, AKilledRankEndsTheCallWithNaN) {
    world::first(RANKS - 1);
    renew(Route::memory); // compiles, as above
    sandbox::Setting setting("REDOP_TIMEOUT", "3");
    renew(Route::messages);
    redop_comm_t by_messages = std::exchange(own, nullptr);
    renew(Route::memory);
    if (world::rank() == RANKS - 1)
        raise(SIGKILL);

    EXPECT_TRUE(fails_for_want_of(RANKS - 1, Route::memory, 1000000));
    EXPECT_OK(redop_comm_destroy(std::exchange(own, by_messages)));
    world::copy(recv, send, 400);
    EXPECT_TRUE(fails_for_want_of(RANKS - 1, Route::messages, 1000000));
    expect_a_new_communicator_to_work(RANKS - 1);

    give_verdict_and_exit(RANKS - 1);
}

} // namespace
