// libredop-mpi.so on host buffers, under mpirun.
#include <cmath>
#include <thread>

#include "mpi_dropin/harness.h"
#include "support/leaks.h"
#include "support/sandbox.h"

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

using namespace harness;

namespace {

int rank() { return rank_in(MPI_COMM_WORLD); }
int ranks() { return size_of(MPI_COMM_WORLD); }
int sum_of_ranks() { return ranks() * (ranks() - 1) / 2; }

TEST(Dropin, ServesPredefinedOpsOnEveryCType) {
    using Ops = std::vector<std::pair<const char *, MPI_Op>>;
    using Types = std::vector<std::pair<redop_type_t, MPI_Datatype>>;
    const Types integers = {{REDOP_I8, MPI_SIGNED_CHAR}, {REDOP_U8, MPI_UNSIGNED_CHAR},
                            {REDOP_I16, MPI_SHORT},      {REDOP_U16, MPI_UNSIGNED_SHORT},
                            {REDOP_I32, MPI_INT},        {REDOP_U32, MPI_UNSIGNED},
                            {REDOP_I64, MPI_LONG},       {REDOP_U64, MPI_UNSIGNED_LONG},
                            {REDOP_I64, MPI_LONG_LONG},  {REDOP_U64, MPI_UNSIGNED_LONG_LONG},
                            {REDOP_I8, MPI_INT8_T},      {REDOP_U8, MPI_UINT8_T},
                            {REDOP_I16, MPI_INT16_T},    {REDOP_U16, MPI_UINT16_T},
                            {REDOP_I32, MPI_INT32_T},    {REDOP_U32, MPI_UINT32_T},
                            {REDOP_I64, MPI_INT64_T},    {REDOP_U64, MPI_UINT64_T},
                            {REDOP_I64, MPI_AINT},       {REDOP_I64, MPI_OFFSET},
                            {REDOP_I64, MPI_COUNT}};
    const Types floats = {{REDOP_F32, MPI_FLOAT},          {REDOP_F64, MPI_DOUBLE},
#ifdef MPIX_C_FLOAT16
                          {REDOP_F16, MPIX_C_FLOAT16},
#endif
                          {REDOP_F16, MPI_DATATYPE_NULL},  {REDOP_BF16, MPI_DATATYPE_NULL},
                          {REDOP_E4M3, MPI_DATATYPE_NULL}, {REDOP_E5M2, MPI_DATATYPE_NULL}};
    const Types complex = {{REDOP_C64, MPI_C_FLOAT_COMPLEX},
                           {REDOP_C128, MPI_C_DOUBLE_COMPLEX},
                           {REDOP_C128, MPI_CXX_DOUBLE_COMPLEX}};
    const Types pairs = {{REDOP_I16, MPI_SHORT_INT},  {REDOP_I32, MPI_2INT},
                         {REDOP_I64, MPI_LONG_INT},   {REDOP_F32, MPI_FLOAT_INT},
                         {REDOP_F64, MPI_DOUBLE_INT}, {REDOP_BF16, MPI_DATATYPE_NULL}};
    const Ops arithmetic = {{"sum", MPI_SUM}, {"prod", MPI_PROD}},
              order = {{"min", MPI_MIN}, {"max", MPI_MAX}},
              logical = {{"land", MPI_LAND}, {"lor", MPI_LOR}, {"lxor", MPI_LXOR}},
              bitwise = {{"band", MPI_BAND}, {"bor", MPI_BOR}, {"bxor", MPI_BXOR}},
              located = {{"argmin", MPI_MINLOC}, {"argmax", MPI_MAXLOC}};
    const std::vector<std::pair<Ops, Types>> table = {{arithmetic, integers},
                                                      {arithmetic, floats},
                                                      {arithmetic, complex},
                                                      {order, integers},
                                                      {order, floats},
                                                      {logical, integers},
                                                      {logical, {{REDOP_BOOL, MPI_C_BOOL}}},
                                                      {bitwise, integers},
                                                      {bitwise, {{REDOP_U8, MPI_BYTE}}},
                                                      {located, pairs}};
    for (const auto &[ops, types] : table) {
        for (const auto &[name, op] : ops) {
            for (const auto &[type, datatype] : types) {
                check(MPI_COMM_WORLD, {ALLREDUCE}, {{name, type}, 67, false, op, datatype});
                check(MPI_COMM_NULL, {LOCAL}, {{name, type}, 67, false, op, datatype});
            }
        }
    }
}

TEST(Dropin, RegistersEveryOpOnEveryType) {
    size_t turn = 0;
    for (const oracle::Op &op : samples::all_ops())
        check(MPI_COMM_WORLD, {collectives[turn++ % collectives.size()]}, {op, 41});
    check_struct_op(MPI_COMM_WORLD, host);
}

// One shot, two shots in one round, and several rounds.
void check_every_shape(MPI_Comm comm, const std::string &carrier) {
    for (bool in_place : {false, true}) {
        for (size_t count : {0, 1, 9}) {
            check(comm, collectives, {{"sum", REDOP_F32}, count, in_place, MPI_SUM, MPI_FLOAT});
            check(comm, collectives, {{"premulsum", REDOP_BF16}, count, in_place});
        }
        EXPECT_EQ(last_path(comm), size_of(comm) > 1 ? carrier + "-one-shot" : "no communicator");
        check(comm, {SCATTER, REDUCE, ALLREDUCE}, {{"premulsum", REDOP_F64}, 2503, in_place});
        if (size_of(comm) > 2) {
            EXPECT_EQ(last_path(comm), carrier + "-two-shot");
        }
    }
}

TEST(Dropin, RunsEveryCallOnEveryRankCount) {
    for (int first = 0; first <= ranks() / 2; first++) // both parts run, in reverse rank order
        check_every_shape(Comm(rank() < first, -rank()), "shm");
}

TEST(Dropin, PipelinesLongCalls) {
    check(MPI_COMM_WORLD, collectives, {{"argmax", REDOP_F64}, 27001, true, MPI_MAXLOC});
    check(MPI_COMM_WORLD, {REDUCE, ALLREDUCE}, {{"avg", REDOP_E4M3, true}, 70001});
}

// Large enough that the fold stores around the cache, from an address that does not start a line.
TEST(Dropin, ReducesLocallyBeyondTheCache) {
    if (ranks() > 1)
        GTEST_SKIP() << "one rank is enough";
    constexpr int count = (4 << 20) + 7;
    std::vector<float> in(count), inout(count + 2, 0.5F), wanted = inout;
    for (int i = 0; i < count; i++) {
        in[i] = static_cast<float>(i);
        wanted[i + 1] += in[i];
    }
    MPI_Reduce_local(in.data(), &inout[1], count, MPI_FLOAT, MPI_SUM);
    EXPECT_TRUE(inout == wanted);
}

TEST(Dropin, GivesTheSameBitsHoweverRanksArePlaced) {
    const Case inexact = {{"logsumexp", REDOP_F32}, 5003};
    Bytes on_one_node = check(MPI_COMM_WORLD, {ALLREDUCE}, inexact);
    for (int node : {rank(), rank() % 2, int{rank() > 2} + 2 * int{rank() == 0}}) {
        sandbox::Setting placed("REDOP_NODE_ID", std::to_string(node));
        Comm comm;
        EXPECT_TRUE(check(comm, {ALLREDUCE}, inexact) == on_one_node);
        EXPECT_EQ(last_path(comm).substr(0, 3) == "shm", false);
    }
    sandbox::Setting placed("REDOP_NODE_ID", std::to_string(rank()));
    check_every_shape(Comm(), "mpi");
}

// More than one level of the tree that small calls climb, and of the one for large calls.
TEST(Dropin, GivesTheContractsBitsOnManyRanks) {
    for (int node : {0, rank() / 4}) {
        sandbox::Setting placed("REDOP_NODE_ID", std::to_string(node));
        Comm comm;
        for (size_t count : {1, 8, 9, 18, 200}) // which also picks the root
            check(comm, {ALLREDUCE, REDUCE}, {{"avg", REDOP_BF16}, count, count == 9});
        check(comm, {IALLREDUCE, IREDUCE}, {{"premulsum", REDOP_F32}, 9001, node == 0});
        check(comm, {IALLREDUCE, IREDUCE}, {{"avg", REDOP_E4M3, true}, 40001});
        if (ranks() > 1) {
            float values[2] = {1, 1};
            EXPECT_TRUE(raised(MPI_Allreduce(MPI_IN_PLACE, values, rank() == ranks() - 1 ? 2 : 1,
                                             MPI_FLOAT, MPI_SUM, comm),
                               MPI_ERR_ARG, "count"));
            EXPECT_EQ(values[0], 1);
        }
    }
}

TEST(Dropin, ReusesSharedMemoryThatEveryRankHasLeft) {
    sandbox::Setting little("REDOP_SHARED_MEMORY", "1M"); // for the world and one more
    for (int again = 0; again < 3; again++) {             // MPI reuses the handle
        Comm comm, without_room;
        for (MPI_Comm each : {MPI_Comm(comm), MPI_Comm(without_room)})
            check(each, {ALLREDUCE}, {{"avg", REDOP_F16}, 5});
        if (ranks() > 1) {
            EXPECT_EQ(last_path(comm), "shm-one-shot");
            EXPECT_EQ(last_path(without_room), "mpi-one-shot");
        }
    }
}

TEST(Dropin, TheRootOfASmallReduceReportsAMismatchAndWithTheCheckAllDo) {
    if (ranks() != 2)
        GTEST_SKIP() << "two ranks are enough";
    std::vector<float> in(10000, 1), out(in.size());
    for (const char *memory : {"16M", "0"}) {
        for (bool checks : {false, true}) {
            sandbox::Setting route("REDOP_SHARED_MEMORY", memory),
                check("REDOP_CHECK", checks ? "1" : "0");
            for (auto counts : {std::pair{1, 2}, {1, 10000}, {10000, 1}}) {
                Comm comm;
                int count = rank() ? counts.second : counts.first;
                int result = MPI_Reduce(in.data(), out.data(), count, MPI_FLOAT, MPI_SUM, 0, comm);
                if (rank() == 0 || checks || count == 10000)
                    EXPECT_TRUE(raised(result, MPI_ERR_ARG, "differ"));
                else
                    EXPECT_EQ(result, MPI_SUCCESS);
            }
        }
    }
}

TEST(Dropin, ANonBlockingCallOutlivesItsCommunicator) {
    std::vector<int> values(100000, rank());
    MPI_Request request;
    {
        Comm comm;
        MPI_Iallreduce(MPI_IN_PLACE, values.data(), 100000, MPI_INT, MPI_SUM, comm, &request);
        MPI_Barrier(comm);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_TRUE(values == std::vector<int>(100000, sum_of_ranks()));
}

TEST(Dropin, ServesThreadsOnTheirOwnCommunicators) {
    const Comm comms[3];
    std::vector<std::thread> threads;
    for (const Comm &comm : comms)
        threads.emplace_back([&] {
            for (size_t count : {1, 100, 2000, 20000})
                check(comm, collectives, {{"avg", REDOP_BF16}, count + (&comm - comms)});
        });
    for (std::thread &thread : threads)
        thread.join();
}

// A strided send this long needs its sender to keep calling MPI.
TEST(Dropin, KeepsEarlierSendsMoving) {
    constexpr int count = 1 << 19;
    MPI_Datatype strided;
    MPI_Type_vector(count, 1, 2, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    std::vector<int> message(2 * count, rank() == 0 ? 7 : 0), received(count);
    check(MPI_COMM_WORLD, {ALLREDUCE}, {{"sum", REDOP_F32}, 3}); // set-up would move it too
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank() == 0)
        MPI_Issend(message.data(), 1, strided, ranks() - 1, 0, MPI_COMM_WORLD, &request);
    if (rank() == ranks() - 1) {
        MPI_Recv(received.data(), count, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        EXPECT_EQ(received.back(), 7);
    }
    check(MPI_COMM_WORLD, {ALLREDUCE}, {{"sum", REDOP_F32}, 3});
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Type_free(&strided);
}

TEST(Dropin, EveryWaitAndTestDelivers) {
    constexpr int count = 3;
    int flag = 0, index = 0, indices[count];
    MPI_Request requests[count];
    MPI_Status *volatile ignored = MPI_STATUSES_IGNORE; // GCC takes MPICH's for an empty array
    const std::vector<std::function<void(int)>> ways = {
        [&](int k) { MPI_Wait(&requests[k], MPI_STATUS_IGNORE); },
        [&](int k) { MPI_Test(&requests[k], &flag, MPI_STATUS_IGNORE); },
        [&](int) { MPI_Waitall(count, requests, ignored); },
        [&](int) { MPI_Testall(count, requests, &flag, ignored); },
        [&](int) { MPI_Waitany(count, requests, &index, MPI_STATUS_IGNORE); },
        [&](int) { MPI_Testany(count, requests, &index, &flag, MPI_STATUS_IGNORE); },
        [&](int) { MPI_Waitsome(count, requests, &index, indices, ignored); },
        [&](int) { MPI_Testsome(count, requests, &index, indices, ignored); }};
    for (const auto &complete : ways) {
        int values[count] = {rank(), rank() + 1, rank() + 2};
        MPI_Iallreduce(MPI_IN_PLACE, &values[0], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[0]);
        MPI_Ibcast(&values[1], 1, MPI_INT, 0, MPI_COMM_WORLD, &requests[1]);
        MPI_Iallreduce(MPI_IN_PLACE, &values[2], 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD, &requests[2]);
        const int wanted[count] = {sum_of_ranks(), 1, ranks() + 1};
        for (int k = count - 1; k >= 0; k--) {
            while (requests[k] != MPI_REQUEST_NULL)
                complete(k);
            EXPECT_EQ(values[k], wanted[k]);
        }
    }

    int value = rank();
    MPI_Iallreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, requests);
    for (flag = 0; !flag;)
        MPI_Request_get_status(requests[0], &flag, MPI_STATUS_IGNORE);
    EXPECT_EQ(value, sum_of_ranks());
    value = -1;
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    EXPECT_EQ(value, -1) << "delivered twice";
}

TEST(Dropin, ForwardsWhatItDoesNotServe) {
    check_foreign_op(MPI_COMM_WORLD, host);
    int before = forwarded(), own = rank(), scanned = -1;
    long double wide = rank();
    MPI_Allreduce(MPI_IN_PLACE, &wide, 1, MPI_LONG_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    EXPECT_EQ(wide, sum_of_ranks());
    EXPECT_EQ(forwarded(), before + 1);
    MPI_Scan(&own, &scanned, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    EXPECT_EQ(scanned, rank() * (rank() + 1) / 2);
    float value = 1;
    int error_class;
    MPI_Error_class(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_FLOAT, MPI_BAND, Comm()),
                    &error_class);
    EXPECT_EQ(error_class, MPI_ERR_OP);
    EXPECT_EQ(forwarded(), before + 3);
}

TEST(Dropin, LeavesIntercommunicatorsToMpi) {
    if (ranks() < 2)
        GTEST_SKIP() << "it takes two groups";
    MPI_Comm inter;
    MPI_Op avg;
    leaks::ignoring([&] {
        MPI_Intercomm_create(Comm(rank() % 2, 0), 0, MPI_COMM_WORLD, 1 - rank() % 2, 0, &inter);
    });
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    int one = 1, others = 0, before = forwarded();
    EXPECT_EQ(MPI_Allreduce(&one, &others, 1, MPI_INT, MPI_SUM, inter), MPI_SUCCESS);
    EXPECT_EQ(others, (ranks() + rank() % 2) / 2);
    EXPECT_EQ(forwarded(), before + 1);
    ASSERT_OK(redop_mpi_op_create(&avg, "avg", nullptr));
    EXPECT_TRUE(raised(MPI_Allreduce(&one, &others, 1, MPI_INT, avg, inter), MPI_ERR_OP,
                       "intercommunicator"));
    MPI_Op_free(&avg);
    MPI_Comm_free(&inter);
}

TEST(Dropin, AnOpThatDoesNotCompileOnOneRankFailsTheCallOnAll) {
    if (ranks() != 2)
        GTEST_SKIP() << "two ranks are enough";
    ASSERT_OK(redop_register_source("fragile", rank() ? "#error not here"
                                                      : "T combine(T a, T b) { return a; }"));
    MPI_Op fragile;
    ASSERT_OK(redop_mpi_op_create(&fragile, "fragile", nullptr));
    for (const std::string &node : {std::string("one"), std::to_string(rank())}) {
        sandbox::Setting placement("REDOP_NODE_ID", node);
        Comm comm;
        float value = 1;
        EXPECT_TRUE(raised(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_FLOAT, fragile, comm),
                           rank() ? MPI_ERR_OP : MPI_ERR_OTHER,
                           rank() ? "not here" : "rank 1 refused"));
        EXPECT_EQ(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_FLOAT, MPI_SUM, comm), MPI_SUCCESS);
        EXPECT_EQ(value, 2);
    }
    MPI_Op_free(&fragile);
}

int handled;
void count_error(MPI_Comm *, int *, ...) { handled++; }

TEST(Dropin, AStalledRankReachesTheErrorHandlerIfATimeoutIsSet) {
    if (ranks() != 2)
        GTEST_SKIP() << "two ranks are enough";
    MPI_Errhandler counts;
    MPI_Comm_create_errhandler(count_error, &counts);
    sandbox::Setting timeout("REDOP_TIMEOUT", "3");
    Comm comm;
    MPI_Comm_set_errhandler(comm, counts);
    MPI_Errhandler_free(&counts);
    float value = 1;
    auto sum = [&] { return MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_FLOAT, MPI_SUM, comm); };
    ASSERT_EQ(sum(), MPI_SUCCESS);
    for (int turn = 0; turn < 2; turn++) {
        if (rank() == turn) {
            EXPECT_TRUE(raised(sum(), MPI_ERR_OTHER, "rank 1 did not arrive"));
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
    EXPECT_EQ(handled, 1);
    EXPECT_TRUE(rank() == 1 || std::isnan(value));
}

TEST(Dropin, RefusesWhatItCannotHonour) {
    Comm comm;
    MPI_Op avg, scaled;
    MPI_Datatype bf16, triple;
    MPI_Request request;
    ASSERT_OK(redop_mpi_op_create(&avg, "avg", nullptr));
    ASSERT_OK(redop_mpi_op_create(&scaled, "premulsum", nullptr));
    ASSERT_OK(redop_mpi_type(&bf16, REDOP_BF16));
    MPI_Type_contiguous(3, MPI_FLOAT, &triple);
    MPI_Type_commit(&triple);
    std::vector<float> inputs(8 * size_t{3}, 1), outputs(inputs.size(), -1);
    float *in = inputs.data(), *out = outputs.data();
    EXPECT_TRUE(raised(MPI_Scan(in, out, 1, MPI_FLOAT, avg, comm), MPI_ERR_OP, "scan"));
    EXPECT_TRUE(raised(MPI_Iexscan(in, out, 1, bf16, MPI_SUM, comm, &request), MPI_ERR_OP, "bf16"));
    EXPECT_TRUE(raised(MPI_Ireduce_scatter_block(in, out, 1, MPI_FLOAT, avg, comm, &request),
                       MPI_ERR_OP, "scatter"));
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
    EXPECT_TRUE(raised(MPI_Allreduce_init(in, out, 1, bf16, avg, comm, MPI_INFO_NULL, &request),
                       MPI_ERR_OP, "persistent"));
#elif defined(OMPI_HAVE_MPI_EXT_PCOLLREQ)
    EXPECT_TRUE(raised(MPIX_Allreduce_init(in, out, 1, bf16, avg, comm, MPI_INFO_NULL, &request),
                       MPI_ERR_OP, "persistent"));
#endif
    EXPECT_TRUE(raised(MPI_Allreduce(in, out, 1, triple, avg, comm), MPI_ERR_TYPE, "datatypes"));
    EXPECT_TRUE(
        raised(MPI_Allreduce(in, out, 1, MPI_FLOAT_INT, avg, comm), MPI_ERR_TYPE, "element"));
    EXPECT_TRUE(raised(MPI_Allreduce(in, out, 1, MPI_C_BOOL, avg, comm), MPI_ERR_OP, "bool"));
    EXPECT_TRUE(raised(MPI_Allreduce(in, out, 1, bf16, MPI_BXOR, comm), MPI_ERR_OP, "bxor"));
    EXPECT_TRUE(raised(MPI_Allreduce(in, out, 1, bf16, scaled, comm), MPI_ERR_ARG, "args.data"));
    EXPECT_TRUE(raised(MPI_Allreduce(in, out, -1, bf16, avg, comm), MPI_ERR_COUNT, "-1"));
    EXPECT_TRUE(raised(MPI_Allreduce(in, nullptr, 1, bf16, avg, comm), MPI_ERR_BUFFER, "NULL"));
    EXPECT_TRUE(
        raised(MPI_Allreduce(in, MPI_IN_PLACE, 1, bf16, avg, comm), MPI_ERR_BUFFER, "send"));
    EXPECT_TRUE(raised(MPI_Reduce(in, out, 1, bf16, avg, ranks(), comm), MPI_ERR_ROOT, "root"));
    if (ranks() > 1) {
        EXPECT_TRUE(
            raised(MPI_Allreduce(in, out, 1 + rank() % 2, bf16, avg, comm), MPI_ERR_ARG, "count"));
    }

    MPI_Win window;
    void *base;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, comm, static_cast<void *>(&base), &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    MPI_Win_fence(0, window);
#ifdef OPEN_MPI // MPICH does not check the datatype
    EXPECT_NE(MPI_Accumulate(in, 1, bf16, 0, 0, 1, bf16, MPI_SUM, window), MPI_SUCCESS);
#endif
    EXPECT_NE(MPI_Accumulate(in, 1, MPI_FLOAT, 0, 0, 1, MPI_FLOAT, avg, window), MPI_SUCCESS);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);

    EXPECT_EQ(outputs, std::vector<float>(outputs.size(), -1));
    check(comm, {ALLREDUCE}, {{"avg", REDOP_BF16}, 9, false, avg, bf16});
    MPI_Op_free(&avg);
    MPI_Op_free(&scaled);
    MPI_Type_free(&triple);
}

TEST(Dropin, RegistrationChecksItsArgumentsAndSurvivesReusedHandles) {
    MPI_Op op;
    MPI_Datatype bf16, copy;
    EXPECT_TRUE(samples::refused(redop_mpi_op_create(&op, "mean", nullptr), REDOP_INVALID, "mean"));
    EXPECT_EQ(op, MPI_OP_NULL);
    redop_args_t unsized = {};
    EXPECT_TRUE(samples::refused(redop_mpi_op_create(&op, "avg", &unsized), REDOP_INVALID, "size"));
    EXPECT_NE(redop_mpi_type(&bf16, static_cast<redop_type_t>(99)), REDOP_OK);
    ASSERT_OK(redop_mpi_type(&copy, REDOP_F32));
    EXPECT_EQ(copy, MPI_FLOAT);

    ASSERT_OK(redop_mpi_type(&bf16, REDOP_BF16));
    MPI_Type_dup(bf16, &copy);
    check(MPI_COMM_WORLD, {ALLREDUCE}, {{"avg", REDOP_BF16}, 9, false, MPI_OP_NULL, copy});
    MPI_Type_free(&copy);
    MPI_Type_free(&bf16);
    check_foreign_op(MPI_COMM_WORLD, host);
    check(MPI_COMM_WORLD, {ALLREDUCE}, {{"avg", REDOP_BF16}, 9});
}

} // namespace
