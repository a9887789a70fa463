// N buffers into one. plugin/cuda/fold.c launches it.
#pragma once

#include "kernels/fold/sources.cuh"

// Two blocks to a multiprocessor where the op is light, so that one loads while the other stores.
extern "C" __global__ void __launch_bounds__(FOLD_THREADS, redop::RANKS <= 8 &&
                                                                   sizeof(redop::in_pack) <= 16 &&
                                                                   sizeof(redop::partial) <= 32
                                                               ? 2
                                                               : 1)
    redop_fold(const __grid_constant__ fold_params_t p,
               const __grid_constant__ redop::fold_sources sources,
               const __grid_constant__ redop::fold_args by_value) {
    using namespace redop;
    const int n = RANKS ? RANKS : p.sources;
    if (!stage_args(p, by_value, n))
        return;
    op_args room;
    auto args = [&](int r) { return args_of_source(p, r, room); };
    const op_functor op(IS_SUBTREE ? p.ranks : n, shared_args(p), IS_SUBTREE ? p.first_rank : 0);

    constexpr uint32_t tile = FOLD_THREADS * LANES * fold_unroll(RANKS, sizeof(in_pack));
#pragma unroll 1
    for (uint64_t at = uint64_t{blockIdx.x} * tile; at < p.count; at += uint64_t{gridDim.x} * tile)
        fold_range<FOLD_THREADS, 1, reuse::normal>(
            op, n, static_cast<uint32_t>(min(p.count - at, uint64_t{tile})), threadIdx.x,
            [&](int r) { return (RANKS ? sources.of[r] : p.table[r]) + at * IN_SIZE; },
            [&](int) { return p.dst + at * OUT_SIZE; }, args);
}
