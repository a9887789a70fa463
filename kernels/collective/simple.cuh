// The Simple protocol, for large messages: each rank folds one shard, and the ranks that want its
// result get it. Ordinary buffers go through the scratch, tile by tile. If every rank's buffers are
// registered, the fold reads and writes them where they are.
#pragma once

#include "kernels/collective/pipeline.cuh"

namespace redop {

class simple_warp_group : public warp_group {
public:
    using warp_group::warp_group;

    __device__ __forceinline__ void scatter(uint32_t step) const { send_tiles(step); }
    __device__ __forceinline__ void gather(uint32_t step) const { fetch_results(step); }

    __device__ __forceinline__ void fold_staged(uint32_t step) const {
#if REDOP_GENERAL
        if (call_.head().widening)
            return fold_to_accumulators(step);
#endif
        const shard own = call_.shard_of(call_.rank());
        const char *in = own.in + first(step) * IN_SIZE,
                   *received = slot(call_.rank(), filled(), 0);
        char *out = own.out ? own.out + first(step) * OUT_SIZE : nullptr;
        char *shared = call_.shares_results() ? own_slot() : nullptr;
        fold_range<WARP_GROUP_THREADS, 2, reuse::normal, true>(
            call_.functor(), call_.ranks(), tile_count(own, step), thread(),
            [&](int r) { return r == call_.rank() ? in : received + r * call_.head().slot_bytes; },
            [&](int k) { return k == 0 ? out : shared; },
            [&](int r) { return handshakes[r].args(); }, {call_.rank(), goes_on(own, step)});
    }

    // In place is safe, because only a shard's owner touches that shard, in any rank's buffers.
    // Tiles may differ from the plan's, because no rank waits for another until the final barrier.
    __device__ __forceinline__ void fold_direct() const {
        const op_functor op = call_.functor();
        const uint64_t count = call_.shard_of(call_.rank()).count;
        const work_shape_t &shape = call_.shape();
        const uint64_t tile = shape.steps < DIRECT_LONG_STEPS
                                  ? shape.tile
                                  : min(shape.tile, DIRECT_TILE_PACKS * LANES);
#pragma unroll 1
        for (uint64_t at = place(0) * tile; at < count && !call_.failed;
             at += tile * WARP_GROUPS * shape.blocks) {
            const bool failed = call_.has_failed(); // asked early, so that the tile hides the load
            fold_range<WARP_GROUP_THREADS, RANKS, reuse::streaming>(
                op, call_.ranks(), static_cast<uint32_t>(min(count - at, tile)), thread(),
                [&](int r) { return handshakes[r].address(0) + at * IN_SIZE; },
                [&](int k) {
                    char *out = handshakes[call_.neighbour(k)].address(1);
                    return out ? out + at * OUT_SIZE : nullptr;
                },
                [&](int r) { return handshakes[r].args(); });
            call_.failed = failed;
        }
        // If any thread has stopped short, none may tell the peers that the shard is whole.
        call_.failed = ptx::sync_any(1 + index(), WARP_GROUP_THREADS, call_.failed);
    }

#if REDOP_GENERAL
private:
    __device__ __forceinline__ void fold_to_accumulators(uint32_t step) const {
        const shard own = call_.shard_of(call_.rank());
        const op_functor op = call_.functor();
        const uint32_t bytes = tile_count(own, step), widening = call_.head().widening;
#pragma unroll 1
        for (uint32_t at = thread() * LANES; at < bytes; at += WARP_GROUP_THREADS * LANES) {
            const partial a = batched_tree<MAX_PEERS, 1>(
                op, call_.ranks(),
                [&](int r) { return load_any<in_pack>(source(r, step) + at, bytes - at); },
                [&](const in_pack &x, int r) { return op.prepare(x, 0, handshakes[r].args()); });
            store_start(own.out + (first(step) + at) * widening, a,
                        min(bytes - at, LANES) * widening);
        }
    }
#endif
};

__device__ __forceinline__ bool all_registered(const peer_call &call) {
    bool all = true;
    for (int r = 0; r < call.ranks(); r++)
        all &= handshakes[r].word[HANDSHAKE_REGISTERED] != 0;
    return all;
}

// The host took this call for a direct one. It asks only about a launch's last call.
__device__ __forceinline__ void tell_host_of_staging(const peer_call &call) {
    const list_head_t &head = call.head();
    if (current_turn.is_last_call)
        head.status->last_was_staged = head.number;
    if (head.counts_staging)
        atomicAdd(&head.status->times_staged, 1);
}

__device__ __forceinline__ void run_simple(peer_call &call) {
    simple_warp_group group(call);
    call.send_handshake();
    if (call.is_registered()) {
        call.await_handshakes();
        if (call.failed)
            return;
        if (all_registered(call)) {
            group.fold_direct();
            call.let_next_start();
            return group.barrier(); // Peers are done with our buffers, and our output is whole.
        }
        if (call.block() == 0 && threadIdx.x == 0)
            tell_host_of_staging(call);
    }
    run_pipeline(group, call);
}

} // namespace redop

extern "C" __global__ void __launch_bounds__(PEER_THREADS, 1)
    redop_simple(const __grid_constant__ work_list_t list) {
    redop::run_list<redop::run_simple>(list);
}
