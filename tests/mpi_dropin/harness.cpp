#include "mpi_dropin/harness.h"

#include <dlfcn.h>
#include <redop/interpose.h>

#include <map>
#include <mutex>
#include <numeric>

namespace {

std::mutex made_lock;
std::map<MPI_Comm, redop_comm_t> made;
thread_local int passed_on;

template <class Function>
Function *next(Function *, const char *name) {
    return reinterpret_cast<Function *>(dlsym(RTLD_NEXT, name));
}

} // namespace

// The drop-in's own calls come through these on their way.
extern "C" {

redop_status_t redop_comm_borrow_mpi(redop_comm_t *comm, const void *mpi_comm, const void *channel,
                                     redop_mpi_address_t address) {
    redop_status_t status = next(redop_comm_borrow_mpi, __func__)(comm, mpi_comm, channel, address);
    std::lock_guard<std::mutex> hold(made_lock);
    made[*static_cast<const MPI_Comm *>(mpi_comm)] = *comm;
    return status;
}

void redop_count_forwarded() { passed_on++; }
}

namespace harness {

int forwarded() { return passed_on; }

std::string last_path(MPI_Comm comm) {
    std::lock_guard<std::mutex> hold(made_lock);
    return made.count(comm) ? redop_comm_last_path(made[comm]) : "no communicator";
}

int rank_in(MPI_Comm comm) {
    int rank;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

int size_of(MPI_Comm comm) {
    int ranks;
    MPI_Comm_size(comm, &ranks);
    return ranks;
}

Comm::Comm() {
    MPI_Comm_dup(MPI_COMM_WORLD, &comm_);
    MPI_Comm_set_errhandler(comm_, MPI_ERRORS_RETURN);
}

Comm::Comm(int color, int key) { MPI_Comm_split(MPI_COMM_WORLD, color, key, &comm_); }

Comm::~Comm() {
    {
        std::lock_guard<std::mutex> hold(made_lock);
        made.erase(comm_);
    }
    MPI_Comm_free(&comm_);
}

const Memory host = {malloc, free,
                     [](void *to, const void *from, size_t bytes) { memcpy(to, from, bytes); }};

Buffer::Buffer(const Memory &memory, const Bytes &content)
    : memory_(memory), data_(memory.allocate(content.size() + 1)), size_(content.size()) {
    if (size_)
        memory.copy(data_, content.data(), size_);
}

Bytes Buffer::read() const {
    Bytes content(size_);
    if (size_)
        memory_.copy(content.data(), data_, size_);
    return content;
}

testing::AssertionResult raised(int got, int error_class, const std::string &words) {
    std::string message = redop_last_error();
    if (got == error_class && message.find(words) != std::string::npos)
        return testing::AssertionSuccess();
    return testing::AssertionFailure() << "error " << got << ": " << message;
}

namespace {

constexpr size_t guard_bytes = 64;
constexpr unsigned char guard = 0xa5;

// Uneven shares are empty, one element, and large, so that an in-place result overlaps its input.
std::vector<int> shares_of(Call call, int ranks, size_t count) {
    std::vector<int> shares(ranks, static_cast<int>(count) / ranks);
    for (int r = 0; call == SCATTER && r < ranks; r++)
        shares[r] =
            r % 3 == 0 ? std::min<int>(static_cast<int>(count), 1) : shares[r] * (r % 3 % 2) * 2;
    return shares;
}

int start(Call call, const void *send, void *recv, int count, const std::vector<int> &shares,
          const Case &test, int root, MPI_Comm comm, MPI_Request *request) {
    switch (call) {
    case ALLREDUCE:
        return MPI_Allreduce(send, recv, count, test.type, test.mpi_op, comm);
    case REDUCE:
        return MPI_Reduce(send, recv, count, test.type, test.mpi_op, root, comm);
    case SCATTER_BLOCK:
        return MPI_Reduce_scatter_block(send, recv, shares[0], test.type, test.mpi_op, comm);
    case SCATTER:
        return MPI_Reduce_scatter(send, recv, shares.data(), test.type, test.mpi_op, comm);
    case IALLREDUCE:
        return MPI_Iallreduce(send, recv, count, test.type, test.mpi_op, comm, request);
    case IREDUCE:
        return MPI_Ireduce(send, recv, count, test.type, test.mpi_op, root, comm, request);
    default:
        return MPI_Reduce_local(send, recv, count, test.type, test.mpi_op);
    }
}

Bytes check_one(MPI_Comm comm, Call call, const Case &test, const std::vector<Bytes> &sources) {
    int rank = call == LOCAL ? 0 : rank_in(comm), ranks = static_cast<int>(sources.size());
    int root = static_cast<int>(test.count) % ranks;
    std::vector<int> shares = shares_of(call, ranks, test.count);
    bool scatters = call == SCATTER || call == SCATTER_BLOCK;
    bool receives = (call != REDUCE && call != IREDUCE) || rank == root;
    bool in_place = test.in_place && receives && call != LOCAL;
    size_t first = scatters ? std::accumulate(shares.begin(), shares.begin() + rank, 0) : 0;
    size_t result_bytes = (scatters ? shares[rank] : test.count) * oracle::out_size(test.op);

    Bytes before = call == LOCAL ? sources[1]
                   : in_place    ? sources[rank]
                                 : Bytes(result_bytes, guard);
    if (!scatters)
        before.resize(result_bytes);
    before.insert(before.end(), guard_bytes, guard);
    Buffer send(*test.send, sources[rank]), recv(*test.recv, before);
    MPI_Request request = MPI_REQUEST_NULL;
    int forwarded_before = forwarded();
    EXPECT_EQ(start(call, in_place ? MPI_IN_PLACE : send.data(), receives ? recv.data() : nullptr,
                    static_cast<int>(test.count), shares, test, root, comm, &request),
              MPI_SUCCESS);
    EXPECT_EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    EXPECT_EQ(forwarded(), forwarded_before);

    Bytes got = recv.read();
    EXPECT_TRUE(send.read() == sources[rank]) << "the input was changed";
    EXPECT_TRUE(Bytes(got.end() - guard_bytes, got.end()) == Bytes(guard_bytes, guard));
    got.resize(receives ? result_bytes : 0);
    // The padding of MPI's own pairs must be as it was. The oracle's is zero.
    int size;
    MPI_Type_size(test.type, &size);
    for (size_t at = 0, whole = oracle::in_size(test.op);
         size < static_cast<int>(whole) && at < got.size(); at++) {
        if (size == 6 ? at % 8 / 2 == 1 : at % 16 >= 12) {
            EXPECT_EQ(got[at], before[at]);
            got[at] = 0;
        }
    }
    EXPECT_TRUE(oracle::matches(test.op, sources, got, first));
    return got;
}

} // namespace

Bytes check(MPI_Comm comm, const std::vector<Call> &calls, const Case &given) {
    Case test = given;
    int ranks = calls[0] == LOCAL ? 2 : size_of(comm);
    int rank = calls[0] == LOCAL ? 0 : rank_in(comm);
    if (given.mpi_op == MPI_OP_NULL) {
        test.op = samples::with_args(test.op, calls[0] == LOCAL ? 1 : ranks, test.count);
        Bytes data = samples::packed_args(test.op, rank);
        redop_args_t args = samples::args_at(test.op, data.data(), rank);
        EXPECT_OK(redop_mpi_op_create(&test.mpi_op, test.op.name.c_str(), &args));
    }
    if (given.type == MPI_DATATYPE_NULL) {
        EXPECT_OK(redop_mpi_element_type(&test.type, test.op.name.c_str(), test.op.type));
    }
    Bytes got;
    size_t count = test.count + ranks; // room for uneven shares
    std::vector<Bytes> sources = samples::sources(test.op, ranks, count, test.count);
    for (Call call : calls) {
        SCOPED_TRACE(testing::Message()
                     << test.op << ", call " << call << ", " << ranks << " ranks, count "
                     << test.count << (test.in_place ? ", in place" : ""));
        got = check_one(comm, call, test, sources);
    }
    if (given.mpi_op == MPI_OP_NULL)
        MPI_Op_free(&test.mpi_op);
    return got;
}

void check_struct_op(MPI_Comm comm, const Memory &memory) {
    static const redop_status_t registered = redop_register_source("affine", R"(
        typedef struct { T a, b, steps; } in_t;
        REDOP_FN in_t combine(in_t f, in_t g) {
            in_t h = {f.a * g.a, f.b * g.a + g.b, f.steps + g.steps};
            return h;
        })");
    MPI_Op op;
    MPI_Datatype type;
    ASSERT_OK(registered);
    ASSERT_OK(redop_mpi_op_create(&op, "affine", nullptr));
    ASSERT_OK(redop_mpi_element_type(&type, "affine", REDOP_U32));
    constexpr uint32_t count = 3001;
    std::vector<Affine> own(count), wanted(count, {1, 0, 0});
    for (uint32_t i = 0; i < count; i++) {
        for (int r = 0; r < size_of(comm); r++) {
            Affine g = {3 + 2 * (i + r), 7 * i + r, 1}, f = wanted[i];
            wanted[i] = {f.a * g.a, f.b * g.a + g.b, f.steps + 1};
            own[i] = r == rank_in(comm) ? g : own[i];
        }
    }
    Buffer now(memory, oracle::bytes_of(own)), later(memory, oracle::bytes_of(own));
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, later.data(), count, type, op, comm, &request);
    EXPECT_EQ(MPI_Allreduce(MPI_IN_PLACE, now.data(), count, type, op, comm), MPI_SUCCESS);
    MPI_Op_free(&op); // which a pending call must survive
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_TRUE(now.read() == oracle::bytes_of(wanted));
    EXPECT_TRUE(later.read() == oracle::bytes_of(wanted));
}

void check_foreign_op(MPI_Comm comm, const Memory &memory) {
    MPI_Op op;
    MPI_Datatype second, type; // the second int of each two
    int one = 1, rank = rank_in(comm), ranks = size_of(comm);
    MPI_Type_indexed(1, &one, &one, MPI_INT, &second);
    MPI_Type_create_resized(second, 0, 2 * sizeof(int), &type);
    MPI_Type_commit(&type);
    MPI_Op_create(
        [](void *in, void *inout, int *count, MPI_Datatype *) {
            for (int i = 1; i < 2 * *count; i += 2)
                static_cast<int *>(inout)[i] += static_cast<int *>(in)[i];
        },
        true, &op);
    auto ints = [](int gap, int value) {
        return oracle::bytes_of<int>({gap, value, gap, 2 * value});
    };
    Buffer send(memory, ints(-1, rank + 1)), all(memory, ints(-2, 0)),
        later(memory, ints(-3, rank + 1)), scanned(memory, ints(-4, 0));
    int before = forwarded();
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, later.data(), 2, type, op, comm, &request);
    EXPECT_EQ(MPI_Allreduce(send.data(), all.data(), 2, type, op, comm), MPI_SUCCESS);
    EXPECT_EQ(MPI_Scan(send.data(), scanned.data(), 2, type, op, comm), MPI_SUCCESS);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQ(forwarded(), before + 3);
    EXPECT_EQ(all.read(), ints(-2, ranks * (ranks + 1) / 2));
    EXPECT_EQ(later.read(), ints(-3, ranks * (ranks + 1) / 2));
    EXPECT_EQ(scanned.read(), ints(-4, (rank + 1) * (rank + 2) / 2));
    MPI_Op_free(&op);
    MPI_Type_free(&type);
    MPI_Type_free(&second);
}

} // namespace harness
