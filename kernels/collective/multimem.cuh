// The two-shot pipeline with the switch doing the fold. Every rank stages its whole tile in its own
// scratch; a shard's owner loads that slot reduced over all windows, finishes it, and stores the
// result in all of them. Slots are padded, so a tail is a whole pack like any other.
//
// The text before this defines REDOP_SWITCH_OP, and REDOP_SWITCH_MEAN for a float mean.
#pragma once

#include <redop/multimem.cuh>

#include "kernels/collective/pipeline.cuh"

namespace redop {

// The record at list_head_t::window_at.
struct switch_window {
    char *multicast;
    char *copies[RANKS];
};

} // namespace redop

#if REDOP_SWITCH_STAND_IN
#include "kernels/collective/multimem_stand_in.cuh"
#else
namespace redop {

template <multimem::op Op>
__device__ __forceinline__ in_pack switch_load(const switch_window &via, size_t offset) {
    constexpr int lanes = multimem::is_legal<Op, in_element, LANES> ? LANES : 1;
    pack<pack<in_element, lanes>, LANES / lanes> parts;
    for (int i = 0; i < LANES / lanes; i++)
        parts.lane[i] = multimem::ld_reduce<Op, lanes>(
            reinterpret_cast<in_element *>(via.multicast + offset) + i * lanes);
    return detail::bit_cast<in_pack>(parts);
}

__device__ __forceinline__ void switch_store(const switch_window &via, size_t offset,
                                             const in_pack &x) {
    multimem::st(reinterpret_cast<in_element *>(via.multicast + offset), x);
}

} // namespace redop
#endif

namespace redop {

class switch_warp_group : public warp_group {
public:
    __device__ __forceinline__ explicit switch_warp_group(peer_call &call)
        : warp_group(call), via_(*call.record<switch_window>(call.head().window_at)) {}

    __device__ __forceinline__ void barrier() {
        multimem::fence_aliases();
        warp_group::barrier();
        multimem::fence_aliases();
    }

    __device__ __forceinline__ void scatter(uint32_t step) const {
#pragma unroll 1
        for (int owner = 0; owner < RANKS; owner++) {
            const shard part = call_.shard_of(owner);
            const uint32_t bytes = tile_count(part, step) * IN_SIZE;
#pragma unroll 4
            for (uint32_t at = 16 * thread(); at < bytes; at += 16 * WARP_GROUP_THREADS)
                store_aligned<reuse::normal>(
                    via_.copies[call_.rank()] + input_at(filling(), owner) + at,
                    staged(load_any<in_pack>(part.in + first(step) * IN_SIZE + at, bytes - at)));
        }
    }

    __device__ __forceinline__ void fold_staged(uint32_t step) const {
        const shard own = call_.shard_of(call_.rank());
        const uint32_t bytes = tile_count(own, step) * IN_SIZE;
#pragma unroll 2
        for (uint32_t at = 16 * thread(); at < bytes; at += 16 * WARP_GROUP_THREADS) {
            in_pack y = finished(switch_load<multimem::REDOP_SWITCH_OP>(
                via_, input_at(filled(), call_.rank()) + at));
            if (own.out)
                store_any(own.out + first(step) * IN_SIZE + at, y, bytes - at);
            if (call_.shares_results())
                switch_store(via_, result_at(filling(), call_.rank()) + at, y);
        }
    }

    __device__ __forceinline__ void gather(uint32_t step) const {
        copy<reuse::normal, reuse::streaming>([&](int owner) {
            const shard part = call_.shard_of(owner);
            return transfer{part.out + first(step) * IN_SIZE,
                            via_.copies[call_.rank()] + result_at(filled(), owner),
                            part.out ? tile_count(part, step) * IN_SIZE : 0};
        });
    }

private:
    using value = op_parts::in;
    static_assert(sizeof(in_pack) == 16 && OUT_SIZE == IN_SIZE);

    // The switch gives back the element's own type, so a mean's terms are first shrunk, by a power
    // of two, until their sum must fit.
    static constexpr int SHRINK = 2 * left_leaves(RANKS);

    static constexpr value MEAN_DIVISOR = REDOP_SWITCH_MEAN ? value(RANKS) / SHRINK : 1;

    const switch_window &via_;

    __device__ __forceinline__ size_t input_at(uint32_t half, int owner) const {
        return slot(call_.rank(), half, owner) - call_.scratch(call_.rank());
    }
    __device__ __forceinline__ size_t result_at(uint32_t half, int owner) const {
        return input_at(half, owner) + call_.head().slot_bytes / 2;
    }

    __device__ __forceinline__ in_pack staged(const in_pack &x) const {
        auto values = cast<value>(x);
        for (value &v : values.lane)
            v = REDOP_SWITCH_MEAN
                    ? v / SHRINK
                    : value(op_parts::prepare(v, call_.rank(), handshakes[call_.rank()].args()));
        return cast<in_element>(values);
    }

    __device__ __forceinline__ in_pack finished(const in_pack &x) const {
        const auto state = op_parts::setup(RANKS, call_.given_args());
        auto values = cast<value>(x);
        for (value &v : values.lane)
            v = detail::one_nan<value>(REDOP_SWITCH_MEAN ? v / MEAN_DIVISOR
                                                         : op_parts::finish(v, RANKS, &state));
        return cast<in_element>(values);
    }
};

__device__ __forceinline__ void run_multimem(peer_call &call) {
    switch_warp_group group(call);
    call.send_handshake();
    __syncthreads(); // Staging reads our own arguments, which send_handshake has stored.
    run_pipeline(group, call);
}

} // namespace redop

extern "C" __global__ void __launch_bounds__(PEER_THREADS, 1)
    redop_multimem(const __grid_constant__ work_list_t list) {
    redop::run_list<redop::run_multimem>(list);
}
