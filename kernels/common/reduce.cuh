// Folding a pack from each source, and a range of packs: the core of every kernel.
#pragma once

#if REDOP_GENERAL
#include "kernels/common/general_op.cuh"
#else
#include "kernels/common/one_op.cuh"
#endif
#include "kernels/common/tree.cuh"

namespace redop {

#if REDOP_GENERAL

template <bool Unrolled, class Read, class Args>
__device__ __forceinline__ out_pack fold_pack(const op_functor &op, int n, const Read &read,
                                              const Args &args) {
    return op.finish(batched_tree<MAX_PEERS, BATCH>(
        op, n, read, [&](const in_pack &x, int r) { return op.prepare(x, r, args(r)); }));
}

#else

// The tree over the packs that `read(r)` gives; `args(r)` points at source r's arguments.
template <bool Unrolled, int Batch = BATCH, class Read, class Args>
__device__ __forceinline__ partial tree_of(const op_functor &op, int n, const Read &read,
                                           const Args &args) {
    auto leaf = [&](const in_words &x, int r) {
        return op.prepare(detail::bit_cast<in_pack>(x), op.first_rank + r, args(r));
    };
    if constexpr (Unrolled)
        return unrolled_tree<0, RANKS>(op, RANKS, [&](int r) { return leaf(read(r), r); });
    else
        return batched_tree<RANKS, Batch>(op, n, read, leaf);
}

// Folds those packs into `y`. Fails only if the op has a shortcut, and it does not hold for them.
template <bool Unrolled, class Read, class Args>
__device__ __forceinline__ bool fold_quickly(out_pack &y, const op_functor &op, int n,
                                             const Read &read, const Args &args) {
    const op_functor quick = op_functor::going(detail::way::shortcut, op);
    const partial root = tree_of<Unrolled>(quick, n, read, args);
    y = quick.finish(root);
    return op_functor::shortcut_holds(root);
}

// This never fails. Its second try is a loop, which keeps the code short.
template <bool Unrolled, class Read, class Args>
__device__ __forceinline__ out_pack fold_pack(const op_functor &op, int n, const Read &read,
                                              const Args &args) {
    out_pack y;
    if (fold_quickly<Unrolled>(y, op, n, read, args))
        return y;
    if constexpr (op_functor::has_shortcut) {
        const op_functor full = op_functor::going(detail::way::in_full, op);
        in_words x[RANK_SLOTS]; // a loop cannot index the registers that an unrolled tree reads
#pragma unroll
        for (int r = 0; Unrolled && r < RANKS; r++)
            x[r] = read(r);
        y = full.finish(tree_of<false, 1>(
            full, n, [&](int r) { return Unrolled ? x[r] : read(r); }, args));
    }
    return y;
}

// The first `whole` packs of fold_range, with several from each source in flight. All buffers are
// aligned, unless `Skewed`: then source `own` and sink 0 need not be. Returns this thread's first
// pack that is still to do.
template <int Threads, int Sinks, reuse Reads, bool Skewed, class Sink, class Args>
__device__ __forceinline__ uint32_t fold_whole_packs(const op_functor &op, uint32_t whole,
                                                     uint32_t thread, const char *const *from,
                                                     int own, const skewed_source &skewed,
                                                     const Sink &sink, const Args &args) {
    constexpr int most = fold_unroll(RANKS, sizeof(in_pack));
    constexpr int unroll = Skewed && most > 2 ? 2 : most; // Covers take registers too.
    uint32_t rest =
        thread +
        (op_functor::has_shortcut ? (whole + Threads - 1 - thread) / Threads * Threads : whole);
#pragma unroll 1
    for (uint32_t first = thread; first < whole; first += unroll * Threads) {
        // A register that only a conditional load sets would count as in use throughout the kernel.
        in_words x[unroll][RANK_SLOTS] = {};
        [[maybe_unused]] skewed_source::cover covers[unroll] = {};
#pragma unroll
        for (int u = 0; u < unroll; u++) {
            uint32_t i = first + u * Threads;
#pragma unroll
            for (int r = 0; r < RANKS; r++)
                if (i < whole && !(Skewed && r == own))
                    x[u][r] = load_aligned<in_words, Reads>(from[r] + i * sizeof(in_pack));
            if (Skewed && i < whole)
                covers[u] = skewed.load<reuse::streaming>(i);
        }
#pragma unroll
        for (int u = 0; u < unroll; u++) {
            uint32_t i = first + u * Threads;
            if (i >= whole)
                break;
            if constexpr (Skewed) {
                const auto mine = detail::bit_cast<in_words>(skewed.shifted(covers[u]));
#pragma unroll
                for (int r = 0; r < RANKS; r++)
                    x[u][r] = r == own ? mine : x[u][r];
            }
            out_pack y;
            if (!fold_quickly<true>(
                    y, op, RANKS, [&](int r) { return x[u][r]; }, args)) {
                rest = i; // a second try here would cost this loop its registers
                whole = 0;
                break;
            }
            if (Skewed && sink(0))
                store_skewed<reuse::streaming>(sink(0) + i * sizeof y, y);
            else if (sink(0))
                store_aligned<reuse::streaming>(sink(0) + i * sizeof y, y);
#pragma unroll
            for (int k = 1; k < Sinks; k++)
                if (sink(k))
                    store_aligned<Reads>(sink(k) + i * sizeof y, y);
        }
    }
    return rest;
}

#endif

// The one source that is the caller's own buffer, where all the others are aligned slots.
struct own_source {
    int rank = -1;
    bool goes_on = false; // At least 16 more bytes follow the range.
};

// Threads [0, Threads) fold `count` elements from `source(r)` into each `sink(k)` that is not NULL.
// Sink 0 is the caller's own buffer; `Sinks` of 0 means n. A thread reads all of a pack before it
// writes, so a sink may be a source.
template <int Threads, int Sinks, reuse Reads, bool HasOwnSource = false, class Source, class Sink,
          class Args>
__device__ __forceinline__ void fold_range(const op_functor &op, int n, uint32_t count,
                                           uint32_t thread, const Source &source, const Sink &sink,
                                           const Args &args, [[maybe_unused]] own_source own = {}) {
    uint32_t rest = thread; // this thread's first pack for the last loop
#if !REDOP_GENERAL
    if constexpr (UNROLLS) {
        const char *from[RANK_SLOTS];
        bool aligned = true;
#pragma unroll
        for (int r = 0; r < RANKS; r++) {
            from[r] = source(r);
            aligned &= is_aligned_for<in_pack>(from[r]);
        }
#pragma unroll
        for (int k = 0; k < Sinks; k++)
            aligned &= is_aligned_for<out_pack>(sink(k));
        const skewed_source skewed(HasOwnSource ? source(own.rank) : nullptr);
        if (aligned) {
            rest = fold_whole_packs<Threads, Sinks, Reads, false>(op, count / LANES, thread, from,
                                                                  -1, skewed, sink, args);
        } else if constexpr (HasOwnSource && sizeof(in_pack) == 16) {
            const uint32_t whole = own.goes_on ? count / LANES : skewed.vectors_in(count * IN_SIZE);
            rest = fold_whole_packs<Threads, Sinks, Reads, true>(op, whole, thread, from, own.rank,
                                                                 skewed, sink, args);
        }
    }
#endif

    // What is left is the last pack, or everything if the loops above did not apply or a shortcut
    // failed.
#pragma unroll 1
    for (uint32_t at = rest * LANES; at < count; at += Threads * LANES) {
        uint32_t left = min(count - at, LANES);
        out_pack y = fold_pack<false>(
            op, n,
            [&](int r) { return load_any<in_words>(source(r) + at * IN_SIZE, left * IN_SIZE); },
            args);
#pragma unroll 1
        for (int k = 0; k < (Sinks ? Sinks : n); k++)
            if (sink(k))
                store_any(sink(k) + at * OUT_SIZE, y, left * OUT_SIZE);
    }
}

// Device arguments can be checked only now. The host refuses the same bits in its own.
__device__ __forceinline__ bool is_zero_divisor(const kernel_args_t &given, const op_args &args) {
    if constexpr (op_parts::has_args && sizeof args <= sizeof(uint64_t)) {
        uint64_t bits = 0;
        memcpy(&bits, &args, sizeof args);
        return given.required_bits && !(bits & given.required_bits);
    } else {
        return false;
    }
}

} // namespace redop
