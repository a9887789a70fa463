#include "simulator/bootstrap.h"

#include <algorithm>

#include "simulator/device.h"

using simulator::Member;

extern "C" {

int pncclGetVersion(int *version) {
    *version = 23007;
    return 0;
}

int pncclCommCount(const Member *member, int *ranks) {
    *ranks = static_cast<int>(member->records->size());
    return 0;
}

int pncclCommUserRank(const Member *member, int *rank) {
    *rank = member->rank;
    return 0;
}

int pncclCommCuDevice(const Member *, int *ordinal) { return *ordinal = 0; }
int pncclCommGetAsyncError(const Member *, int *result) { return *result = 0; }
int pncclGroupStart() { return 0; }
int pncclGroupEnd() { return 0; }
const char *pncclGetErrorString(int) { return "not simulated"; }
const char *pncclGetLastError(const Member *) { return ""; }

int pncclAllGather(const char *send, char *recv, size_t bytes, int, const Member *member,
                   simulator::Stream *stream) {
    const std::lock_guard guard(simulator::lock);
    std::vector<std::vector<char>> &records = *member->records;
    if (!records[member->rank].empty())
        simulator::fault("a second all-gather on one communicator");
    records[member->rank].assign(send, send + bytes);
    stream->tasks.emplace_back([&records, recv, bytes] {
        if (std::any_of(records.begin(), records.end(), [](auto &one) { return one.empty(); }))
            return false;
        for (size_t r = 0; r < records.size(); r++)
            std::copy_n(records[r].data(), bytes, recv + r * bytes);
        return true;
    });
    return 0;
}
}
