// The pipeline that the Simple kernels share: tiles, staging slots, and a barrier between steps.
#pragma once

#include "kernels/collective/peer_call.cuh"

namespace redop {

// Part of a block, in step with the same part of the same block on every other rank.
class warp_group {
public:
    __device__ __forceinline__ explicit warp_group(peer_call &call)
        : call_(call), barriers_(call.own_control().barriers[index()]) {}

    static __device__ __forceinline__ uint32_t index() { return threadIdx.x / WARP_GROUP_THREADS; }
    static __device__ __forceinline__ uint32_t thread() { return threadIdx.x % WARP_GROUP_THREADS; }

    // Orders all that the warp group did before it, on every rank, before all that it does after.
    // The store_release to each peer pairs with that peer's load_acquire below.
    __device__ __forceinline__ void barrier() {
        barriers_++;
        ptx::sync(1 + index(), WARP_GROUP_THREADS);
        if (int other = thread(); other < call_.ranks() && !call_.failed) {
            if (other == call_.rank()) {
                call_.failed = call_.has_failed();
                call_.own_control().barriers[index()] = barriers_;
            } else {
                ptx::store_release(&call_.control(other).arrived[index()][call_.rank()], barriers_);
                const uint32_t *flag = &call_.control(call_.rank()).arrived[index()][other];
                call_.await([&] {
                    return static_cast<int32_t>(ptx::load_acquire(flag) - barriers_) < 0 ? other
                                                                                         : -1;
                });
            }
        }
        call_.failed = ptx::sync_any(1 + index(), WARP_GROUP_THREADS, call_.failed);
    }

    // Fetches a step's input during the barrier before it. Only two or three ranks gain: more have
    // enough loads in flight without, and need the room in L2.
    __device__ __forceinline__ void prefetch(uint32_t step) const {
        if (int owner = WARP_GROUP_THREADS - 1 - thread(); RANKS <= 3 && owner < RANKS) {
            const shard part = call_.shard_of(owner);
            step -= owner == call_.rank(); // our own tile is read a step later, when it is folded
            const char *from = part.in + first(step) * IN_SIZE;
            if (uint32_t bytes = tile_count(part, step) * IN_SIZE / 16 * 16)
                ptx::prefetch(from - reinterpret_cast<uintptr_t>(from) % 16, bytes);
        }
    }

protected:
    struct transfer {
        char *to;
        const char *from;
        uint32_t bytes;
        bool goes_on; // At least 16 more bytes follow at `from`.
    };

    peer_call &call_;
    uint32_t barriers_;

    // Between two barriers all ranks write one half of the slots and read the other. That holds
    // across calls too, so a call needs no barrier at either end.
    __device__ __forceinline__ uint32_t filling() const { return barriers_ % 2; }
    __device__ __forceinline__ uint32_t filled() const { return 1 - barriers_ % 2; }

    __device__ __forceinline__ char *slot(int rank, uint32_t half, int writer) const {
        return call_.staging(rank) +
               slot_index(call_.ranks(), index(), half, writer) * call_.head().slot_bytes;
    }

    // Which tile of a shard this warp group takes at a step, and that tile's first element.
    __device__ __forceinline__ uint64_t place(uint32_t step) const {
        return (uint64_t{step} * WARP_GROUPS + index()) * call_.shape().blocks + call_.block();
    }
    __device__ __forceinline__ uint64_t first(uint32_t step) const {
        return place(step) * call_.shape().tile;
    }

    __device__ __forceinline__ uint32_t tile_count(const shard &part, uint32_t step) const {
        uint64_t at = first(step);
        return at < part.count
                   ? static_cast<uint32_t>(min(part.count - at, uint64_t{call_.shape().tile}))
                   : 0;
    }

    __device__ __forceinline__ char *own_slot() const {
        return slot(call_.rank(), filling(), call_.rank());
    }

    // First shot: a tile of every other rank's shard goes to that rank's scratch.
    __device__ __forceinline__ void send_tiles(uint32_t step) const {
        copy_to_slots([&](int owner) {
            const shard part = call_.shard_of(owner);
            return transfer{slot(owner, filling(), call_.rank()), part.in + first(step) * IN_SIZE,
                            tile_count(part, step) * IN_SIZE, goes_on(part, step)};
        });
    }

    // Second shot. Results are pulled, so each is stored once and the scratch stays small.
    __device__ __forceinline__ void fetch_results(uint32_t step) const {
        copy<reuse::normal, reuse::streaming>([&](int owner) {
            const shard part = call_.shard_of(owner);
            return transfer{part.out + first(step) * OUT_SIZE, slot(owner, filled(), owner),
                            part.out ? tile_count(part, step) * OUT_SIZE : 0};
        });
    }

    // Where rank r's part of this rank's tile is, once it has arrived.
    __device__ __forceinline__ const char *source(int r, uint32_t step) const {
        return r == call_.rank() ? call_.shard_of(r).in + first(step) * IN_SIZE
                                 : slot(call_.rank(), filled(), r);
    }

    __device__ __forceinline__ bool goes_on(const shard &part, uint32_t step) const {
        return first(step) + call_.shape().tile + MAX_LANES <= part.count;
    }

    // One transfer with each other rank. The loads of a batch of them are in flight together.
    template <reuse Reads, reuse Writes, class Describe>
    __device__ __forceinline__ void copy(const Describe &describe) const {
        if constexpr (HAS_FEW_RANKS) {
            copy_with<Reads, Writes, RANKS - 1>(
                [&](int k) { return describe(call_.neighbour(k + 1)); });
        } else {
            constexpr int batch = RANKS ? 4 : 2;
#pragma unroll 1
            for (int first = 1; first < call_.ranks(); first += batch)
                copy_with<Reads, Writes, batch>([&](int k) {
                    return first + k < call_.ranks() ? describe(call_.neighbour(first + k))
                                                     : transfer{};
                });
        }
    }

