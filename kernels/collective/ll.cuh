// The LL protocol, for small messages: every word travels next to a flag, so nothing needs a fence.
// In one shot, each rank that wants the result gets all the data and folds it. In two, each folds a
// shard and sends the result on.
#pragma once

#define REDOP_NEVER_DIRECT

#include "kernels/collective/peer_call.cuh"

namespace redop {

// The part of an owner's shard that is this block's.
struct block_share {
    const char *in;
    char *out;
    uint32_t count;

    __device__ __forceinline__ block_share(const turn &call, int owner) {
        const shard whole = call.shard_of(owner);
        const uint32_t tile = call.shape().tile, first = call.block() * tile;
        const auto total = static_cast<uint32_t>(whole.count);
        in = whole.in + first * IN_SIZE;
        out = whole.out ? whole.out + first * OUT_SIZE : nullptr;
        count = total > first ? min(total - first, tile) : 0;
    }

    __device__ __forceinline__ in_words read(uint32_t at) const {
        return load_any<in_words>(in + at * IN_SIZE, (count - at) * IN_SIZE);
    }

    __device__ __forceinline__ void write(uint32_t at, const out_pack &y) const {
        store_any(out + at * OUT_SIZE, y, (count - at) * OUT_SIZE);
    }
};

// A line is 16 bytes: two words and their flags. A pack's result takes the lines after its input's.
constexpr int INPUT_LINE = 0, RESULT_LINE = sizeof(in_pack) / 8;
constexpr bool RESULTS_CAN_TRAVEL = pack_fits_lines(sizeof(out_pack));

// Line l of all packs lies together, so that a warp's stores are contiguous.
__device__ __forceinline__ char *line_of(const peer_call &call, int to, int from, uint32_t at,
                                         int l) {
    return call.lines(to, from, call.epoch) + (l * (call.shape().tile / LANES) + at / LANES) * 16;
}

template <class Pack>
__device__ __forceinline__ void send_pack(const peer_call &call, int to, uint32_t at,
                                          int first_line, const Pack &x) {
    auto words = detail::bit_cast<pack<uint32_t, sizeof x / 4>>(x);
#pragma unroll
    for (int l = 0; l < sizeof x / 8; l++)
        if (!call.failed)
            ptx::send_two(line_of(call, to, call.rank(), at, first_line + l),
                          {words.lane[2 * l], call.epoch}, {words.lane[2 * l + 1], call.epoch});
}

// Whether all of the pack has arrived. One that is not `wanted` counts as whole, and `x` stays.
template <class Pack>
__device__ __forceinline__ bool peek_pack(const peer_call &call, int from, uint32_t at,
                                          int first_line, Pack &x, bool wanted = true) {
    auto words = detail::bit_cast<pack<uint32_t, sizeof x / 4>>(x);
    bool whole = true;
#pragma unroll
    for (int l = 0; l < sizeof x / 8; l++) {
        auto line =
            ptx::peek_two(line_of(call, call.rank(), from, at, first_line + l), wanted,
                          {{{words.lane[2 * l], call.epoch}, {words.lane[2 * l + 1], call.epoch}}});
        whole &= line.lane[0].epoch == call.epoch && line.lane[1].epoch == call.epoch;
        words.lane[2 * l] = line.lane[0].word;
        words.lane[2 * l + 1] = line.lane[1].word;
    }
    x = detail::bit_cast<Pack>(words);
    return whole;
}

// The packs of the other owners are spread over the threads, so a tiny message is one load deep.
struct foreign_pack {
    int owner;
    uint32_t at;

    static __device__ __forceinline__ uint32_t count(const turn &call) {
        return (call.ranks() - 1) * (call.shape().tile / LANES);
    }

    __device__ __forceinline__ foreign_pack(const turn &call, uint32_t index)
        : owner(call.neighbour(1 + index / (call.shape().tile / LANES))),
          at(index % (call.shape().tile / LANES) * LANES) {}
};

template <class Visit>
__device__ __forceinline__ void each_pack_of_others(const turn &call, uint32_t first,
                                                    const Visit &visit) {
    const uint32_t count = foreign_pack::count(call);
#pragma unroll 2
    for (uint32_t i = first; i < count; i += blockDim.x) {
        const foreign_pack next(call, i);
        if (const block_share share(call, next.owner); next.at < share.count)
            visit(next.owner, share, next.at);
    }
}

// The first pack that a thread will fold, and the first that it will send.
struct first_packs {
    in_words own = {}, foreign = {};
    int owner = -1; // of `foreign`, if there is one
    uint32_t at = 0;

