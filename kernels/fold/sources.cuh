// The sources of a fold kernel, and the arguments of each.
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

__shared__ fold_args staged_args;

__device__ __forceinline__ const char *args_on_device(const fold_params_t &p, int r) {
    return p.args.device + uint64_t{p.args.stride} * r;
}

// The whole block calls this first. It fails if the divisor is zero, and has then reported that.
__device__ __forceinline__ bool stage_args(const fold_params_t &p, const fold_args &by_value,
                                           int sources) {
    if constexpr (op_parts::has_args) {
        const uint32_t bytes = min(sources, INLINE_ARGS) * sizeof(op_args);
        for (uint32_t i = threadIdx.x; i < bytes; i += blockDim.x)
            reinterpret_cast<char *>(&staged_args)[i] =
                p.args.device ? device_args_byte(p.args, args_on_device(p, i / sizeof(op_args)),
                                                 i % sizeof(op_args))
                              : reinterpret_cast<const char *>(&by_value)[i];
        __syncthreads();
        if (is_zero_divisor(p.args, staged_args.of[0])) {
            ptx::store_relaxed(&p.status->failure, p.failure);
            return false;
        }
    }
    return true;
}

__device__ __forceinline__ const op_args *shared_args(const fold_params_t &p) {
    return op_parts::has_args && p.args.given ? &staged_args.of[0] : nullptr;
}

// If the sources are in a table, each one's arguments are fetched in turn, into `room`.
__device__ __forceinline__ const op_args *args_of_source(const fold_params_t &p, int r,
                                                         op_args &room) {
    if (RANKS || !op_parts::prepare_takes_args || !p.args.stride)
        return &staged_args.of[INLINE_ARGS > 1 ? r : 0];
    room = load_any<pack<op_args, 1>>(args_on_device(p, r), sizeof room).lane[0];
    return &room;
}

} // namespace redop
