// Large messages: each rank folds one shard, and the ranks that want its result get it. Ordinary
// buffers go through the window, tile by tile; if every rank's are registered, the fold reads and
// writes them where they are.
#pragma once

#include "kernels/collective/pipeline.cuh"

namespace redop {

class folding_team : public team {
public:
    using team::team;

    // First shot: a tile of every other rank's shard goes to that rank's window.
    __device__ __forceinline__ void scatter(uint32_t step, const greeting *) const {
        copy<reuse::streaming, reuse::normal>([&](int owner) {
            const peer_entry_t &shard = call_.peers.of[owner];
            return transfer{slot(owner, filling(), p_.rank), shard.in + first(step) * IN_SIZE,
                            tile_count(shard, step) * IN_SIZE};
        });
    }

    __device__ __forceinline__ void fold_staged(uint32_t step, const greeting *heard) const {
        const peer_entry_t &own = call_.peers.of[p_.rank];
        const char *in = own.in + first(step) * IN_SIZE, *received = slot(p_.rank, filled(), 0);
        char *out = own.out ? own.out + first(step) * OUT_SIZE : nullptr;
        char *shared = p_.result_takers ? slot(p_.rank, filling(), p_.rank) : nullptr;
        fold_range<TEAM_THREADS, 2, reuse::normal>(
            call_.functor(heard), call_.ranks(), tile_count(own, step), thread(),
            [&](int r) { return r == p_.rank ? in : received + r * p_.slot_bytes; },
            [&](int k) { return k == 0 ? out : shared; }, [&](int r) { return heard[r].args(); });
    }

    // Second shot. Results are pulled, so each is stored once and the window stays small.
    __device__ __forceinline__ void gather(uint32_t step) const {
        copy<reuse::normal, reuse::streaming>([&](int owner) {
            const peer_entry_t &shard = call_.peers.of[owner];
            return transfer{shard.out + first(step) * OUT_SIZE, slot(owner, filled(), owner),
                            shard.out ? tile_count(shard, step) * OUT_SIZE : 0};
        });
    }

    // Only a shard's owner touches it, in any rank's buffers, so in place needs no more care. Nor
    // need the tiles be the planned ones: the kernel ends only once every block has met its peers.
    __device__ __forceinline__ void fold_direct(const greeting *heard) const {
        const op_functor op = call_.functor(heard);
        const uint64_t count = call_.peers.of[p_.rank].count;
        const uint64_t tile =
            p_.steps < DIRECT_LONG_STEPS ? p_.tile : min(p_.tile, DIRECT_TILE_PACKS * LANES);
#pragma unroll 1
        for (uint64_t at = place(0) * tile; at < count && !call_.failed;
             at += tile * TEAMS * gridDim.x) {
            const bool failed = call_.has_failed(); // asked early, so that the tile hides the load
            fold_range<TEAM_THREADS, RANKS, reuse::streaming>(
                op, call_.ranks(), static_cast<uint32_t>(min(count - at, tile)), thread(),
                [&](int r) { return heard[r].address(0) + at * IN_SIZE; },
                [&](int k) {
                    char *out = heard[call_.neighbour(k)].address(1);
                    return out ? out + at * OUT_SIZE : nullptr;
                },
                [&](int r) { return heard[r].args(); });
            call_.failed = failed;
        }
        // If any thread has stopped short, none may tell the peers that the shard is whole.
        call_.failed = ptx::sync_any(1 + index(), TEAM_THREADS, call_.failed);
    }
};

__device__ __forceinline__ bool all_registered(const peer_call &call, const greeting *heard) {
    bool all = true;
    for (int r = 0; r < call.ranks(); r++)
        all &= heard[r].word[HELLO_REGISTERED] != 0;
    return all;
}

} // namespace redop

extern "C" __global__ void __launch_bounds__(PEER_THREADS, 1)
    redop_fenced(const __grid_constant__ peer_params_t p,
                 const __grid_constant__ redop::peer_table peers,
                 const __grid_constant__ redop::op_args by_value) {
    using namespace redop;
    __shared__ greeting heard[MOST_RANKS];
    peer_call call = begin_call(p, peers);
    folding_team team(call);
    call.greet(heard, by_value);

    if (p.registered) {
        call.listen(heard);
        if (call.failed)
            return call.end();
        if (all_registered(call, heard)) {
            team.fold_direct(heard);
            call.let_next_start();
            team.barrier(); // peers are done with our buffers, and our output is whole
            return call.end();
        }
        if (blockIdx.x == 0 && threadIdx.x == 0) {
            p.status->last_was_staged = p.registered;
            p.status->times_staged += p.counts_staging;
        }
    }

    run_pipeline(team, call, heard);
    call.end();
}
