// Runs the message plans of up to 1,024 ranks in one process, checks the bits, and counts the cost.
#include <cmath>
#include <deque>
#include <map>
#include <random>
#include <set>

#include "support/samples.h"

#include "kernels/wire/abi.h"

extern "C" {
#include "plan/exchange.h"
}

namespace {

// An op in which every rank, every grouping and every order shows. Elements are 2 or 4 bytes. Its
// lowest byte depends on no other, so that byte alone can stand for a value on the int8 wire.
uint32_t prepare(uint32_t x, int rank) { return x * 2654435761U + rank; }
uint32_t combine(uint32_t a, uint32_t b) { return (a * 31 + ((a & 0xff) >> 3)) ^ (b * 1000003); }
uint32_t finish(uint32_t a, int n) { return (a ^ a << 16) + n; }

// A size of 1 stands for the codec's format.
size_t offset_of(size_t index, size_t size) {
    return size > 1 ? index * size : wire_levels_at(index / 32, index / 16 % 2) + index % 16;
}

uint32_t element(const void *array, size_t index, size_t size) {
    uint32_t value = 0;
    std::memcpy(&value, static_cast<const char *>(array) + offset_of(index, size), size);
    return value;
}

void fold(const shape_t &shape, subtree_t part, const void *const *src, void *dst, size_t count) {
    const size_t in = part.reads_coded ? 1 : part.reads_partials ? 4 : shape.in_size;
    const size_t out = part.writes_coded ? 1 : part.writes_partials ? 4 : shape.in_size;
    const bool only_decodes = part.reads_coded && !part.reads_partials;
    EXPECT_TRUE(!part.reads_coded || only_decodes || part.span == shape.wire_group);
    std::vector<uint32_t> leaves(part.sources);
    for (size_t i = 0; i < count; i++) {
        for (int r = 0; r < part.sources; r++)
            leaves[r] = part.reads_partials || only_decodes
                            ? element(src[r], i, in)
                            : prepare(element(src[r], i, in), part.first_rank + r);
        uint32_t y = oracle::tree(leaves, combine);
        y = part.writes_partials || only_decodes ? y : finish(y, part.ranks);
        y &= shape.wire_group ? 0xff : ~0U;
        std::memcpy(static_cast<char *>(dst) + offset_of(i, out), &y, out);
    }
    if (part.writes_coded)
        std::memset(static_cast<char *>(dst) + wire_scale_at((count - 1) / 32), 0, 2);
}

struct Rank {
    struct World *world;
    int number;
    network_t network;
    exchange_t exchange;
    std::vector<char> send, recv;
    std::shared_ptr<char[]> scratch; // Most of it is never touched.
    std::set<int> peers;
    size_t bytes_sent = 0, step_messages[2] = {};
    std::vector<team_move_t> moves;
};

struct World {
    std::vector<uint64_t> nodes;
    shape_t shape;
    bool has_teams = false; // where the placement allows
    size_t one_shot_bytes = 1024;
    std::deque<Rank> ranks = {};
    std::map<std::pair<int, int>, std::deque<std::pair<const void *, size_t>>> sends = {};
    std::vector<std::tuple<int, int, void *, size_t>> receives = {};
    std::map<uint64_t, size_t> bytes_leaving = {};

