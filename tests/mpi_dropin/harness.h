// Runs MPI's reductions on seeded data, checks them against the oracle, and sees where they went.
#pragma once

#include <redop/mpi.h>

#include <functional>

#include "support/samples.h"

namespace harness {

using oracle::Bytes;

int rank_in(MPI_Comm comm);
int size_of(MPI_Comm comm);

// Frees a communicator. The default is a duplicate of MPI_COMM_WORLD whose errors return.
class Comm {
public:
    Comm();
    Comm(int color, int key);
    ~Comm();
    Comm(const Comm &) = delete;
    operator MPI_Comm() const { return comm_; }

private:
    MPI_Comm comm_ = MPI_COMM_NULL;
};

struct Memory {
    void *(*allocate)(size_t bytes);
    void (*release)(void *data);
    void (*copy)(void *to, const void *from, size_t bytes);
};
extern const Memory host;

class Buffer {
public:
    Buffer(const Memory &memory, const Bytes &content);
    ~Buffer() { memory_.release(data_); }
    Buffer(const Buffer &) = delete;
    void *data() const { return data_; }
    Bytes read() const;

private:
    const Memory &memory_;
    void *data_;
    size_t size_;
};

enum Call { ALLREDUCE, REDUCE, SCATTER_BLOCK, SCATTER, IALLREDUCE, IREDUCE, LOCAL };
inline const std::vector<Call> collectives = {ALLREDUCE, REDUCE,     SCATTER_BLOCK,
                                              SCATTER,   IALLREDUCE, IREDUCE};

struct Case {
    oracle::Op op;
    size_t count; // a scatter's shares add up to about this many
    bool in_place = false;
    MPI_Op mpi_op = MPI_OP_NULL;           // by default `op`, registered
    MPI_Datatype type = MPI_DATATYPE_NULL; // by default its element type
    const Memory *send = &host, *recv = &host;
};

// Each call in turn, on the same data. None may be forwarded or write past its result. Returns this
// rank's last result.
Bytes check(MPI_Comm comm, const std::vector<Call> &calls, const Case &test);

// The path of the latest blocking collective that redop ran on `comm`.
std::string last_path(MPI_Comm comm);

// How many of this thread's calls have gone to MPI.
int forwarded();

// Whether a call returned this error class, and this thread's message holds `words`.
testing::AssertionResult raised(int got, int error_class, const std::string &words);

// An op that does not commute, on a struct: the composition of x -> a x + b in rank order.
struct Affine {
    uint32_t a, b, steps;
};
void check_struct_op(MPI_Comm comm, const Memory &memory);

// A program's own op on a datatype with gaps, which only MPI can run.
void check_foreign_op(MPI_Comm comm, const Memory &memory);

} // namespace harness
