// Seeded random NCCL programs, each run through the drop-in and on NCCL alone. Their values are so
// short that no order of summation rounds, so every byte must come out equal.
#include <deque>
#include <random>

#include "nccl_dropin/gpu_ranks.h"
#include "support/known_cases.h"
#include "support/sandbox.h"

using namespace ranks;

namespace {

constexpr int SLOTS = 5, STREAMS = 3, STEPS = 60;
constexpr size_t SLOT_BYTES = 3 << 20, NOTE_BYTES = 64;

// NCCL's own function has a `p` in front, and the drop-in never sees it.
#define NCCL(name, ...) (stock_ ? pnccl##name : nccl##name)(__VA_ARGS__)

// The bits of a slot's values before and after the point. bf16 has eight in all.
struct Width {
    int whole = 2, fraction = 0;
};

struct Team {
    ncclComm_t comm = nullptr;
    int rank = 0, size = 0;
    char *memory = nullptr; // the slots, and then the notes that sends in flight bring
    ncclWindow_t window = nullptr;
    Width widths[SLOTS];
    int notes_sent = 0, notes_received = 0;

    char *slot(int which) const { return memory + which * SLOT_BYTES; }
};

// Slot 0 is never written. All ranks draw the same numbers, and all of a split's teams do the same.
class Program {
public:
    Program(unsigned seed, bool stock) : random_(seed), stock_(stock) {}

    std::vector<oracle::Bytes> run() {
        const redop_type_t types[] = {REDOP_F32, REDOP_BF16, REDOP_F16, REDOP_F64};
        type_ = types[pick(4)];
        ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
        config.maxCTAs = 1 + pick(4);
        ncclComm_t world;
        EXPECT_NCCL(NCCL(CommInitRankConfig, &world, count(), new_id(), rank(), &config));
        join(world);
        for (int step = 0; step < STEPS && !testing::Test::HasFailure(); step++)
            take_step(teams_[pick(static_cast<int>(teams_.size()))]);
        return finish();
    }

private:
    std::mt19937 random_;
    bool stock_;
    redop_type_t type_ = REDOP_F32;
    std::deque<Team> teams_;
    gpu::Stream streams_[STREAMS];
    std::deque<Graph> replays_;
    bool capturing_ = false;

    int pick(int choices) { return static_cast<int>(random_() % choices); }
    cudaStream_t any_stream() { return streams_[pick(STREAMS)]; }
    void wait() const {
        for (const gpu::Stream &stream : streams_)
            stream.wait();
    }

    void join(ncclComm_t comm) {
        Team &team = teams_.emplace_back();
        team.comm = comm;
        ncclCommUserRank(comm, &team.rank);
        ncclCommCount(comm, &team.size);
        std::mt19937 own(random_() + rank());
        std::vector<long double> period(1021);
        for (long double &value : period)
            value = 1 + own() % 3;
        oracle::Bytes data = repeated(oracle::encode_all(type_, period),
                                      SLOTS * SLOT_BYTES / oracle::size_of(type_) / 1021 + STEPS);
        data.resize(SLOTS * SLOT_BYTES + STEPS * NOTE_BYTES);
        EXPECT_NCCL(ncclMemAlloc(reinterpret_cast<void **>(&team.memory), data.size()));
        gpu::copy(team.memory, data.data(), data.size());
        shift(team, 0, 1, NOTE_BYTES, streams_[0]); // This connects, as a send in flight could not.
    }

    void shift(Team &team, int from, int to, size_t bytes, cudaStream_t stream) {
        NCCL(GroupStart);
        NCCL(Send, team.slot(from), bytes, ncclUint8, (team.rank + 1) % team.size, team.comm,
             stream);
        NCCL(Recv, team.slot(to), bytes, ncclUint8, (team.rank + team.size - 1) % team.size,
             team.comm, stream);
        EXPECT_NCCL(NCCL(GroupEnd));
    }

