// The half of the world that both transports share: groups, communicators, and running a trial.
#include "collective/world.h"

#include <map>

#include "support/sandbox.h"

using oracle::Bytes;

namespace world {
namespace {

std::map<int, MPI_Comm> groups;
std::map<std::pair<int, Route>, redop_comm_t> comms;

class Environment : public testing::Environment {
    void SetUp() override {
        use_suite_settings();
        std::string node = "node" + std::to_string(layout() == Layout::pairs ? rank() / 2 : rank());
        if (layout() == Layout::no_peer)
            setenv("NCCL_P2P_DISABLE", "1", 1);
        else if (layout() != Layout::one_node)
            setenv("NCCL_HOSTID", node.c_str(), 1);
        if (layout() == Layout::pairs)
            setenv("REDOP_NODE_ID", node.c_str(), 1);
    }

    void TearDown() override {
        for (auto &[key, comm] : comms)
            EXPECT_OK(redop_comm_destroy(comm));
        MPI_Barrier(MPI_COMM_WORLD);
        shut_down();
    }
};

const auto *const environment = testing::AddGlobalTestEnvironment(new Environment);

} // namespace

int rank() {
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

Layout layout() {
    std::string name = getenv("TEST_LAYOUT") ? getenv("TEST_LAYOUT") : "one_node";
    return name == "no_peer" ? Layout::no_peer
           : name == "pairs" ? Layout::pairs
           : name == "apart" ? Layout::apart
                             : Layout::one_node;
}

bool is_one_node() { return layout() == Layout::one_node || layout() == Layout::no_peer; }

std::vector<Route> routes() {
    return layout() == Layout::no_peer ? std::vector{Route::memory}
                                       : std::vector{Route::memory, Route::messages};
}

MPI_Comm first(int ranks) {
    if (!groups.count(ranks))
        MPI_Comm_split(MPI_COMM_WORLD, rank() < ranks ? 0 : MPI_UNDEFINED, rank(), &groups[ranks]);
    return groups[ranks];
}

redop_status_t create_on_route(redop_comm_t *comm, int ranks, Route route) {
    std::optional<sandbox::Setting> setting;
    if (route == Route::messages && is_one_node() && on_gpu)
        setting.emplace("REDOP_PATH", "nccl");
    else if (route == Route::messages && layout() != Layout::pairs)
        setting.emplace("REDOP_NODE_ID", std::to_string(rank()));
    *comm = nullptr;
    return first(ranks) == MPI_COMM_NULL ? REDOP_OK : create(comm, first(ranks));
}

redop_comm_t comm_for(int ranks, Route route) {
    auto [entry, is_new] = comms.try_emplace({ranks, ranks == 1 ? Route::memory : route});
    if (is_new && create_on_route(&entry->second, ranks, entry->first.second) != REDOP_OK)
        throw std::runtime_error(redop_last_error());
    if (is_new && entry->second) {
        EXPECT_OK(redop_comm_register(entry->second, arena(true), ARENA_BYTES));
    }
    return entry->second;
}

void compile_in_turn(redop_comm_t comm, const Trial &trial, size_t turn) {
    if (!on_gpu || !comm || static_cast<int>(turn % trial.ranks()) != rank())
        return;
    EXPECT_OK(redop_comm_prepare(comm, samples::create(trial.op, rank()).get()));
}

void run(const Trial &trial) {
    if (!is_possible(layout(), trial.ranks(), route_of(trial.path)))
        return;
    Trial placed = trial;
    placed.by_teams = layout() == Layout::pairs && trial.ranks() > 2 && trial.ranks() % 2 == 0;
    run_on(comm_for(trial.ranks(), route_of(trial.path)), placed);
}

void run_on(redop_comm_t comm, const Trial &trial) {
    if (!comm)
        return;
    char *memory = arena(trial.path == Path::registered);
    Part part(trial, rank(), memory, on_gpu);
    copy(memory, part.image().data(), part.image().size());
    ASSERT_OK(part.call(comm, stream())) << trial;
    wait();
    ASSERT_OK(redop_comm_status(comm)) << trial;
    Bytes after(part.image().size());
    copy(after.data(), memory, after.size());
    part.check(after, redop_comm_last_path(comm));
}

} // namespace world
