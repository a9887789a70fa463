#include "simulator/nccl.h"

#include <algorithm>
#include <cstring>

#include "simulator/device.h"

extern "C" {
#include "nccl/api.h"
}

using simulator::Member;
using simulator::Stream;

namespace {

struct Transfer {
    bool sends;
    char *at;
    size_t bytes;
    int peer;
};

// Communicators are never freed, since a task may outlive an abort.
std::deque<std::vector<Member>> communicators;
thread_local int depth;
thread_local std::map<std::pair<Member *, Stream *>, std::vector<Transfer>> grouped;

// As on NCCL's sockets, a message may be shorter than its receiver expects, but not longer. A
// peer that has aborted is an error too.
bool try_transfer(Member &member, const Transfer &transfer) {
    simulator::Fabric &fabric = *member.fabric;
    simulator::check_access(transfer.at, 1);
    simulator::check_access(transfer.at + transfer.bytes - 1, 1);
    if (transfer.sends) {
        auto &queue = fabric.in_flight[{member.rank, transfer.peer}];
        queue.emplace_back(transfer.at, transfer.at + transfer.bytes);
        if (fabric.on_send)
            fabric.on_send(member.rank, transfer.peer, queue.back());
        return true;
    }
    auto &queue = fabric.in_flight[{transfer.peer, member.rank}];
    if (queue.empty() ? fabric.aborted.count(transfer.peer) : queue.front().size() > transfer.bytes)
        member.error = NCCL_INVALID_USAGE;
    if (queue.empty() || member.error)
        return false;
    std::copy(queue.front().begin(), queue.front().end(), transfer.at);
    queue.pop_front();
    return true;
}

// A launch sends in its first tick at the earliest, and an abort ends it wherever it is.
void launch(Member *member, Stream *stream, std::vector<Transfer> transfers) {
    member->launches++;
    stream->tasks.emplace_back([member, left = std::move(transfers)]() mutable {
        const bool is_aborted = member->fabric->aborted.count(member->rank);
        if (!is_aborted)
            left.erase(std::remove_if(left.begin(), left.end(),
                                      [&](const Transfer &transfer) {
                                          return try_transfer(*member, transfer);
                                      }),
                       left.end());
        return left.empty() || is_aborted;
    });
}

} // namespace

std::vector<Member> &simulator::private_members() { return communicators.back(); }

// These take the simulator's types for NCCL's handles, so they are known only by symbol.
#define SIMULATED(name, ...)                                                                       \
    extern "C" int simulated_nccl##name(__VA_ARGS__) __asm__("pnccl" #name);                       \
    int simulated_nccl##name(__VA_ARGS__)

extern "C" const char *pncclGetErrorString(int) { return "not simulated"; }
extern "C" const char *pncclGetLastError(const Member *) { return ""; }

SIMULATED(GetVersion, int *version) { return *version = 23007, 0; }
SIMULATED(CommCount, const Member *member, int *ranks) { return *ranks = member->fabric->ranks, 0; }
SIMULATED(CommUserRank, const Member *member, int *rank) { return *rank = member->rank, 0; }
SIMULATED(CommCuDevice, const Member *, int *ordinal) { return *ordinal = 0; }
SIMULATED(CommDestroy, const Member *) { return 0; }

SIMULATED(CommGetAsyncError, const Member *member, int *result) {
    const std::lock_guard guard(simulator::lock);
    return *result = member->error, 0;
}

SIMULATED(CommAbort, Member *member) {
    const std::lock_guard guard(simulator::lock);
    return member->fabric->aborted.insert(member->rank), 0;
}

SIMULATED(GetUniqueId, nccl_id_t *id) {
    const std::lock_guard guard(simulator::lock);
    const size_t index = communicators.size();
    communicators.emplace_back();
    memcpy(id, &index, sizeof index);
    return 0;
}

SIMULATED(CommInitRankConfig, Member **member, int ranks, nccl_id_t id, int rank, const void *) {
    const std::lock_guard guard(simulator::lock);
    size_t index;
    memcpy(&index, &id, sizeof index);
    if (communicators[index].empty())
        communicators[index] = simulator::make_members(ranks);
    return *member = &communicators[index][rank], 0;
}

SIMULATED(GroupStart) { return depth++, 0; }

SIMULATED(GroupEnd) {
    const std::lock_guard guard(simulator::lock);
    if (--depth == 0)
        for (auto &[where, transfers] : std::exchange(grouped, {}))
            launch(where.first, where.second, transfers);
    return 0;
}

SIMULATED(Send, char *from, size_t bytes, int, int peer, Member *member, Stream *stream) {
    if (depth == 0)
        simulator::fault("a message outside a group");
    return grouped[{member, stream}].push_back({true, from, bytes, peer}), 0;
}

SIMULATED(Recv, char *to, size_t bytes, int, int peer, Member *member, Stream *stream) {
    return grouped[{member, stream}].push_back({false, to, bytes, peer}), 0;
}

SIMULATED(AllGather, char *send, char *recv, size_t bytes, int, Member *member, Stream *stream) {
    for (int r = 0; r < member->fabric->ranks; r++)
        simulated_ncclSend(send, bytes, 0, r, member, stream);
    for (int r = 0; r < member->fabric->ranks; r++)
        simulated_ncclRecv(recv + r * bytes, bytes, 0, r, member, stream);
    return 0;
}
