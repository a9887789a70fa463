// One collective call, described alike on all ranks, and each rank's part in checking it.
#pragma once

#include "support/samples.h"

enum class Collective { allreduce, reduce, reduce_scatter };
constexpr Collective all_collectives[] = {Collective::allreduce, Collective::reduce,
                                          Collective::reduce_scatter};

redop_status_t call_collective(Collective collective, const void *send, void *recv, size_t count,
                               redop_type_t type, redop_t op, int root, redop_comm_t comm,
                               redop_stream_t stream);

// How bytes should travel: through memory that the ranks share, or in messages.
enum class Route { memory, messages };

// With the suite's settings, `small` takes one shot, `medium` two, and `large` many rounds.
enum class Path { small, medium, large, registered, small_messages, large_messages };
constexpr Path all_paths[] = {Path::small,      Path::medium,         Path::large,
                              Path::registered, Path::small_messages, Path::large_messages};

inline Route route_of(Path path) {
    return path >= Path::small_messages ? Route::messages : Route::memory;
}

// Small scratch, so that modest messages take many rounds; and epochs that wrap at once.
void use_suite_settings();

// Whether GPU ranks go through host memory, with the settings as they are now.
bool lacks_peer_access();

constexpr size_t ARENA_BYTES = size_t{96} << 20;

// A length for a trial's sources that no tile divides. On the int8 wire it must be whole blocks.
inline size_t period_for(const oracle::Op &op) { return op.wire_group ? 17 * 32 : 509; }

struct Trial {
    oracle::Op op = {};
    std::vector<oracle::Bytes> sources = {}; // a period of each rank's input
    Collective collective = Collective::allreduce;
    Path path = Path::small;
    bool in_place = false, args_on_device = false;
    int root = 0, misaligned_rank = -1;
    size_t count = 0;          // 0: one that suits the path
    oracle::Bytes result = {}; // a period of it; empty: ask the oracle
    bool by_nodes = false;     // a node holds a subtree of several ranks
    bool by_teams = false;     // and all such subtrees are alike, and may use the fused kernels
    bool by_switch = false;

    int ranks() const { return static_cast<int>(sources.size()); }
};

std::ostream &operator<<(std::ostream &out, const Trial &trial);

// One rank's part, in an arena of ARENA_BYTES.
class Part {
public:
    Part(const Trial &trial, int rank, char *arena, bool on_gpu);

    // What the start of the arena must hold beforehand, and afterwards what it does hold.
    const oracle::Bytes &image() const { return image_; }
    redop_status_t call(redop_comm_t comm, redop_stream_t stream) const;
    void check(oracle::Bytes after, const std::string &path) const;

private:
    const Trial &trial_;
    int rank_;
    char *arena_;
    bool on_gpu_;
    samples::Handle op_;
    size_t in_size_, out_size_, count_, first_, received_, send_at_, recv_at_;
    oracle::Bytes image_;

    // Empty where the size of an unusual element decides among the peer paths.
    std::string expected_path() const;
    bool folds_on_cpu() const;
    void check_values(const unsigned char *got) const;
    void check_blocks(const unsigned char *got) const;
};
