#include "nccl_dropin/fake_nccl.h"

#include <mutex>
#include <utility>

namespace {

std::mutex lock;
std::string events;
const char *last_error = "";

struct Group {
    int depth = 0, error = NCCL_SUCCESS;
    std::vector<std::pair<ncclComm *, std::string>> calls;
    std::vector<std::function<void()>> jobs;
};
thread_local Group group;

int refuse(int result, const char *why) {
    last_error = why;
    group.error = group.depth ? result : NCCL_SUCCESS;
    return result;
}

// By the public name, as NCCL does, so that the call lands in the drop-in.
int ready(ncclComm *comm) {
    int state = NCCL_INVALID_ARGUMENT;
    if (comm)
        ncclCommGetAsyncError(comm, &state);
    return state == NCCL_IN_PROGRESS ? NCCL_INVALID_ARGUMENT : state;
}

int end_group(const char *verb) {
    if (group.depth == 0)
        return refuse(NCCL_INVALID_USAGE, "not in a group");
    if (--group.depth > 0)
        return NCCL_SUCCESS;
    Group ended = std::exchange(group, {});
    std::string list;
    bool blocking = true;
    for (const auto &[comm, call] : ended.calls) {
        comm->queued--;
        blocking &= comm->blocking;
        list += (list.empty() ? "" : ",") + call;
    }
    for (const auto &job : ended.jobs)
        if (ended.error == NCCL_SUCCESS && job)
            job();
    if (ended.error == NCCL_SUCCESS && !list.empty())
        fake::note(verb + ("[" + list + "]"));
    return ended.error != NCCL_SUCCESS || blocking ? ended.error : NCCL_IN_PROGRESS;
}

int queue(ncclComm *comm, const std::string &call) {
    group.depth++;
    group.calls.emplace_back(comm, call);
    comm->queued++;
    return end_group("nccl");
}

int enqueue(const std::string &name, size_t count, int type, int op, int root, ncclComm *comm,
            const call_config_t *config = nullptr) {
    if (int state = ready(comm); state != NCCL_SUCCESS)
        return refuse(state, "not ready");
    if (root < 0 || root >= comm->ranks || type < 0 || type >= NCCL_TYPES)
        return refuse(NCCL_INVALID_ARGUMENT, "bad root or type");
    if (op < 0 || (op >= NCCL_BUILTIN_OPS && (!comm->ops.count(op) || comm->ops[op] != type)))
        return refuse(NCCL_INVALID_ARGUMENT, "bad op");
    std::string call =
        name + ":" + std::to_string(count) + (root ? "@" + std::to_string(root) : "");
    if (config && config->algorithms)
        call += std::string("/") + config->algorithms;
    for (auto *at = config ? config->extensions : nullptr; at; at = at->next)
        call += "+" + std::to_string(at->option);
    return queue(comm, call);
}

int step(const char *name, ncclComm *comm) {
    int state = ready(comm);
    return state != NCCL_SUCCESS ? refuse(state, "not ready") : queue(comm, name);
}

} // namespace

std::string fake::trace() {
    std::lock_guard guard(lock);
    return std::exchange(events, "");
}

void fake::note(const std::string &event) {
    std::lock_guard guard(lock);
    events += (events.empty() ? "" : " ") + event;
}

// Each function under both of its names.
#define API(name, ...)                                                                             \
    extern "C" REDOP_API int nccl##name(__VA_ARGS__) __attribute__((weak, alias("pnccl" #name)));  \
    extern "C" REDOP_API int pnccl##name(__VA_ARGS__)
#define DATA const void *, void *, size_t count, int type
#define ON ncclComm *comm, redop_stream_t

API(AllReduce, DATA, int op, ON) { return enqueue("allreduce", count, type, op, 0, comm); }
API(Reduce, DATA, int op, int root, ON) { return enqueue("reduce", count, type, op, root, comm); }
API(ReduceScatter, DATA, int op, ON) { return enqueue("reducescatter", count, type, op, 0, comm); }
API(Broadcast, DATA, int root, ON) { return enqueue("broadcast", count, type, 0, root, comm); }
API(AllGather, DATA, ON) { return enqueue("allgather", count, type, 0, 0, comm); }
API(AlltoAll, DATA, ON) { return enqueue("alltoall", count, type, 0, 0, comm); }
API(Gather, DATA, int root, ON) { return enqueue("gather", count, type, 0, root, comm); }
API(Scatter, DATA, int root, ON) { return enqueue("scatter", count, type, 0, root, comm); }
API(Send, const void *, size_t count, int type, int peer, ON) {
    return enqueue("send", count, type, 0, peer, comm);
}
API(Recv, void *, size_t count, int type, int peer, ON) {
    return enqueue("recv", count, type, 0, peer, comm);
}
// The other Config forms are missing on purpose, as they are from an older NCCL.
API(AllReduceConfig, DATA, int op, ON, CONFIG) {
    return enqueue("allreduce", count, type, op, 0, comm, config);
}
API(PutSignal, const void *, size_t count, int type, int peer, void *, size_t offset, int, int,
    unsigned, ON) {
    return enqueue("put" + std::to_string(offset), count, type, 0, peer, comm);
}
API(Signal, int peer, int signal, int, unsigned, ON) {
    return enqueue("signal", signal, 0, 0, peer, comm);
}
API(WaitSignal, int count, signal_wait_t *waits, ON) {
    return enqueue("wait", waits[count - 1].count, 0, 0, 0, comm);
}

