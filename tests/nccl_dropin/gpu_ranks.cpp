#include "nccl_dropin/gpu_ranks.h"

#include <dlfcn.h>

#include <thread>

namespace ranks {

static bool is_in_pairs() { return getenv("TEST_LAYOUT"); }

int rank() {
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    gpu::check(cudaSetDevice(gpu::of_rank(rank)));
    if (is_in_pairs() && !getenv("NCCL_HOSTID"))
        for (const char *name : {"NCCL_HOSTID", "REDOP_NODE_ID"})
            setenv(name, ("node" + std::to_string(rank / 2)).c_str(), 1);
    return rank;
}

int count() {
    int count;
    MPI_Comm_size(MPI_COMM_WORLD, &count);
    return count;
}

bool is_stock() { return !dlsym(RTLD_DEFAULT, "redop_nccl_op_create"); }

ncclUniqueId new_id() {
    ncclUniqueId id;
    EXPECT_NCCL(rank() == 0 ? ncclGetUniqueId(&id) : ncclSuccess);
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
    return id;
}

ncclResult_t settle(ncclComm_t comm, ncclResult_t result) {
    while (result == ncclInProgress)
        if (ncclResult_t asked = ncclCommGetAsyncError(comm, &result); asked != ncclSuccess)
            return asked;
    return result;
}

Comm::Comm(ncclConfig_t config) {
    ncclResult_t result = ncclCommInitRankConfig(&comm_, count(), new_id(), rank(), &config);
    if (settle(comm_, result) != ncclSuccess)
        throw std::runtime_error(ncclGetLastError(nullptr));
}

Comm::~Comm() {
    ncclResult_t result = ncclCommDestroy(comm_);
    EXPECT_TRUE(result == ncclSuccess || result == ncclInProgress) << ncclGetLastError(nullptr);
}

void Comm::abort() { ncclCommAbort(std::exchange(comm_, nullptr)); }

testing::AssertionResult served(ncclComm_t comm, std::string path) {
    if (path.empty())
        path = is_in_pairs()                                        ? "nodes-fused"
               : getenv("REDOP_PATH") || getenv("NCCL_SHM_DISABLE") ? "nccl"
               : getenv("NCCL_P2P_DISABLE")                         ? "pcie"
                                                                    : "peer";
    if (is_stock() || spy::path(comm).rfind(path, 0) == 0)
        return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the path was " << spy::path(comm) << ", not " << path;
}

Gate::Gate(cudaStream_t stream) {
    auto wait = [](void *data) {
        auto *gate = static_cast<Gate *>(data);
        const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
        while (!gate->open_ && std::chrono::steady_clock::now() < deadline)
            std::this_thread::sleep_for(std::chrono::microseconds(100));
        gate->passed_ = true;
    };
    gpu::check(cudaLaunchHostFunc(stream, wait, this));
}

Gate::~Gate() {
    for (open(); !passed_;)
        std::this_thread::yield();
}

bool Gate::open() {
    const bool in_time = !passed_;
    open_ = true;
    return in_time;
}

void follow(cudaStream_t follower, cudaStream_t leader) {
    cudaEvent_t event;
    gpu::check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    gpu::check(cudaEventRecord(event, leader));
    gpu::check(cudaStreamWaitEvent(follower, event));
    gpu::check(cudaEventDestroy(event));
}

Graph::Graph(cudaStream_t origin, const std::function<void()> &calls) {
    gpu::check(cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal));
    calls();
    gpu::check(cudaStreamEndCapture(origin, &graph_));
    gpu::check(cudaGraphInstantiate(&executable_, graph_, 0));
}

Graph::~Graph() {
    cudaGraphExecDestroy(executable_);
    cudaGraphDestroy(graph_);
}

void Graph::launch(cudaStream_t stream) const { gpu::check(cudaGraphLaunch(executable_, stream)); }

std::vector<cudaGraphNode_t> Graph::nodes(cudaGraphNodeType type) const {
    size_t size = 0;
    gpu::check(cudaGraphGetNodes(graph_, nullptr, &size));
    std::vector<cudaGraphNode_t> all(size), found;
    gpu::check(cudaGraphGetNodes(graph_, all.data(), &size));
    for (cudaGraphNode_t node : all) {
        cudaGraphNodeType its;
        gpu::check(cudaGraphNodeGetType(node, &its));
        if (its == type)
            found.push_back(node);
    }
    return found;
}

} // namespace ranks
