// fold.cuh for any built-in op, any part of the tree and up to MAX_PEERS sources.
#pragma once

#include "kernels/common/args.cuh"
#include "kernels/common/reduce.cuh"

namespace redop {

struct fold_sources {
    const char *of[MAX_PEERS];
};

} // namespace redop

extern "C" __global__ void __launch_bounds__(FOLD_THREADS, 1)
    redop_fold(const __grid_constant__ fold_params_t p,
               const __grid_constant__ redop::fold_sources sources,
               const __grid_constant__ redop::op_args by_value,
               const __grid_constant__ general_fold_t how) {
    using namespace redop;
    __shared__ op_args args[MAX_PEERS];
    if (uint32_t r = threadIdx.x / sizeof(op_args), at = threadIdx.x % sizeof(op_args);
        r < p.sources && at < p.args.bytes)
        reinterpret_cast<uint8_t *>(args)[threadIdx.x] =
            p.args.device ? device_args_byte(p.args, p.args.device + p.args.stride * r, at)
                          : reinterpret_cast<const uint8_t *>(&by_value)[at];
    __syncthreads();
    if (is_zero_divisor(p.args, args[0]))
        return ptx::store_relaxed(&p.status->failure, p.failure);

    const op_functor op(how.op, p.ranks, p.args.given ? args : nullptr);
    const uint64_t stride = uint64_t{gridDim.x} * FOLD_THREADS * how.lanes;
#pragma unroll 1
    for (uint64_t at = (uint64_t{blockIdx.x} * FOLD_THREADS + threadIdx.x) * how.lanes;
         at < p.count; at += stride) {
        const auto count = static_cast<uint32_t>(min(p.count - at, uint64_t{how.lanes}));
        auto source = [&](int r) { return sources.of[r] + at * how.in_size; };
        partial a;
        if (how.reads_partials)
            a = batched_tree<MAX_PEERS, BATCH>(op, p.sources, source, [&](const char *from, int) {
                return load_start(from, count * how.in_size);
            });
        else
            a = batched_tree<MAX_PEERS, BATCH>(
                op, p.sources,
                [&](int r) { return load_any<in_pack>(source(r), count * how.in_size); },
                [&](const in_pack &x, int r) { return op.prepare(x, p.first_rank + r, &args[r]); });
        if (!how.writes_partials)
            a.lane[0] = op.finish(a);
        store_start(p.dst + at * how.out_size, a, count * how.out_size);
    }
}