    // A graph may run at any later time, so it reads only slot 0. Widths never shrink.
    void call(Team &team, int from, int to, cudaStream_t stream, bool may_shift) {
        const size_t size = oracle::size_of(type_), most = SLOT_BYTES / size / count() - 8;
        const size_t n = 1 + random_() % (most >> pick(4) * 5), skip = pick(3) ? 0 : pick(8) * size;
        const char *send = team.slot(from) + skip;
        char *recv = team.slot(to) + skip;
        const auto type = static_cast<ncclDataType_t>(type_);
        const int root = pick(2) % team.size, kind = pick(may_shift ? 8 : 7);
        Width width = team.widths[from];
        ncclRedOp_t op = kind < 5 ? pick_op(team, width) : ncclMax;
        if (kind < 3)
            EXPECT_NCCL(NCCL(AllReduce, send, recv, n, type, op, team.comm, stream));
        else if (kind == 3)
            EXPECT_NCCL(NCCL(Reduce, send, recv, n, type, op, root, team.comm, stream));
        else if (kind == 4)
            EXPECT_NCCL(NCCL(ReduceScatter, send, recv + (from == to ? team.rank * n * size : 0), n,
                             type, op, team.comm, stream));
        else if (kind == 5)
            EXPECT_NCCL(NCCL(AllGather, send + (from == to ? team.rank * n * size : 0), recv, n,
                             type, team.comm, stream));
        else if (kind == 6 || from == to)
            EXPECT_NCCL(NCCL(Broadcast, send, recv, n, type, root, team.comm, stream));
        else
            shift(team, from, to, n * size, stream);
        if (op >= ncclNumOps) {
            EXPECT_NCCL(NCCL(RedOpDestroy, op, team.comm));
        }
        team.widths[to] = {std::max(team.widths[to].whole, width.whole),
                           std::max(team.widths[to].fraction, width.fraction)};
    }

    // Four ranks add two bits. Six whole bits and two of fraction are the most that any slot gets.
    ncclRedOp_t pick_op(const Team &team, Width &width) {
        const int choice = pick(6);
        ncclRedOp_t op = choice % 2 ? ncclMax : ncclMin;
        if (choice < 2 && width.whole <= 4) {
            width.whole += 2;
            op = ncclSum;
        } else if (choice == 2 && width.fraction == 0) {
            width.fraction = 2;
            op = ncclAvg;
        } else if (choice == 3 && width.whole <= 4 && width.fraction <= 1) {
            oracle::Bytes scalar = oracle::encode(type_, team.rank % 2 ? 0.5 : 1);
            width = {width.whole + 2, width.fraction + 1};
            EXPECT_NCCL(NCCL(RedOpCreatePreMulSum, &op, scalar.data(),
                             static_cast<ncclDataType_t>(type_), ncclScalarHostImmediate,
                             team.comm));
        }
        return op;
    }

    void call_alone(Team &team, cudaStream_t stream) {
        const int from = capturing_ ? 0 : pick(SLOTS), to = 1 + pick(SLOTS - 1);
        call(team, from, to, stream, team.notes_sent == team.notes_received && !capturing_);
    }

    // NCCL gives a group's calls no order, so each has slots of its own.
    void call_in_group(Team &team) {
        std::vector<Team *> both = {&team};
        if (&team != &teams_.back())
            both.push_back(&teams_.back());
        NCCL(GroupStart);
        for (Team *one : both)
            for (int to = 1; to < SLOTS; to++)
                if (const int how = pick(3); how && (to < 3 || both.size() == 1))
                    call(*one, how == 1 ? 0 : to, to, both.size() == 1 ? any_stream() : streams_[0],
                         false);
        EXPECT_NCCL(NCCL(GroupEnd));
    }

    void capture(Team &team) {
        capturing_ = true;
        replays_.emplace_back(streams_[0], [&] {
            follow(streams_[1], streams_[0]);
            for (int i = 0; i < 3; i++)
                call_alone(team, streams_[pick(2)]);
            follow(streams_[0], streams_[1]);
        });
        capturing_ = false;
    }

    void replay() {
        const bool mixes = !getenv("NCCL_GRAPH_MIXING_SUPPORT");
        if (!mixes)
            wait();
        const Graph &graph = replays_[pick(static_cast<int>(replays_.size()))];
        graph.launch(any_stream());
        if (!mixes)
            wait();
    }

