#include "collective/cover.h"

#include <algorithm>
#include <array>
#include <random>
#include <set>

namespace {

enum Factor { OP, TYPE, COLLECTIVE, PATH, RANKS, LAYOUT, IN_PLACE, FACTORS };
using Row = std::array<int, FACTORS>;
constexpr int rank_counts[] = {1, 2, 3, 4, 7, 8};

std::vector<int> pairs_in(const Row &row) {
    std::vector<int> pairs;
    for (int a = 0; a < FACTORS; a++)
        for (int b = a + 1; b < FACTORS; b++)
            pairs.push_back(((a * FACTORS + b) * 128 + row[a]) * 128 + row[b]);
    return pairs;
}

// All ways to fill in the factors after the op and the type.
std::vector<Row> settings(int layouts) {
    std::vector<Row> rows;
    const int paths = std::size(all_paths);
    for (int i = 0; i < 36 * paths * layouts; i++) {
        Row row = {0, 0, i % 3, i / 36 % paths, i / 3 % 6, i / 36 / paths, i / 18 % 2};
        if (is_possible(static_cast<Layout>(row[LAYOUT]), rank_counts[row[RANKS]],
                        route_of(all_paths[row[PATH]])))
            rows.push_back(row);
    }
    return rows;
}

// Greedy: each op and type in turn takes the settings that add the most pairs, until none adds any.
std::vector<Row> choose(const std::vector<std::pair<int, int>> &ops_and_types, int layouts) {
    std::mt19937 random(2026);
    std::vector<Row> candidates = settings(layouts), chosen;
    std::vector<char> seen(size_t{FACTORS} * FACTORS * 128 * 128);
    for (size_t before = SIZE_MAX; before != chosen.size();) {
        before = chosen.size();
        std::shuffle(candidates.begin(), candidates.end(), random);
        for (auto [op, type] : ops_and_types) {
            Row best = {};
            long most = 0;
            for (size_t k = 0, start = random(); k < candidates.size(); k++) {
                Row row = candidates[(start + k) % candidates.size()];
                row[OP] = op, row[TYPE] = type;
                auto pairs = pairs_in(row);
                long added = std::count_if(pairs.begin(), pairs.end(),
                                           [&](int pair) { return !seen[pair]; });
                if (added > most)
                    best = row, most = added;
            }
            if (most == 0)
                continue;
            for (int pair : pairs_in(best))
                seen[pair] = 1;
            chosen.push_back(best);
        }
    }
    return chosen;
}

} // namespace

bool is_possible(Layout layout, int ranks, Route route) {
    if (layout == Layout::one_process)
        return ranks == 4;
    if (layout == Layout::no_peer)
        return ranks > 1 && route == Route::memory;
    return layout != Layout::pairs || ranks == 1 || (ranks == 2) == (route == Route::memory);
}

std::vector<Trial> cover(Layout layout, bool on_gpu) {
    std::vector<std::string> names;
    std::vector<std::pair<int, int>> ops_and_types;
    std::set<std::pair<int, int>> widening;
    for (const oracle::Op &op : samples::all_ops()) {
        if (names.empty() || names.back() != op.name)
            names.push_back(op.name);
        std::pair<int, int> key(names.size() - 1, op.type);
        if (op.f32_output)
            widening.insert(key);
        else
            ops_and_types.push_back(key);
    }
    std::vector<Trial> trials;
    size_t seed = 0;
    for (const Row &row : choose(ops_and_types, on_gpu ? 4 : 3)) {
        seed++;
        int ranks = rank_counts[row[RANKS]];
        if (layout == Layout::no_peer ? !is_possible(layout, ranks, route_of(all_paths[row[PATH]]))
                                      : static_cast<Layout>(row[LAYOUT]) != layout)
            continue;
        bool widens = widening.count({row[OP], row[TYPE]}) && !row[IN_PLACE] && seed % 2;
        oracle::Op op = samples::with_args(
            {names[row[OP]], static_cast<redop_type_t>(row[TYPE]), widens}, ranks, seed);
        Trial trial = {op,
                       samples::sources(op, ranks, 509, seed),
                       static_cast<Collective>(row[COLLECTIVE]),
                       all_paths[row[PATH]],
                       row[IN_PLACE] != 0,
                       seed % 3 == 0,
                       static_cast<int>(seed % ranks)};
        trial.misaligned_rank = seed % 5 == 0 && trial.path != Path::registered
                                    ? static_cast<int>(seed / 5 % ranks)
                                    : -1;
        trial.by_nodes = layout == Layout::pairs;
        trials.push_back(trial);
    }
    return trials;
}
