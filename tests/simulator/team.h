// The ranks of one communicator on the simulated GPU, all driven by one thread.
#pragma once

#include "collective/trial.h"
#include "simulator/device.h"
#include "simulator/nccl.h"

void use_the_simulator();

class Team {
public:
    static constexpr int STREAMS = 2;

    // With the settings as they are now. Each rank has a plain arena and a registered one.
    explicit Team(int ranks);
    // A letter for each rank names its node.
    explicit Team(const std::string &nodes);
    ~Team();
    Team(const Team &) = delete;

    int ranks() const { return static_cast<int>(comms_.size()); }
    redop_comm_t comm(int rank) const { return comms_[rank]; }
    char *arena(int rank, bool registered) const { return arenas_[2 * rank + registered]; }
    redop_stream_t stream(int rank, int which = 0) {
        return reinterpret_cast<redop_stream_t>(&streams_[STREAMS * rank + which]);
    }

    // Loads the op's own kernels. Without this, a built-in op may take the general ones.
    void prepare(redop_t op) const;
    // Calls `call(rank)` for each rank, in one group.
    void in_a_group(const std::function<redop_status_t(int)> &call) const;
    void wait();
    // The kernels that this rank has launched since it was last asked.
    size_t launches(int rank);

    void run(const Trial &trial) { run_as_group({trial}); }
    // They must be small, and have one path.
    void run_as_group(const std::deque<Trial> &trials);

private:
    std::vector<simulator::Member> members_;
    std::vector<redop_comm_t> comms_;
    std::vector<char *> arenas_;
    std::deque<simulator::Stream> streams_;
};
