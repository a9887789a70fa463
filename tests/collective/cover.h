// A seeded set of trials in which every possible pair of values of any two factors occurs:
// collective, op, type, path, rank count, layout, and in place or not.
#pragma once

#include "collective/trial.h"

// How the ranks appear to NCCL and redop. docs/testing.md describes them.
enum class Layout { one_node, pairs, apart, one_process, no_peer };

bool is_possible(Layout layout, int ranks, Route route);

// The trials of one layout. The last two need a GPU. no_peer takes every layout's trials that go
// through memory, so it has all the pairs of the other factors.
std::vector<Trial> cover(Layout layout, bool on_gpu);
