// N buffers into one. plugin/cuda/fold.c launches it.
#pragma once

#include "kernels/common/args.cuh"
#include "kernels/common/reduce.cuh"

namespace redop {

constexpr int INLINE_ARGS = op_parts::prepare_takes_args ? RANK_SLOTS : 1;

struct fold_sources {
    const char *of[RANK_SLOTS];
};
struct fold_args {
    op_args of[INLINE_ARGS];
};

} // namespace redop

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

    __shared__ fold_args staged;
    auto on_device = [&](int r) { return p.args.device + uint64_t{p.args.stride} * r; };
    if constexpr (op_parts::has_args) {
        for (uint32_t i = threadIdx.x; i < sizeof staged; i += FOLD_THREADS)
            reinterpret_cast<char *>(&staged)[i] =
                p.args.device
                    ? device_args_byte(p.args, on_device(i / sizeof(op_args)), i % sizeof(op_args))
                    : reinterpret_cast<const char *>(&by_value)[i];
        __syncthreads();
        if (is_zero_divisor(p.args, staged.of[0])) {
            ptx::store_relaxed(&p.status->failure, p.failure);
            return;
        }
    }
    op_args own; // without a specialised count, each source's arguments are fetched in turn
    auto args = [&](int r) -> const op_args * {
        if (RANKS || !op_parts::prepare_takes_args || !p.args.stride)
            return &staged.of[INLINE_ARGS > 1 ? r : 0];
        own = load_any<pack<op_args, 1>>(on_device(r), sizeof own).lane[0];
        return &own;
    };
    const op_functor op(IS_SUBTREE ? p.ranks : n,
                        op_parts::has_args && p.args.given ? &staged.of[0] : nullptr,
                        IS_SUBTREE ? p.first_rank : 0);

    constexpr uint32_t tile = FOLD_THREADS * LANES * fold_unroll(RANKS, sizeof(in_pack));
#pragma unroll 1
    for (uint64_t at = uint64_t{blockIdx.x} * tile; at < p.count; at += uint64_t{gridDim.x} * tile)
        fold_range<FOLD_THREADS, 1, reuse::normal>(
            op, n, static_cast<uint32_t>(min(p.count - at, uint64_t{tile})), threadIdx.x,
            [&](int r) { return (RANKS ? sources.of[r] : p.table[r]) + at * IN_SIZE; },
            [&](int) { return p.dst + at * OUT_SIZE; }, args);
}
