// The general kernels, which stand in for an op's own, and rank counts beyond the cover's.
#include <climits>
#include <set>

#include "collective/world.h"
#include "support/sandbox.h"

namespace {

long files_in(const char *folder, const std::string &start) {
    return std::count_if(std::filesystem::directory_iterator(folder), {}, [&](const auto &file) {
        return file.path().filename().string().rfind(start, 0) == 0;
    });
}

Trial trial_of(const oracle::Op &plain, int ranks, Path path, size_t seed) {
    const oracle::Op op = samples::with_args(plain, ranks, seed);
    Trial trial = {op,
                   samples::sources(op, ranks, 509, seed),
                   static_cast<Collective>(seed % 3),
                   path,
                   seed % 5 < 2,
                   seed % 7 < 3,
                   static_cast<int>(seed % ranks)};
    trial.misaligned_rank = seed % 11 == 0 && path != Path::registered ? 1 : -1;
    return trial;
}

// An empty cache asks for no kernels but the common ones.
TEST(General, EveryBuiltInOpHasItsOwnKernelsBits) {
    const std::set<std::string> names = {"sum",       "prod", "min",        "max", "minmax",
                                         "premulsum", "avg",  "sumpostdiv", "copy"};
    const bool by_nodes = world::layout() == Layout::pairs;
    const int ranks = by_nodes ? 6 : 5;
    redop_comm_t alone; // It loads the general kernels, from the real cache.
    ASSERT_OK(world::create(&alone, MPI_COMM_SELF));
    ASSERT_OK(redop_comm_destroy(alone));
    sandbox::Folder empty;
    char shared[PATH_MAX] = "";
    empty.path().string().copy(shared, sizeof shared - 1);
    MPI_Bcast(shared, sizeof shared, MPI_CHAR, 0, MPI_COMM_WORLD);
    sandbox::Setting cache("REDOP_CACHE_DIR", shared);
    size_t seed = 0;
    for (const oracle::Op &op : samples::all_ops()) {
        if (!names.count(op.name) || op.f32_output)
            continue;
        for (Path path : {all_paths[seed / 3 % 4], all_paths[by_nodes ? 5 : 4 + seed / 3 % 2]}) {
            Trial trial = trial_of(op, ranks, path, seed);
            trial.by_nodes = by_nodes;
            world::run(trial);
        }
        seed++;
    }
    EXPECT_GE(files_in(shared, ".wanted-"), 90);
    EXPECT_LT(files_in(shared, "") - files_in(shared, "."), 40)
        << "calls compiled their own kernels";
    MPI_Barrier(MPI_COMM_WORLD);
    if (by_nodes)
        return;

    // One rank's own kernels speak the same protocol as the others' general ones.
    const oracle::Op scaled = samples::with_args({"premulsum", REDOP_F16}, ranks, 1);
    redop_comm_t comm = world::comm_for(ranks, Route::memory);
    EXPECT_OK(world::rank() == 1 ? redop_comm_prepare(comm, samples::create(scaled, 1).get())
                                 : REDOP_OK);
    for (size_t i = 0; i < 12; i++)
        world::run(trial_of({"premulsum", REDOP_F16}, ranks, all_paths[i % 4], i));
    MPI_Barrier(MPI_COMM_WORLD);
}

// Up to 16 ranks take the peer path, and more vote otherwise on the nodes path. `max` is general.
TEST(ManyRanks, MatchTheOracle) {
    const bool restricted = getenv("NCCL_ALGO");
    size_t seed = 1;
    for (auto [ranks, path] : {std::pair{12, Path::small},
                               {12, Path::large},
                               {13, Path::small},
                               {13, Path::large},
                               {16, Path::small},
                               {16, Path::large},
                               {16, Path::registered},
                               {18, Path::large_messages}}) {
        for (const oracle::Op &op :
             {oracle::Op{"avg", REDOP_BF16}, {"max", REDOP_F32}, {"premulsum", REDOP_F64}}) {
            Trial trial = trial_of(op, ranks, path, seed++);
            trial.count = path == Path::small ? 50 : 0;
            trial.by_nodes = true;
            if (!restricted || ranks == 18)
                world::run(trial);
        }
    }
}

} // namespace
