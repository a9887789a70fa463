// Plain NCCL programs under mpirun. They are not linked with the drop-in: CTest runs them with it
// preloaded, and again on NCCL alone, which shows that they ask for nothing that NCCL does not
// give.
#pragma once

#include <mpi.h>
#include <nccl.h>

#include <atomic>
#include <functional>

#include "nccl_dropin/spy.h"
#include "support/gpu.h"
#include "support/samples.h"

#define EXPECT_NCCL(call) EXPECT_EQ((call), ncclSuccess) << ncclGetLastError(nullptr)
#define ASSERT_NCCL(call) ASSERT_EQ((call), ncclSuccess) << ncclGetLastError(nullptr)

namespace ranks {

int rank(); // also makes this rank's GPU current
int count();
bool is_stock();

ncclUniqueId new_id();
// Waits out a non-blocking communicator's result.
ncclResult_t settle(ncclComm_t comm, ncclResult_t result = ncclInProgress);

class Comm {
public:
    explicit Comm(ncclConfig_t config = NCCL_CONFIG_INITIALIZER);
    explicit Comm(ncclComm_t adopted) : comm_(adopted) {}
    ~Comm();
    Comm(const Comm &) = delete;
    operator ncclComm_t() const { return comm_; }
    void abort();

private:
    ncclComm_t comm_ = nullptr;
};

// Passes on stock NCCL. Otherwise the latest served call must have taken a path that starts so; by
// default, with the route that the settings ask for.
testing::AssertionResult served(ncclComm_t comm, std::string path = "");

// Holds later work on a stream back until it is opened, or for at most ten seconds.
class Gate {
public:
    explicit Gate(cudaStream_t stream);
    ~Gate();
    Gate(const Gate &) = delete;
    // Returns false if the time ran out first.
    bool open();

private:
    std::atomic<bool> open_{false}, passed_{false};
};

void follow(cudaStream_t follower, cudaStream_t leader);

class Graph {
public:
    Graph(cudaStream_t origin, const std::function<void()> &calls);
    ~Graph();
    Graph(const Graph &) = delete;
    void launch(cudaStream_t stream) const;
    std::vector<cudaGraphNode_t> nodes(cudaGraphNodeType type) const;

private:
    cudaGraph_t graph_ = nullptr;
    cudaGraphExec_t executable_ = nullptr;
};

} // namespace ranks
