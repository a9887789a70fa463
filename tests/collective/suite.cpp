// The collectives against the oracle, on whichever transport this is linked with.
#include <redop/interpose.h>

#include "collective/world.h"
#include "support/examples.h"
#include "support/known_cases.h"
#include "support/sandbox.h"

using oracle::Bytes;

namespace {

void run_all(std::vector<Trial> trials) {
    const auto is_impossible = [](const Trial &trial) {
        return !is_possible(world::layout(), trial.ranks(), route_of(trial.path));
    };
    trials.erase(std::remove_if(trials.begin(), trials.end(), is_impossible), trials.end());
    for (const Trial &trial : trials)
        world::comm_for(trial.ranks(), route_of(trial.path));
    for (size_t i = 0; i < trials.size(); i++)
        world::compile_in_turn(world::comm_for(trials[i].ranks(), route_of(trials[i].path)),
                               trials[i], i);
    for (const Trial &trial : trials)
        world::run(trial);
}

// Each of the three collectives on each path.
void add_on_every_path(std::vector<Trial> &trials, Trial trial) {
    for (Path path : all_paths) {
        for (Collective collective : all_collectives) {
            trial.path = path;
            trial.collective = collective;
            trial.root = static_cast<int>(trials.size() % trial.ranks());
            trial.args_on_device = trials.size() % 2;
            trial.in_place = trials.size() % 4 == 3;
            trials.push_back(trial);
        }
    }
}

#define ONLY_ON_ONE_NODE()                                                                         \
    if (!world::is_one_node())                                                                     \
    GTEST_SKIP() << "the one_node layout runs this on every path"

TEST(Collectives, PairwiseCoverMatchesTheOracle) {
    auto trials = cover(world::layout(), world::on_gpu);
    ASSERT_GT(trials.size(), 20U);
    run_all(trials);
}

TEST(Collectives, KnownCasesOnEveryPath) {
    ONLY_ON_ONE_NODE();
    std::vector<Trial> trials;
    for (const KnownCase &known : known_cases()) {
        Trial trial = {known.op, known.inputs};
        trial.result = known.result;
        add_on_every_path(trials, trial);
    }
    for (Trial &trial : trials) // large enough to leave LL's range, and no more
        if (trial.path > Path::medium && trial.path != Path::small_messages)
            trial.count = 16 * (10000 / oracle::in_size(trial.op));
    run_all(trials);
}

TEST(Collectives, UsersOpsOnEveryPath) {
    ONLY_ON_ONE_NODE();
    std::vector<Trial> trials;
    for (int ranks : {1, 3}) {
        for (const Example &example : examples(ranks, 211)) {
            Trial trial = {example.op, example.sources};
            trial.result = example.result;
            if (ranks == 1)
                trials.push_back(trial);
            else
                add_on_every_path(trials, trial);
        }
    }
    run_all(trials);
}

TEST(Collectives, TheInt8WireOnEveryPath) {
    ONLY_ON_ONE_NODE();
    std::vector<Trial> trials;
    const std::pair<oracle::Op, int> cases[] = {
        {{"avg", REDOP_BF16, false, {}, 1}, 2},       {{"avg", REDOP_BF16, false, {}, 1}, 8},
        {{"avg", REDOP_F32, false, {}, 1}, 3},        {{"premulsum", REDOP_F16, false, {}, 1}, 4},
        {{"sumpostdiv", REDOP_BF16, true, {}, 1}, 7}, {{"sum", REDOP_F16, false, {}, 1}, 1}};
    for (const auto &[plain, ranks] : cases) {
        const oracle::Op op = samples::with_args(plain, ranks, 1);
        add_on_every_path(trials, {op, samples::sources(op, ranks, period_for(op), ranks)});
    }
    for (size_t i = 0; i < trials.size(); i += 5)
        trials[i].misaligned_rank = trials[i].root;
    run_all(trials);
}

TEST(Collectives, APinnedGroupHasItsBitsOnEveryPath) {
    ONLY_ON_ONE_NODE();
    const sandbox::Setting group("REDOP_WIRE_GROUP", "2");
    const oracle::Op op = {"avg", REDOP_F32, false, {}, 2};
    std::vector<Trial> trials;
    add_on_every_path(trials, {op, samples::sources(op, 3, period_for(op), 1)});
    for (Route route : world::routes()) {
        redop_comm_t comm;
        ASSERT_OK(world::create_on_route(&comm, 3, route));
        for (const Trial &trial : trials)
            world::run_on(route_of(trial.path) == route ? comm : nullptr, trial);
        EXPECT_OK(redop_comm_destroy(comm));
    }
}

struct Placement {
    std::string nodes; // A letter for each rank.
    int group;         // of the int8 wire
    bool has_teams, is_pinned = false;
};

// NCCL has its own view of the ranks: P2P within pairs, sockets between them.
TEST(Nodes, EveryPlacementGivesTheSameBits) {
    const Placement placements[] = {
        {"aabb", 2, true},         {"aaaabbbb", 4, true},      {"aabbccdd", 2, true},
        {"aaab", 1, false},        {"aaabbb", 1, false},       {"abababab", 1, false},
        {"aaaabbb", 4, false},     {"abbbb", 1, false},        {"aaaabb", 4, false},
        {"aabbcc", 4, true, true}, {"aaaabbbb", 1, true, true}};
    world::comm_for(8, Route::messages);
    for (const auto &[nodes, group, has_teams, is_pinned] : placements) {
        const int ranks = static_cast<int>(nodes.size());
        if (world::on_gpu &&
            ranks % 2) // each rank count costs NCCL seconds, and the plans are the same
            continue;
        std::vector<Trial> trials;
        for (const oracle::Op &plain : {oracle::Op{"avg", REDOP_BF16},
                                        {"premulsum", REDOP_F32},
                                        {"avg", REDOP_I64},
                                        {"avg", REDOP_F32},
                                        {"avg", REDOP_C128}}) {
            oracle::Op op = samples::with_args(plain, ranks, 1);
            trials.push_back({op, samples::sources(op, ranks, 509, 1),
                              static_cast<Collective>(trials.size() % 3)});
        }
        for (Collective collective : all_collectives) {
            const oracle::Op op = samples::with_args(
                {trials.size() % 2 ? "avg" : "premulsum", REDOP_BF16, false, {}, group}, ranks, 1);
            trials.push_back({op, samples::sources(op, ranks, period_for(op), 1), collective});
        }
        for (const Example &example : examples(ranks, 211)) {
            if (nodes == "aaabbb" || example.op.name == "matrix2x2") {
                trials.push_back({example.op, example.sources,
                                  static_cast<Collective>((trials.size() + ranks) % 3)});
                trials.back().result = example.result;
            }
        }
        sandbox::Setting node("REDOP_NODE_ID", nodes.substr(world::rank() % ranks, 1));
        // NCCL has read its own name for the host by now, so this is only for redop's teams.
        sandbox::Setting host("NCCL_HOSTID", nodes.substr(world::rank() % ranks, 1));
        sandbox::Setting pinned("REDOP_WIRE_GROUP", is_pinned ? std::to_string(group) : "auto");
        redop_comm_t comm;
        ASSERT_OK(world::create_on_route(&comm, ranks, Route::messages));
        EXPECT_TRUE(!comm || redop_comm_wire_group(comm) == group) << nodes;
        for (Trial &trial : trials) {
            trial.path = Path::large_messages;
            trial.by_nodes = nodes != "abababab";
            trial.by_teams = has_teams;
            trial.root = ranks - 1;
            trial.in_place = ranks % 4 != 0;
            world::compile_in_turn(comm, trial, &trial - trials.data());
        }
        for (Trial &trial : trials) {
            SCOPED_TRACE(nodes);
            world::run_on(comm, trial);
            trial.path = Path::small_messages;
            world::run_on(comm, trial);
        }
        EXPECT_OK(redop_comm_destroy(comm));
    }
}

Trial ones(const char *name, redop_type_t type, int ranks, size_t count, long double result) {
    Trial trial = {{name, type}, std::vector<Bytes>(ranks, oracle::encode(type, 1))};
    trial.count = count;
    trial.result = oracle::encode(type, result);
    return trial;
}

TEST(Collectives, AwkwardCountsAndPointers) {
    ONLY_ON_ONE_NODE();
    world::run(ones("avg", REDOP_BF16, 1, 1048584, 1));
    for (Path path : {Path::large, Path::registered, Path::large_messages}) {
        for (int misaligned : {-1, 5}) {
            Trial trial = ones("sum", REDOP_F32, 8, 10556587, 8);
            trial.path = path;
            trial.misaligned_rank = misaligned;
            world::run(trial);
        }
    }
    Trial pair = ones("sum", REDOP_F32, 2, 10556587, 2); // whose tiles the kernel cuts shorter
    pair.path = Path::registered;
    world::run(pair);
}

// Back to back with no wait between, across every change of protocol, so that one call's leftovers
// in the scratch would spoil the next.
TEST(Collectives, AGroupOfEverySizeGivesTheSameBitsAsOneCall) {
    for (Route route : {Route::memory, Route::messages}) {
        const int ranks = 4;
        redop_comm_t comm =
            is_possible(world::layout(), ranks, route) ? world::comm_for(ranks, route) : nullptr;
        if (!comm)
            continue;
        oracle::Op op = {"avg", REDOP_BF16};
        auto period = samples::sources(op, ranks, 1009, 5);
        Bytes input = repeated(period[world::rank()], 1500), got(input.size());
        char *memory = world::arena(false);
        world::copy(memory, input.data(), input.size());
        ASSERT_OK(redop_group_start());
        for (size_t at = 0, k = 0, total = input.size() / 2; at < total; k++) {
            size_t count = std::min<size_t>(k % 2 ? k * k * k * 3 : k, total - at);
            auto avg = samples::create(op); // gone before the group ends
            ASSERT_OK(redop_allreduce(memory + 2 * at, memory + 2 * at, count, op.type, avg.get(),
                                      comm, world::stream()));
            at += count;
        }
        ASSERT_OK(redop_group_end());
        world::wait();
        world::copy(got.data(), memory, got.size());
        EXPECT_TRUE(got == repeated(oracle::fold(op, period), 1500));
    }
}

} // namespace
