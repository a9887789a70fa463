// The collectives against the oracle, on whichever transport this is linked with.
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
        for (Collective collective :
             {Collective::allreduce, Collective::reduce, Collective::reduce_scatter}) {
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

// The letters are the ranks' nodes. NCCL has its own view: P2P within pairs, sockets between them.
TEST(Nodes, EveryPlacementGivesTheSameBits) {
    for (const std::string nodes :
         {"aabb", "aaaabbbb", "aabbccdd", "aaab", "aaabbb", "abababab", "aaaabbb", "abbbb"}) {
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
        for (const Example &example : examples(ranks, 211)) {
            if (nodes == "aaabbb" || example.op.name == "matrix2x2") {
                trials.push_back({example.op, example.sources,
                                  static_cast<Collective>((trials.size() + ranks) % 3)});
                trials.back().result = example.result;
            }
        }
        sandbox::Setting node("REDOP_NODE_ID", nodes.substr(world::rank() % ranks, 1));
        redop_comm_t comm;
        ASSERT_OK(world::create_on_route(&comm, ranks, Route::messages));
        for (Trial &trial : trials) {
            trial.path = Path::large_messages;
            trial.by_nodes = nodes != "abababab";
            trial.root = ranks - 1;
            trial.in_place = ranks % 4 != 0;
            world::compile_in_turn(comm, trial, &trial - trials.data());
        }
        for (const Trial &trial : trials) {
            SCOPED_TRACE(nodes);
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
