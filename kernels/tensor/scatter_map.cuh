// Finds the rows of dst that an index names more than once, and gives each a row of scratch. It is
// a hash table with linear probing, so its cost does not depend on the size of dst.
#pragma once

#include "kernels/tensor/indices.cuh"

namespace redop {

// Every bit of the row affects the high bits, so that indices with a stride do not cluster.
__device__ __forceinline__ uint64_t first_probe(const row_map_t &map, uint64_t row) {
    constexpr uint64_t golden = 0x9e3779b97f4a7c15;
    uint64_t mixed = row * golden;
    return __umul64hi((mixed ^ mixed >> 32) * golden, map.capacity);
}

__device__ __forceinline__ uint64_t next_probe(const row_map_t &map, uint64_t at) {
    return at + 1 == map.capacity ? 0 : at + 1;
}

// Returns the word's earlier value. Looking first spares a busy row most of its atomics.
__device__ __forceinline__ uint64_t fill_if_empty(unsigned long long *word, uint64_t value) {
    uint64_t seen = *static_cast<volatile unsigned long long *>(word);
    return seen ? seen : atomicCAS(word, 0, value);
}

// A row's first update takes an entry, and its second takes a row of scratch.
__device__ __forceinline__ void count_row(const row_map_t &map, uint64_t row) {
    uint64_t at = first_probe(map, row), found;
    while ((found = fill_if_empty(&map.entries[at].row, row + 1)) && found != row + 1)
        at = next_probe(map, at);
    if (found && !fill_if_empty(&map.entries[at].copy, ~uint64_t{0})) {
        uint64_t copy = atomicAdd(map.copy_count, 1);
        map.copied_rows[copy] = row;
        atomicExch(&map.entries[at].copy, copy + 1);
    }
}

// For a later kernel than the one that counts. Returns 0 for a row that is named once.
__device__ __forceinline__ uint64_t copy_of_row(const row_map_t &map, uint64_t row) {
    for (uint64_t at = first_probe(map, row);; at = next_probe(map, at)) {
        const ulonglong2 entry = __ldg(reinterpret_cast<const ulonglong2 *>(map.entries + at));
        if (entry.x == row + 1 || entry.x == 0)
            return entry.y;
    }
}

} // namespace redop

#if defined(SCATTER_COUNT_ROWS)

// The scatter itself reports bad indices.
extern "C" __global__ void __launch_bounds__(SCATTER_THREADS)
    redop_count_rows(const __grid_constant__ row_map_t map, const indices_t index, uint64_t count) {
    for (uint64_t i = uint64_t{blockIdx.x} * SCATTER_THREADS + threadIdx.x; i < count;
         i += uint64_t{gridDim.x} * SCATTER_THREADS)
        if (uint64_t row = redop::index_at(index, i); row < index.limit)
            redop::count_row(map, row);
}

#endif
