// As much of NCCL as redop's transports use: communicators, groups, sends, receives and all-gather.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <vector>

namespace simulator {

using Message = std::vector<char>;

// What the ranks of a communicator share.
struct Fabric {
    int ranks;
    std::map<std::pair<int, int>, std::deque<Message>> in_flight = {}; // From one rank to another.
    std::set<int> aborted = {};
    // Sees each message as it is sent, and may change it.
    std::function<void(int from, int to, Message &)> on_send = {};
};

// Pass its address as an ncclComm_t.
struct Member {
    int rank;
    std::shared_ptr<Fabric> fabric;
    int error = 0;
    size_t launches = 0;
};

inline std::vector<Member> make_members(int ranks) {
    const auto fabric = std::make_shared<Fabric>(Fabric{ranks});
    std::vector<Member> members;
    members.reserve(ranks);
    for (int r = 0; r < ranks; r++)
        members.push_back({r, fabric});
    return members;
}

// The ranks of the latest communicator that redop has made for itself.
std::vector<Member> &private_members();

} // namespace simulator
