// A libnccl.so.2 that needs no GPU: it keeps NCCL's rules on groups, handles and states, and writes
// down what it would have launched. The tests use the drop-in's declarations of NCCL's functions.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <string>
#include <vector>

extern "C" {
#include "dropin/nccl/real.h"
}

struct ncclComm {
    int ranks = 2, rank = 0;
    bool blocking = true;
    std::atomic<int> state{NCCL_SUCCESS};
    std::atomic<int> queued{0};       // calls in some thread's open group
    std::map<int, int> ops;           // the type of each handle
    void *window = nullptr;           // what the next registration gives
    std::vector<ncclComm *> children; // what its splits give, last first
    std::function<void()> while_made; // runs inside NCCL's init of it
};

namespace fake {

// Events since the last time, separated by spaces. A launch reads nccl[allreduce:1,send:2], where
// the numbers are counts.
REDOP_API std::string trace();
REDOP_API void note(const std::string &event);

} // namespace fake