    size_t input_bytes() const { return shape_input_count(&shape) * shape.in_size; }
    size_t steps() const { return ranks[0].exchange.steps; }
    void run(size_t scratch_bytes, bool in_place = false);
    void deliver();
    void move_in_teams();
    void check(const std::vector<std::vector<char>> &inputs) const;
};

const carrier_t carrier = {
    [](void *context, const void *from, size_t bytes, int peer) {
        auto *rank = static_cast<Rank *>(context);
        World *world = rank->world;
        world->sends[{rank->number, peer}].emplace_back(from, bytes);
        world->bytes_leaving[world->nodes[rank->number]] +=
            world->nodes[rank->number] == world->nodes[peer] ? 0 : bytes;
        rank->bytes_sent += bytes;
        rank->step_messages[true]++;
        rank->peers.insert(peer);
        return REDOP_OK;
    },
    [](void *context, void *to, size_t bytes, int peer) {
        auto *rank = static_cast<Rank *>(context);
        rank->world->receives.emplace_back(peer, rank->number, to, bytes);
        rank->step_messages[false]++;
        rank->peers.insert(peer);
        return REDOP_OK;
    },
    nullptr,
    [](void *context, subtree_t part, const void *const *src, void *dst, size_t count) {
        fold(static_cast<Rank *>(context)->world->shape, part, src, dst, count);
        return REDOP_OK;
    },
    [](void *context, const team_move_t *move) {
        static_cast<Rank *>(context)->moves.push_back(*move);
        return REDOP_OK;
    }};

void World::move_in_teams() {
    for (Rank &rank : ranks) {
        const int size = rank.network.butterfly.team,
                  own = rank.moves.empty() ? 0 : rank.number % size;
        for (size_t m = 0; m < rank.moves.size(); m++) {
            const team_move_t &move = rank.moves[m];
            std::vector<const void *> inputs;
            for (int member = 0; member < size; member++) {
                const Rank &other = ranks[rank.number - own + member];
                ASSERT_EQ(other.moves.size(), rank.moves.size());
                ASSERT_EQ(std::memcmp(other.moves[m].shards, move.shards, sizeof move.shards), 0);
                inputs.push_back(other.send.data() + move.shards[own].first * shape.in_size);
                if (!move.gathers || (move.receiver >= 0 && move.receiver != own) ||
                    !move.shards[member].count)
                    continue;
                char *to = rank.exchange.recv + move.shards[member].first * shape.out_size;
                const void *from = other.moves[m].from;
                subtree_t decoding = whole_tree(1);
                decoding.reads_coded = true;
                if (move.is_coded)
                    fold(shape, decoding, &from, to, move.shards[member].count);
                else if (member != own)
                    std::memcpy(to, from, move.shards[member].count * shape.out_size);
            }
            if (!move.gathers && move.shards[own].count)
                fold(shape, move.subtree, inputs.data(), move.to, move.shards[own].count);
        }
    }
    for (Rank &rank : ranks)
        rank.moves.clear();
}

void World::deliver() {
    for (auto [from, to, buffer, bytes] : receives) {
        auto &queue = sends[{from, to}];
        ASSERT_TRUE(!queue.empty() && queue.front().second == bytes)
            << "no matching send from " << from << " to " << to;
        std::memcpy(buffer, queue.front().first, bytes);
        queue.pop_front();
    }
    for (const auto &[pair, queue] : sends)
        ASSERT_TRUE(queue.empty())
            << "a send from " << pair.first << " was not received in its step";
    receives.clear();
    for (Rank &rank : ranks)
        for (size_t &messages : rank.step_messages)
            ASSERT_TRUE(std::exchange(messages, 0) <= SHORT_STEP_MESSAGES ||
                        !rank.exchange.is_short);
}

void World::check(const std::vector<std::vector<char>> &inputs) const {
    std::vector<char> expected(input_bytes());
    std::vector<uint32_t> leaves(shape.ranks);
    for (size_t i = 0; i < shape_input_count(&shape); i++) {
        for (int r = 0; r < shape.ranks; r++)
            leaves[r] = prepare(element(inputs[r].data(), i, shape.in_size), r);
        uint32_t y =
            finish(oracle::tree(leaves, combine), shape.ranks) & (shape.wire_group ? 0xff : ~0U);
        std::memcpy(&expected[i * shape.in_size], &y, shape.in_size);
    }
    for (const Rank &rank : ranks) {
        range_t output = shape_output(&shape, rank.number);
        const char *wanted = expected.data() + output.first * shape.in_size;
        ASSERT_TRUE(std::equal(wanted, wanted + output.count * shape.in_size, rank.exchange.recv))
            << "rank " << rank.number;
        const char *guard = rank.network.scratch + rank.network.scratch_bytes;
        ASSERT_EQ(std::count(guard, guard + 64, 'g'), 64) << "the scratch overflowed";
        for (int peer : rank.peers) { // Set-up connects only these.
            bool is_met = shape.ranks <= MAX_FLAT_RANKS && !rank.network.has_teams;
            for (int level = rank.network.has_teams; level < rank.network.butterfly.levels; level++)
                is_met |= butterfly_meets(&rank.network.butterfly, level, peer);
            ASSERT_TRUE(is_met);
        }
    }
}

void World::run(size_t scratch_bytes, bool in_place) {
    std::minstd_rand random(1);
    std::vector<std::vector<char>> inputs;
    for (int r = 0; r < shape.ranks; r++) {
        Rank &rank = ranks.emplace_back();
        range_t output = shape_output(&shape, r);
        rank.world = this, rank.number = r;
        rank.send.resize(input_bytes());
        std::generate(rank.send.begin(), rank.send.end(),
                      [&] { return static_cast<char>(random()); });
        inputs.push_back(rank.send);
        rank.recv.resize(output.count * shape.out_size);
        rank.scratch.reset(new char[scratch_bytes + 64]);
        std::memset(&rank.scratch[scratch_bytes], 'g', 64);
        butterfly_make(&rank.network.butterfly, nodes.data(), shape.ranks, r);
        rank.network.scratch = rank.scratch.get(), rank.network.scratch_bytes = scratch_bytes,
        rank.network.one_shot_bytes = one_shot_bytes;
        rank.network.has_teams = has_teams && rank.network.butterfly.team;
        char *recv = in_place ? rank.send.data() + output.first * shape.in_size : rank.recv.data();
        rank.exchange = {&carrier, &rank, &rank.network, &shape, 4, rank.send.data(), recv, BY_FLAT,
                         {},       0,     false};
        ASSERT_OK(exchange_plan(&rank.exchange));
        ASSERT_EQ(rank.exchange.steps, steps());
    }
    for (size_t step = 0; step < steps(); step++) {
        for (Rank &rank : ranks)
            ASSERT_OK(exchange_post(&rank.exchange, step));
        if (random() % 2) { // A team's move may come before the rest of its step, or after.
            ASSERT_NO_FATAL_FAILURE(move_in_teams());
        }
        ASSERT_NO_FATAL_FAILURE(deliver());
        for (Rank &rank : ranks)
            ASSERT_OK(exchange_finish(&rank.exchange, step));
        ASSERT_NO_FATAL_FAILURE(move_in_teams());
    }
    check(inputs);
}

World blocks(int ranks, int per_node, collective_t collective, size_t count, size_t size) {
    World world = {std::vector<uint64_t>(ranks),
                   {collective, ranks, ranks / 3, count, nullptr, size, size, 0}};
    for (int r = 0; r < ranks; r++)
        world.nodes[r] = r / per_node;
    return world;
}

TEST(Network, AnyPlacementAndRankCountGivesTheTreesBits) {
    std::mt19937 random(7);
    for (int trial = 0; trial < 400; trial++) {
        int ranks =
            trial < 70 ? trial + 2 : 2 + static_cast<int>(random() % (trial % 8 ? 24 : 150));
        const int per_node = trial % 3 ? 1 + static_cast<int>(random() % 17) : 2 << random() % 4;
        ranks = trial % 3 ? ranks : (ranks / per_node + 1) * per_node;
        auto collective = static_cast<collective_t>(random() % 3);
        size_t count = 1 + random() % (size_t{2} << random() % 16) /
                               (collective == REDUCE_SCATTER ? ranks : 1) / (1 + ranks / 32);
        World world = blocks(ranks, per_node, collective, count, 2 << random() % 2);
        world.shape.root = static_cast<int>(random() % ranks);
        if (trial % 5 == 0)
            std::shuffle(world.nodes.begin(), world.nodes.end(), random);
        std::vector<size_t> offsets = {0};
        for (int r = 0; collective == REDUCE_SCATTER && trial % 2 && r < ranks; r++)
            offsets.push_back(offsets.back() + (r == world.shape.root ? count : random() % count));
        world.shape.offsets = offsets.size() > 1 ? offsets.data() : nullptr;
        world.has_teams = trial % 4 != 0;
        world.one_shot_bytes <<= random() % 8;
        const int groups[] = {0, 0, plan_wire_group(world.nodes.data(), ranks), 1 << random() % 7};
        world.shape.wire_group = groups[random() % 4];
        const size_t slots = world.shape.wire_group && ranks > 2 ? (ranks % 8 ? 80 : 12) * ranks
                                                                 : std::min(ranks, 16);
        ASSERT_NO_FATAL_FAILURE(world.run(slots * PLAN_MIN_SLOT_BYTES, random() % 2))
            << "trial " << trial << ", " << ranks << " ranks, collective " << collective
            << ", count " << count;
    }
}

TEST(Network, AlignedNodesSendNoMoreThanARingOrTwiceThatForBf16) {
    for (auto [ranks, per_node] : {std::pair{4, 2}, {8, 4}, {8, 2}, {24, 8}, {64, 8}, {64, 16}}) {
        for (collective_t collective : {ALLREDUCE, REDUCE_SCATTER}) {
            for (size_t size : {4, 2}) {
                World world = blocks(ranks, per_node, collective,
                                     collective == ALLREDUCE ? 128 * ranks : 256, size);
                ASSERT_NO_FATAL_FAILURE(world.run(1 << 18));
                double ring = (collective == ALLREDUCE ? 2 : 1) *
                              static_cast<double>(world.input_bytes()) * (ranks - 1) / ranks;
                for (auto [node, bytes] : world.bytes_leaving)
                    EXPECT_LE(static_cast<double>(bytes), ring * 4 / static_cast<double>(size))
                        << ranks << " ranks by " << per_node;
            }
        }
    }
}

TEST(Network, OnTheInt8WireAboutHalfOfARingsBytesLeaveANode) {
    for (auto [ranks, per_node] : {std::pair{8, 4}, {8, 2}, {24, 8}, {32, 16}}) {
        for (collective_t collective : {ALLREDUCE, REDUCE_SCATTER}) {
            World world = blocks(ranks, per_node, collective,
                                 collective == ALLREDUCE ? 3072 * ranks : 3072, 2);
            world.has_teams = true;
            world.shape.wire_group = per_node;
            ASSERT_NO_FATAL_FAILURE(world.run(static_cast<size_t>(ranks) << 14));
            const size_t away = world.input_bytes() / ranks * (ranks - per_node);
            for (auto [node, bytes] : world.bytes_leaving)
                EXPECT_EQ(bytes, (collective == ALLREDUCE ? 2 : 1) * away / 32 * 17)
                    << ranks << " ranks by " << per_node;
        }
    }
}

TEST(Network, StepsAndConnectionsGrowWithTheLogOfTheRanks) {
    for (auto [ranks, count] :
         {std::pair{17, 1}, {128, 1}, {513, 1}, {1024, 1}, {200, 8192}, {1024, 32768}}) {
        for (collective_t collective : {ALLREDUCE, REDUCE, REDUCE_SCATTER}) {
            if (collective != ALLREDUCE && count > 1)
                continue;
            World world = blocks(ranks, 8, collective, count, 4);
            ASSERT_NO_FATAL_FAILURE(world.run(size_t{192} << 10 << (count > 100)))
                << ranks << " ranks";
            auto levels = static_cast<size_t>(std::ceil(std::log2(ranks) / 3));
            size_t rounds = world.ranks[0].exchange.plan.rounds, connections = 0, bytes = 0;
            for (const Rank &rank : world.ranks) {
                connections = std::max(connections, rank.peers.size());
                bytes = std::max(bytes, rank.bytes_sent);
            }
            bool whole_groups = (ranks & (ranks - 1)) == 0;
            EXPECT_LE(world.steps(), rounds - 1 + 2 * levels);
            EXPECT_LE(connections, 7 * levels *
                                       (whole_groups ? 1
                                        : ranks % 8  ? 8
                                                     : 2))
                << ranks << " ranks";
            if (count > 100) {
                EXPECT_LE(bytes, world.input_bytes() * (whole_groups ? 2 : 3));
                printf("%d ranks: %zu steps, %zu connections, %.2f x the message sent by a rank\n",
                       ranks, world.steps() - rounds + 1, connections,
                       static_cast<double>(bytes) / static_cast<double>(world.input_bytes()));
            }
        }
    }
}

} // namespace