    __device__ __forceinline__ explicit first_packs(const turn &call) {
        if (threadIdx.x < foreign_pack::count(call)) {
            const foreign_pack first(call, threadIdx.x);
            if (const block_share share(call, first.owner); first.at < share.count) {
                foreign = share.read(first.at);
                owner = first.owner;
                at = first.at;
            }
        }
        if (const block_share share(call, call.rank()); threadIdx.x * LANES < share.count)
            own = share.read(threadIdx.x * LANES);
    }
};

// A pack from each rank. If they would not fit in registers, the fold reads them a second time.
class received_packs {
    static constexpr bool KEEPS = IS_GENERAL || (HAS_FEW_RANKS && RANKS * sizeof(in_pack) <= 128);
    in_words x_[KEEPS ? MOST_RANKS : 1] = {};

public:
    // A pack that is kept is not read again, which would take the link from those still to come.
    __device__ __forceinline__ void await(peer_call &call, uint32_t at) {
        uint32_t kept = 0;
        call.await([&] {
            int missing = -1;
#pragma unroll(KEEPS ? MOST_RANKS : 4)
            for (int r = 0; r < call.ranks(); r++) {
                const bool wanted = r != call.rank() && !(KEEPS && kept >> r & 1);
                const bool whole = peek_pack(call, r, at, INPUT_LINE, x_[KEEPS ? r : 0], wanted);
                kept |= KEEPS ? uint32_t{whole} << r : 0;
                missing = whole ? missing : r;
            }
            return missing;
        });
    }

    __device__ __forceinline__ out_pack fold(const peer_call &call, uint32_t at,
                                             const in_words &mine) const {
        auto read = [&](int r) {
            in_words theirs = x_[KEEPS ? r : 0];
            if (!KEEPS)
                peek_pack(call, r, at, INPUT_LINE, theirs, r != call.rank());
            return r == call.rank() ? mine : theirs;
        };
        return fold_pack<KEEPS>(call.functor(), call.ranks(), read,
                                [&](int r) { return handshakes[r].args(); });
    }
};

template <class Pack>
__device__ __forceinline__ void share_result(const peer_call &call, uint32_t at, const Pack &y) {
    if constexpr (RESULTS_CAN_TRAVEL) {
#pragma unroll(HAS_FEW_RANKS ? RANKS : 1)
        for (int k = 1; k < call.ranks(); k++)
            if (int to = call.neighbour(k); call.receives(to))
                send_pack(call, to, at, RESULT_LINE, y);
    }
}

template <class Pack>
__device__ __forceinline__ void take_results(peer_call &call) {
    if constexpr (RESULTS_CAN_TRAVEL) {
        each_pack_of_others(
            call, threadIdx.x, [&](int owner, const block_share &share, uint32_t at) {
                Pack y = {};
                call.await([&] { return peek_pack(call, owner, at, RESULT_LINE, y) ? -1 : owner; });
                if (!call.failed)
                    share.write(at, y);
            });
    }
}

__device__ __forceinline__ void run_ll(peer_call &call, const first_packs &first) {
    call.send_handshake();
    const block_share own(call, call.rank());

    // A thread's first pack is under way together with the handshakes.
    uint32_t at = threadIdx.x * LANES;
    in_words mine = first.own;
    received_packs received;
    if (first.owner >= 0)
        send_pack(call, first.owner, first.at, INPUT_LINE, first.foreign);
    each_pack_of_others(call, threadIdx.x + blockDim.x,
                        [&](int owner, const block_share &share, uint32_t its) {
                            send_pack(call, owner, its, INPUT_LINE, share.read(its));
                        });
    call.receive_handshakes();
    if (at < own.count)
        received.await(call, at);
    call.check_handshakes(); // This also orders the block's reads of the input before its writes.
    call.let_next_start();

#pragma unroll 1
    while (at < own.count && !call.failed) {
        const out_pack y = received.fold(call, at, mine);
        if (call.shares_results())
            share_result(call, at, y);
        if (own.out)
            own.write(at, y);
        at += blockDim.x * LANES;
        if (at < own.count) {
            mine = own.read(at);
            received.await(call, at);
        }
    }
    if (call.shares_results() && call.receives(call.rank()))
        take_results<out_pack>(call);
}

} // namespace redop

extern "C" __global__ void __launch_bounds__(PEER_THREADS, 1)
    redop_ll(const __grid_constant__ work_list_t list) {
    redop::run_list<redop::run_ll, redop::first_packs>(list);
}