    // The same into slots, which are aligned and padded, from a buffer that may be neither.
    template <class Describe>
    __device__ __forceinline__ void copy_to_slots(const Describe &describe) const {
        if constexpr (HAS_FEW_RANKS && !IS_GENERAL) {
            auto nth = [&](int k) { return describe(call_.neighbour(k + 1)); };
            bool aligned = true;
#pragma unroll
            for (int k = 0; k < RANKS - 1; k++)
                aligned &= is_aligned_for<ptx::vector>(nth(k).from);
            if (!aligned)
                return copy_skewed<RANKS - 1>(nth);
        }
        copy<reuse::streaming, reuse::normal>(describe);
    }

    template <int others, class Describe>
    __device__ __forceinline__ void copy_skewed(const Describe &describe) const {
        constexpr int unroll = others > 3 ? 1 : 6 / others;
        auto whole_vectors = [](const transfer &t) {
            return t.goes_on ? t.bytes / 16 : skewed_source(t.from).vectors_in(t.bytes);
        };
        transfer t[others];
        uint32_t longest = 0;
        bool ragged = false;
#pragma unroll
        for (int k = 0; k < others; k++) {
            t[k] = describe(k);
            ragged |= 16 * whole_vectors(t[k]) != t[k].bytes;
            t[k].bytes = 16 * whole_vectors(t[k]);
            longest = max(longest, t[k].bytes);
        }
#pragma unroll 1
        for (uint32_t start = thread(); 16 * start < longest;
             start += unroll * WARP_GROUP_THREADS) {
            skewed_source::cover c[others * unroll] = {};
#pragma unroll
            for (int i = 0; i < others * unroll; i++)
                if (uint32_t at = start + i / others * WARP_GROUP_THREADS;
                    16 * at < t[i % others].bytes)
                    c[i] = skewed_source(t[i % others].from).template load<reuse::streaming>(at);
#pragma unroll
            for (int i = 0; i < others * unroll; i++)
                if (uint32_t at = start + i / others * WARP_GROUP_THREADS;
                    16 * at < t[i % others].bytes)
                    ptx::store<reuse::normal>(t[i % others].to + 16 * at,
                                              skewed_source(t[i % others].from).shifted(c[i]));
        }
#pragma unroll 1
        for (int k = 0; ragged && k < others; k++)
            copy_rest(describe(k), 16 * whole_vectors(describe(k)));
    }

    static __device__ __forceinline__ void copy_rest(const transfer &t, uint32_t done) {
        if (done < t.bytes)
            copy_loose(t.to + done, t.from + done, t.bytes - done, thread(), WARP_GROUP_THREADS);
    }

    template <reuse Reads, reuse Writes, int others, class Describe>
    __device__ __forceinline__ void copy_with(const Describe &describe) const {
        constexpr int unroll = others > 4 ? 1 : 8 / others;
        transfer t[others];
        uint32_t longest = 0;
        bool ragged = false;
#pragma unroll
        for (int k = 0; k < others; k++) {
            t[k] = describe(k);
            ragged |= vector_bytes(t[k]) != t[k].bytes;
            t[k].bytes = vector_bytes(t[k]);
            longest = max(longest, t[k].bytes);
        }
#pragma unroll 1
        for (uint32_t start = 16 * thread(); start < longest;
             start += 16 * unroll * WARP_GROUP_THREADS) {
            ptx::vector v[others * unroll] = {}; // fold_whole_packs says why.
#pragma unroll
            for (int i = 0; i < others * unroll; i++)
                if (uint32_t at = start + i / others * 16 * WARP_GROUP_THREADS;
                    at < t[i % others].bytes)
                    v[i] = ptx::load<Reads>(t[i % others].from + at);
#pragma unroll
            for (int i = 0; i < others * unroll; i++)
                if (uint32_t at = start + i / others * 16 * WARP_GROUP_THREADS;
                    at < t[i % others].bytes)
                    ptx::store<Writes>(t[i % others].to + at, v[i]);
        }
#pragma unroll 1
        for (int k = 0; ragged && k < others; k++)
            copy_rest(describe(k), vector_bytes(describe(k)));
    }

    static __device__ __forceinline__ uint32_t vector_bytes(const transfer &t) {
        bool aligned = is_aligned_for<ptx::vector>(t.to) && is_aligned_for<ptx::vector>(t.from);
        return aligned ? t.bytes / 16 * 16 : 0;
    }
};

// A three-stage pipeline with one barrier a step. The handshakes travel during the first stage.
// With `reads_first`, a later step sends its tiles last.
template <class WarpGroup>
__device__ __forceinline__ void run_pipeline(WarpGroup &group, peer_call &call,
                                             bool reads_first = false) {
    const uint32_t steps = call.shape().steps, last = steps + call.shares_results();
#pragma unroll 1
    for (uint32_t s = 0;; s++) {
        if (s < steps && !call.failed && (s == 0 || !reads_first))
            group.scatter(s);
        if (s == 0 && !call.is_registered())
            call.await_handshakes();
        if (s >= 1 && s <= steps)
            group.fold_staged(s - 1);
        if (s >= 2 && call.shares_results())
            group.gather(s - 2);
        if (s < steps && !call.failed && s > 0 && reads_first)
            group.scatter(s);
        if (s == last)
            break;
        if (s + 1 == last)
            call.let_next_start();
        group.prefetch(s + 1);
        group.barrier();
        if (call.failed)
            break;
    }
}

} // namespace redop
