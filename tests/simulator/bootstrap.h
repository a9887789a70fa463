// As much of NCCL as the peer transport's set-up needs: ranks, and one all-gather.
#pragma once

#include <memory>
#include <vector>

namespace simulator {

// Pass its address as an ncclComm_t.
struct Member {
    int rank;
    std::shared_ptr<std::vector<std::vector<char>>> records; // Those of all ranks.
};

inline std::vector<Member> make_members(int ranks) {
    std::vector<Member> members(ranks,
                                {0, std::make_shared<std::vector<std::vector<char>>>(ranks)});
    for (int r = 0; r < ranks; r++)
        members[r].rank = r;
    return members;
}

} // namespace simulator