API(GroupStart, void) {
    group.depth++;
    return NCCL_SUCCESS;
}
API(GroupEnd, void) { return end_group("nccl"); }
API(GroupSimulateEnd, void *) { return end_group("simulate"); }

API(RedOpCreatePreMulSum, int *op, void *, int type, int, ncclComm *comm) {
    for (*op = 1000; comm->ops.count(*op);)
        ++*op;
    comm->ops[*op] = type;
    return NCCL_SUCCESS;
}
API(RedOpDestroy, int op, ncclComm *comm) {
    return comm->ops.erase(op) ? NCCL_SUCCESS : NCCL_INVALID_ARGUMENT;
}

// The test passes in the communicator that it wants back.
API(CommInitRankConfig, ncclComm **comm, int ranks, nccl_id_t, int, nccl_config_t *config) {
    if (ranks < 1)
        return refuse(NCCL_INVALID_ARGUMENT, "bad rank count");
    (*comm)->blocking = !config || config->blocking != 0;
    group.jobs.push_back((*comm)->while_made);
    return queue(*comm, "init");
}
API(CommInitRank, ncclComm **comm, int ranks, nccl_id_t id, int rank) {
    return pncclCommInitRankConfig(comm, ranks, id, rank, nullptr);
}
API(CommSplit, ncclComm *comm, int, int, ncclComm **made, nccl_config_t *) {
    ncclComm *child = comm->children.back();
    comm->children.pop_back();
    *made = nullptr;
    group.jobs.emplace_back([=] { *made = child; });
    int result = step("split", comm);
    return result == NCCL_IN_PROGRESS ? NCCL_SUCCESS : result;
}
API(CommFinalize, ncclComm *comm) { return step("finalize", comm); }
API(CommDestroy, ncclComm *comm) {
    comm->blocking = true;
    return step("destroy", comm);
}
API(CommAbort, ncclComm *comm) {
    comm->blocking = true;
    return queue(comm, "abort");
}
API(CommRevoke, ncclComm *comm, int) { return queue(comm, "revoke"); }
API(CommShrink, ncclComm *comm, int *, int, ncclComm **, nccl_config_t *, int) {
    return step("shrink", comm);
}
API(CommGetAsyncError, ncclComm *comm, int *state) {
    *state = comm->state;
    return NCCL_SUCCESS;
}
API(CommCount, ncclComm *comm, int *count) {
    int state = ready(comm);
    *count = state == NCCL_SUCCESS ? comm->ranks : 0;
    return state;
}
API(CommUserRank, ncclComm *comm, int *rank) {
    *rank = comm->rank;
    return NCCL_SUCCESS;
}
API(CommWindowRegister, ncclComm *comm, void *, size_t, void **window, int) {
    *window = comm->window;
    int result = step("register", comm); // NCCL returns success even while it is under way.
    return result == NCCL_IN_PROGRESS ? NCCL_SUCCESS : result;
}
API(CommWindowDeregister, ncclComm *, void *) {
    fake::note("nccl-deregister");
    return NCCL_SUCCESS;
}
API(GetVersion, int *version) {
    *version = getenv("FAKE_NCCL_IS_OLD") ? 22707 : 23000;
    return NCCL_SUCCESS;
}

// Bound, but never called without a GPU.
API(CommCuDevice, void) { return NCCL_INVALID_USAGE; }
API(GetUniqueId, void) { return NCCL_INVALID_USAGE; }
API(GetPeerDevicePointer, void) { return NCCL_INVALID_USAGE; }
API(MemAlloc, void) { return NCCL_INVALID_USAGE; }
API(MemFree, void) { return NCCL_INVALID_USAGE; }

extern "C" REDOP_API const char *pncclGetErrorString(int) { return "an error"; }
extern "C" REDOP_API const char *pncclGetLastError(ncclComm *) { return last_error; }
