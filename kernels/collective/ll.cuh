// The LL protocol, for small messages: every word travels next to a flag, so nothing needs a fence.
// In one shot, each rank that wants the result gets all the data and folds it. In two, each folds a
// shard and sends the result on.
#pragma once

#include "kernels/collective/peer_call.cuh"

namespace redop {

// The elements of an entry that are this block's.
__device__ __forceinline__ uint32_t block_share(const peer_params_t &p, const peer_entry_t &entry) {
    uint32_t count = static_cast<uint32_t>(entry.count), first = blockIdx.x * p.tile;
    return count > first ? min(count - first, p.tile) : 0;
}

__device__ __forceinline__ in_pack read_input(const peer_params_t &p, const peer_entry_t &entry,
                                              uint32_t at) {
    return load_any<in_pack>(entry.in + (blockIdx.x * p.tile + at) * IN_SIZE,
                             (block_share(p, entry) - at) * IN_SIZE);
}

__device__ __forceinline__ void write_output(const peer_params_t &p, const peer_entry_t &entry,
                                             uint32_t at, const out_pack &y) {
    store_any(entry.out + (blockIdx.x * p.tile + at) * OUT_SIZE, y,
              (block_share(p, entry) - at) * OUT_SIZE);
}

// A line is 16 bytes: two words and their flags. A pack's result takes the lines after its input's.
constexpr int INPUT_LINE = 0, RESULT_LINE = sizeof(in_pack) / 8;
constexpr bool RESULTS_CAN_TRAVEL = pack_fits_lines(sizeof(out_pack));

// Line l of all packs lies together, so that a warp's stores are contiguous.
__device__ __forceinline__ char *line_of(const peer_call &call, int to, int from, uint32_t at,
                                         int l) {
    return call.lines(to, from) + (l * (call.p.tile / LANES) + at / LANES) * 16;
}

template <class Pack>
__device__ __forceinline__ void send_pack(const peer_call &call, int to, uint32_t at,
                                          int first_line, const Pack &x) {
    auto words = detail::bit_cast<pack<uint32_t, sizeof x / 4>>(x);
#pragma unroll
    for (int l = 0; l < sizeof x / 8; l++)
        if (!call.failed)
            ptx::send_two(line_of(call, to, call.p.rank, at, first_line + l),
                          {words.lane[2 * l], call.epoch}, {words.lane[2 * l + 1], call.epoch});
}

// Whether all of the pack has arrived.
template <class Pack>
__device__ __forceinline__ bool peek_pack(const peer_call &call, int from, uint32_t at,
                                          int first_line, Pack &x) {
    pack<uint32_t, sizeof x / 4> words;
    bool whole = true;
#pragma unroll
    for (int l = 0; l < sizeof x / 8; l++) {
        auto line = ptx::peek_two(line_of(call, call.p.rank, from, at, first_line + l));
        whole &= line.lane[0].epoch == call.epoch && line.lane[1].epoch == call.epoch;
        words.lane[2 * l] = line.lane[0].word;
        words.lane[2 * l + 1] = line.lane[1].word;
    }
    x = detail::bit_cast<Pack>(words);
    return whole;
}

// The packs of the other owners are spread over the threads, so a tiny message is one load deep.
template <class Visit>
__device__ __forceinline__ void each_pack_of_others(const peer_call &call, const Visit &visit) {
    const uint32_t packs = call.p.tile / LANES;
#pragma unroll 2
    for (uint32_t i = threadIdx.x; i < (call.ranks() - 1) * packs; i += blockDim.x) {
        int owner = call.neighbour(1 + i / packs);
        if (uint32_t at = i % packs * LANES; at < block_share(call.p, call.peers.of[owner]))
            visit(owner, at);
    }
}

// Our own slot is read too, and ignored, to keep the loads free of branches.
__device__ __forceinline__ void receive_inputs(peer_call &call, uint32_t at, in_pack *x) {
    call.await([&] {
        int missing = -1;
#pragma unroll
        for (int r = 0; r < call.ranks(); r++)
            missing = peek_pack(call, r, at, INPUT_LINE, x[r]) || r == call.p.rank ? missing : r;
        return missing;
    });
}

template <class Pack>
__device__ __forceinline__ void share_result(const peer_call &call, uint32_t at, const Pack &y) {
    if constexpr (RESULTS_CAN_TRAVEL) {
#pragma unroll
        for (int k = 1; k < call.ranks(); k++)
            if (int to = call.neighbour(k); call.p.receivers >> to & 1)
                send_pack(call, to, at, RESULT_LINE, y);
    }
}

template <class Pack>
__device__ __forceinline__ void take_results(peer_call &call) {
    if constexpr (RESULTS_CAN_TRAVEL) {
        each_pack_of_others(call, [&](int owner, uint32_t at) {
            Pack y;
            call.await([&] { return peek_pack(call, owner, at, RESULT_LINE, y) ? -1 : owner; });
            if (!call.failed)
                write_output(call.p, call.peers.of[owner], at, y);
        });
    }
}

} // namespace redop

extern "C" __global__ void __launch_bounds__(PEER_THREADS, 1)
    redop_ll(const __grid_constant__ peer_params_t p,
             const __grid_constant__ redop::peer_table peers,
             const __grid_constant__ redop::op_args by_value) {
    using namespace redop;
    __shared__ handshake_t handshakes[MOST_RANKS];
    peer_call call = begin_call(p, peers);
    const peer_entry_t &own = peers.of[p.rank];
    const uint32_t count = block_share(p, own);

    // A thread's first pack is under way together with the handshakes.
    uint32_t at = threadIdx.x * LANES;
    in_pack mine, x[MOST_RANKS];
    if (at < count)
        mine = read_input(p, own, at);
    each_pack_of_others(call, [&](int owner, uint32_t its) {
        send_pack(call, owner, its, INPUT_LINE, read_input(p, peers.of[owner], its));
    });
    call.send_handshake(handshakes, by_value);
    call.receive_handshakes(handshakes);
    if (at < count)
        receive_inputs(call, at, x);
    call.check_handshakes(
        handshakes); // also orders the block's reads of the input before its writes in place
    call.let_next_start();

#pragma unroll 1
    while (at < count && !call.failed) {
        out_pack y = fold_pack<true>(
            call.functor(handshakes), call.ranks(),
            [&](int r) { return r == p.rank ? mine : x[r]; },
            [&](int r) { return handshakes[r].args(); });
        if (p.receivers)
            share_result(call, at, y);
        if (own.out)
            write_output(p, own, at, y);
        at += blockDim.x * LANES;
        if (at < count) {
            mine = read_input(p, own, at);
            receive_inputs(call, at, x);
        }
    }
    if (p.receivers >> p.rank & 1)
        take_results<out_pack>(call);
    call.end();
}