    // A short send ends without its receive, which comes some steps later.
    void pass_note(Team &team, bool sends, cudaStream_t stream) {
        const int number = sends ? team.notes_sent++ : team.notes_received++;
        char *landing = team.slot(SLOTS) + number * NOTE_BYTES;
        if (team.rank == 0 && sends) {
            EXPECT_NCCL(NCCL(Send, team.slot(1), NOTE_BYTES, ncclUint8, 1, team.comm, stream));
        } else if (team.rank == 1 && !sends) {
            EXPECT_NCCL(NCCL(Recv, landing, NOTE_BYTES, ncclUint8, 0, team.comm, stream));
        }
    }

    void split(const Team &team) {
        const int colors = team.size == 4 ? 1 + pick(2) : 1, order = pick(2) ? 1 : -1;
        ncclComm_t child;
        EXPECT_NCCL(
            NCCL(CommSplit, team.comm, team.rank % colors, order * team.rank, &child, nullptr));
        join(child);
    }

    // The reference keeps to NCCL's ordinary kernels, as not every build has its symmetric ones.
    void take_step(Team &team) {
        const int choice = pick(20);
        if (choice == 0 && teams_.size() < 3)
            split(team);
        else if (choice == 1 && !team.window)
            EXPECT_NCCL(NCCL(CommWindowRegister, team.comm, team.memory, SLOTS * SLOT_BYTES,
                             &team.window, stock_ ? NCCL_WIN_DEFAULT : NCCL_WIN_COLL_SYMMETRIC));
        else if (choice == 2 && replays_.size() < 3)
            capture(team);
        else if (choice <= 4 && !replays_.empty())
            replay();
        else if (choice == 5)
            pass_note(team, team.notes_sent == team.notes_received, any_stream());
        else if (choice <= 8)
            gpu::delay(any_stream(), std::chrono::milliseconds(2));
        else if (choice <= 11)
            call_in_group(team);
        else
            call_alone(team, any_stream());
    }

    std::vector<oracle::Bytes> finish() {
        std::vector<oracle::Bytes> results;
        for (Team &team : teams_)
            if (team.notes_sent != team.notes_received)
                pass_note(team, false, streams_[0]);
        wait();
        replays_.clear();
        EXPECT_TRUE(stock_ || served(teams_[0].comm));
        for (Team &team : teams_) {
            results.emplace_back(SLOTS * SLOT_BYTES + STEPS * NOTE_BYTES);
            gpu::copy(results.back().data(), team.memory, results.back().size());
            MPI_Barrier(MPI_COMM_WORLD);
            EXPECT_NCCL(team.window ? NCCL(CommWindowDeregister, team.comm, team.window)
                                    : ncclSuccess);
            EXPECT_NCCL(NCCL(CommDestroy, team.comm));
            EXPECT_NCCL(ncclMemFree(team.memory));
        }
        return results;
    }
};

// Names the runs of bytes that differ, so that a failure points to its call.
std::string differences(const std::vector<oracle::Bytes> &got,
                        const std::vector<oracle::Bytes> &expected) {
    constexpr size_t least_gap = 64, most_text = 1000;
    std::ostringstream text;
    for (size_t team = 0; team < std::min(got.size(), expected.size()); team++) {
        const oracle::Bytes &a = got[team], &b = expected[team];
        for (size_t at = 0; at < a.size() && text.tellp() < std::streamoff{most_text}; at++) {
            if (a[at] == b[at])
                continue;
            const size_t first = at;
            for (size_t i = at; i < std::min(at + least_gap, a.size()); i++)
                at = a[i] == b[i] ? at : i;
            text << "team " << team << ", slot " << first / SLOT_BYTES << ": " << at - first + 1
                 << " bytes from " << first % SLOT_BYTES << "\n";
        }
    }
    return text.str();
}

TEST(RandomPrograms, GiveTheSameBytesAsNcclAlone) {
    ASSERT_FALSE(is_stock()) << "preload the drop-in";
    ASSERT_EQ(count(), 4);
    rank();
    const auto first = static_cast<unsigned>(sandbox::number("SOAK_SEED", 1));
    for (unsigned seed = first; seed < first + sandbox::number("SOAK_PROGRAMS", 3); seed++) {
        auto expected = Program(seed, true).run(), got = Program(seed, false).run();
        ASSERT_TRUE(got == expected) << "seed " << seed << "\n" << differences(got, expected);
    }
}

} // namespace
