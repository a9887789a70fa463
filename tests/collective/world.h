// Up to eight ranks under mpirun. host.cpp and device.cpp each supply the first group of functions.
#pragma once

#include <mpi.h>

#include <functional>

#include "collective/cover.h"

namespace world {

extern const bool on_gpu;

// Collective over `members`, with the settings as they are now.
redop_status_t create(redop_comm_t *comm, MPI_Comm members);
// Registered arenas are registered with every communicator that `comm_for` makes.
char *arena(bool registered);
void copy(void *to, const void *from, size_t bytes);
void start_copy(void *to, const void *from, size_t bytes, redop_stream_t stream);
std::shared_ptr<char> allocate(size_t bytes);
size_t device_bytes_in_use();
constexpr int STREAMS = 3;
redop_stream_t stream(int which = 0);
void wait();
// On the GPU, from a graph captured on the first stream.
void replay_twice(const std::function<void()> &calls);
void shut_down();
int device(); // GPU only; makes it current

int rank();
Layout layout();
bool is_one_node();
// Those worth testing on one node: messages are the same with peer access and without.
std::vector<Route> routes();
// The first `ranks` ranks; MPI_COMM_NULL and NULL on the rest. Made once, collectively.
MPI_Comm first(int ranks);
redop_comm_t comm_for(int ranks, Route route);

// A new communicator of the caller's own.
redop_status_t create_on_route(redop_comm_t *comm, int ranks, Route route);

// Lets one rank compile a trial's kernels, for all to find in the cache. `turn` says which. Where a
// general kernel can stand in, the others take that, so both kinds meet in one call.
void compile_in_turn(redop_comm_t comm, const Trial &trial, size_t turn);

// Every rank calls it; those in the trial check their part. Skips what the layout cannot do.
void run(const Trial &trial);
void run_on(redop_comm_t comm, const Trial &trial);

} // namespace world
