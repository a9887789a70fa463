// The Simple protocol, for large messages: each rank folds one shard, and the ranks that want its
// result get it. Ordinary buffers go through the scratch, tile by tile. If every rank's buffers are
// registered, the fold reads and writes them where they are.
#pragma once

#include "kernels/collective/pipeline.cuh"

namespace redop {

class simple_warp_group : public warp_group {
public:
    using warp_group::warp_group;

    // First shot: a tile of every other rank's shard goes to that rank's scratch.
    __device__ __forceinline__ void scatter(uint32_t step, const handshake_t *) const {
        copy<reuse::streaming, reuse::normal>([&](int owner) {
            const peer_entry_t &shard = call_.peers.of[owner];
            return transfer{slot(owner, filling(), p_.rank), shard.in + first(step) * IN_SIZE,
                            tile_count(shard, step) * IN_SIZE};
        });
    }

    __device__ __forceinline__ void fold_staged(uint32_t step,
                                                const handshake_t *handshakes) const {
        const peer_entry_t &own = call_.peers.of[p_.rank];
        const char *in = own.in + first(step) * IN_SIZE, *received = slot(p_.rank, filled(), 0);
        char *out = own.out ? own.out + first(step) * OUT_SIZE : nullptr;
        char *shared = p_.receivers ? slot(p_.rank, filling(), p_.rank) : nullptr;
        fold_range<WARP_GROUP_THREADS, 2, reuse::normal>(
            call_.functor(handshakes), call_.ranks(), tile_count(own, step), thread(),
            [&](int r) { return r == p_.rank ? in : received + r * p_.slot_bytes; },
            [&](int k) { return k == 0 ? out : shared; },
            [&](int r) { return handshakes[r].args(); });
    }

    // Second shot. Results are pulled, so each is stored once and the scratch stays small.
    __device__ __forceinline__ void gather(uint32_t step) const {
        copy<reuse::normal, reuse::streaming>([&](int owner) {
            const peer_entry_t &shard = call_.peers.of[owner];
            return transfer{shard.out + first(step) * OUT_SIZE, slot(owner, filled(), owner),
                            shard.out ? tile_count(shard, step) * OUT_SIZE : 0};
        });
    }

    // In place is safe, because only a shard's owner touches that shard, in any rank's buffers.
    // Tiles may differ from the plan's, because no rank waits for another until the final barrier.
    __device__ __forceinline__ void fold_direct(const handshake_t *handshakes) const {
        const op_functor op = call_.functor(handshakes);
        const uint64_t count = call_.peers.of[p_.rank].count;
        const uint64_t tile =
            p_.steps < DIRECT_LONG_STEPS ? p_.tile : min(p_.tile, DIRECT_TILE_PACKS * LANES);
#pragma unroll 1
        for (uint64_t at = place(0) * tile; at < count && !call_.failed;
             at += tile * WARP_GROUPS * gridDim.x) {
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
};

__device__ __forceinline__ bool all_registered(const peer_call &call,
                                               const handshake_t *handshakes) {
    bool all = true;
    for (int r = 0; r < call.ranks(); r++)
        all &= handshakes[r].word[HANDSHAKE_REGISTERED] != 0;
    return all;
}

} // namespace redop

extern "C" __global__ void __launch_bounds__(PEER_THREADS, 1)
    redop_simple(const __grid_constant__ peer_params_t p,
                 const __grid_constant__ redop::peer_table peers,
                 const __grid_constant__ redop::op_args by_value) {
    using namespace redop;
    __shared__ handshake_t handshakes[MOST_RANKS];
    peer_call call = begin_call(p, peers);
    simple_warp_group group(call);
    call.send_handshake(handshakes, by_value);

    if (p.registered) {
        call.await_handshakes(handshakes);
        if (call.failed)
            return call.end();
        if (all_registered(call, handshakes)) {
            group.fold_direct(handshakes);
            call.let_next_start();
            group.barrier(); // peers are done with our buffers, and our output is whole
            return call.end();
        }
        if (blockIdx.x == 0 && threadIdx.x == 0) {
            p.status->last_was_staged = p.registered;
            p.status->times_staged += p.counts_staging;
        }
    }

    run_pipeline(group, call, handshakes);
    call.end();
}
