#include "simulator/team.h"

#include <redop/interpose.h>

#include "support/sandbox.h"

extern "C" {
#include "simulator/inside.h"
}

// The simulator's "machine code" must stay out of the cache that real GPUs use.
void use_the_simulator() {
    static const sandbox::Folder cache;
    setenv("REDOP_CACHE_DIR", cache.path().c_str(), 1);
    setenv("REDOP_NVRTC", "libcuda.so.1", 1);
    unsetenv("REDOP_PRECOMPILED_DIR");
}

Team::Team(int ranks) : Team(std::string(ranks, 'a')) {}

// All ranks read the same settings, so each one's node is changed as it introduces itself.
Team::Team(const std::string &nodes)
    : members_(simulator::make_members(static_cast<int>(nodes.size()))), comms_(nodes.size()),
      streams_(STREAMS * nodes.size()) {
    use_the_simulator();
    members_[0].fabric->on_send = [nodes](int from, int, simulator::Message &message) {
        move_to_node(message.data(), nodes[from]);
    };
    const bool is_one_node = nodes.find_first_not_of(nodes[0]) == std::string::npos;
    for (int i = 0; i < 2 * ranks(); i++)
        arenas_.push_back(simulator::allocate(ARENA_BYTES));
    in_a_group([&](int r) {
        return redop_comm_create_nccl_with(&comms_[r], reinterpret_cast<ncclComm *>(&members_[r]),
                                           is_one_node ? REDOP_COMM_FUSED_ONLY : 0);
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

void Team::run_as_group(const std::deque<Trial> &trials) {
    const auto place = [&](int r, size_t i) {
        return arena(r, trials[i].path == Path::registered) +
               i * (ARENA_BYTES / trials.size() / 256 * 256);
    };
    std::vector<std::vector<Part>> parts(ranks());
    for (int r = 0; r < ranks(); r++) {
        for (size_t i = 0; i < trials.size(); i++) {
            const oracle::Bytes &image =
                parts[r].emplace_back(trials[i], r, place(r, i), true).image();
            std::memcpy(place(r, i), image.data(), image.size());
        }
    }
    in_a_group([&](int r) {
        for (size_t i = 0; i < trials.size(); i++)
            EXPECT_OK(
                parts[r][i].call(comms_[r], stream(r, static_cast<int>(i * r / 2 % STREAMS))));
        return REDOP_OK;
    });
    wait();
    for (int r = 0; r < ranks(); r++) {
        ASSERT_OK(redop_comm_status(comms_[r]));
        for (size_t i = 0; i < trials.size(); i++)
            parts[r][i].check({place(r, i), place(r, i) + parts[r][i].image().size()},
                              redop_comm_last_path(comms_[r]));
    }
}
