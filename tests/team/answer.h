#pragma once

#include <string>
#include <vector>

extern "C" {
#include "nccl/settings.h"
#include "team/machine.h"
}

using Ranks = std::vector<topology_t>;

// "yes", or why peer memory is refused.
inline std::string answer(const Ranks &ranks) {
    redop_status_t status = topology_allows_peer_memory(ranks.data(), (int)ranks.size());
    return status == REDOP_OK ? "yes" : status == REDOP_UNSUPPORTED ? redop_last_error() : "";
}

#define EXPECT_ANSWER(ranks, words) EXPECT_PRED_FORMAT2(testing::IsSubstring, words, answer(ranks))
