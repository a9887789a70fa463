// Stands in for libredop.so's communicators, which need a GPU; its ops stay real. A served call
// folds its one input on the host, and a launch reads redop[sum:1,max:2] in the fake NCCL's trace.
#pragma once

#include "nccl_dropin/fake_nccl.h"

namespace fake {

struct World {
    std::atomic<int> awaited{0}; // set-ups that must have begun before any ends
    std::atomic<int> arrived{0};
    std::atomic<int> adopters{0}, adopting{0}; // the same for windows
    bool has_peer_path = true;
    bool notes_order = false; // whether the trace shows the calls around NCCL's own
    std::atomic<int> max_ctas{0}, ops_given{0}; // of the latest set-up
    redop_status_t set_up = REDOP_OK, status = REDOP_OK;
};

World &world();
void reset();

} // namespace fake
