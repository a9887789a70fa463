#include "simulator/team.h"

#include <redop/interpose.h>

#include "support/sandbox.h"

// The simulator's "machine code" must stay out of the cache that real GPUs use.
void use_the_simulator() {
    static const sandbox::Folder cache;
    setenv("REDOP_CACHE_DIR", cache.path().c_str(), 1);
    setenv("REDOP_NVRTC", "libcuda.so.1", 1);
    unsetenv("REDOP_PRECOMPILED_DIR");
}

Team::Team(int ranks)
    : members_(simulator::make_members(ranks)), comms_(ranks),
      streams_(static_cast<size_t>(STREAMS) * ranks) {
    use_the_simulator();
    for (int i = 0; i < 2 * ranks; i++)
        arenas_.push_back(simulator::allocate(ARENA_BYTES));
    in_a_group([&](int r) {
        return redop_comm_create_nccl_with(&comms_[r], reinterpret_cast<ncclComm *>(&members_[r]),
                                           REDOP_COMM_FUSED_ONLY);
    });
    if (testing::Test::HasFatalFailure())
        throw std::runtime_error("no communicator");
    in_a_group([&](int r) { return redop_comm_register(comms_[r], arena(r, true), ARENA_BYTES); });
}

Team::~Team() {
    for (redop_comm_t comm : comms_)
        EXPECT_OK(redop_comm_destroy(comm));
    for (char *arena : arenas_)
        simulator::release(arena);
}

void Team::prepare(redop_t op) const { ASSERT_OK(redop_comm_prepare(comms_[0], op)); }

void Team::in_a_group(const std::function<redop_status_t(int)> &call) const {
    ASSERT_OK(redop_group_start());
    for (int r = 0; r < ranks(); r++)
        EXPECT_OK(call(r));
    ASSERT_OK(redop_group_end());
}

void Team::wait() {
    for (const simulator::Stream &stream : streams_)
        simulator::synchronize(stream);
}

size_t Team::launches(int rank) {
    size_t count = 0;
    for (int which = 0; which < STREAMS; which++)
        count += std::exchange(streams_[STREAMS * rank + which].launches, 0);
    return count;
}

void Team::run(const Trial &trial) {
    const bool registered = trial.path == Path::registered;
    std::vector<Part> parts;
    for (int r = 0; r < ranks(); r++) {
        const oracle::Bytes &image =
            parts.emplace_back(trial, r, arena(r, registered), true).image();
        std::memcpy(arena(r, registered), image.data(), image.size());
    }
    in_a_group([&](int r) { return parts[r].call(comms_[r], stream(r)); });
    wait();
    for (int r = 0; r < ranks(); r++) {
        ASSERT_OK(redop_comm_status(comms_[r]));
        const char *after = arena(r, registered);
        parts[r].check({after, after + parts[r].image().size()}, redop_comm_last_path(comms_[r]));
    }
}
