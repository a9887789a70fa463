// The contract's tree, and the loop that applies it to a range: the core of every kernel.
#pragma once

#if REDOP_GENERAL
#include "kernels/common/general_op.cuh"
#else
#include "kernels/common/one_op.cuh"
#endif

namespace redop {

template <int First, int Count, class Leaf>
__device__ __forceinline__ partial unrolled_tree(const op_functor &op, const Leaf &leaf) {
    if constexpr (Count == 1) {
        return leaf(First);
    } else {
        constexpr int left = Count > 8 ? 8 : Count > 4 ? 4 : Count > 2 ? 2 : 1;
        static_assert(Count <= 2 * left);
        partial lower = unrolled_tree<First, left>(op, leaf);
        return op.combine(lower, unrolled_tree<First + left, Count - left>(op, leaf));
    }
}

// The same tree as a binary counter: source r closes one subtree for each trailing one in r, and
// the last source closes them all.
template <class Leaf>
__device__ __forceinline__ partial looped_tree(const op_functor &op, int n, const Leaf &leaf) {
    partial open[IS_GENERAL ? 2 : RANKS ? 4 : 31];
    int depth = 0;
#pragma unroll 1
    for (int r = 0;; r++) {
        partial a = leaf(r);
#pragma unroll 1
        for (int closes = r == n - 1 ? depth : __ffs(~r) - 1; closes > 0; closes--)
            a = op.combine(open[--depth], a);
        if (r == n - 1)
            return a;
        open[depth++] = a;
    }
}

#if REDOP_GENERAL

// The same tree again, for up to MAX_PEERS sources. Aligned groups of four keep their loads in
// flight together. `leaf(x, r)` makes an accumulator of what `read(r)` gave.
template <class Read, class Leaf>
__device__ __forceinline__ partial tree_of_fours(const op_functor &op, int n, const Read &read,
                                                 const Leaf &leaf) {
    return looped_tree(op, (n + 3) / 4, [&](int group) {
        const int first = 4 * group, count = n - first;
        decltype(read(0)) x[4];
#pragma unroll
        for (int i = 0; i < 4; i++)
            if (i < count)
                x[i] = read(first + i);
        auto pair = [&](int i) {
            partial a = leaf(x[i], first + i);
            return i + 1 < count ? op.combine(a, leaf(x[i + 1], first + i + 1)) : a;
        };
        partial a = pair(0);
        return count > 2 ? op.combine(a, pair(2)) : a;
    });
}

template <bool Unrolled, class Read, class Args>
__device__ __forceinline__ out_pack fold_pack(const op_functor &op, int n, const Read &read,
                                              const Args &args) {
    return op.finish(tree_of_fours(
        op, n, read, [&](const in_pack &x, int r) { return op.prepare(x, r, args(r)); }));
}

#else

// The tree over the packs that `read(r)` gives; `args(r)` points at source r's arguments.
template <bool Unrolled, class Read, class Args>
__device__ __forceinline__ partial tree_of(const op_functor &op, int n, const Read &read,
                                           const Args &args) {
    auto leaf = [&](int r) { return op.prepare(read(r), op.first_rank + r, args(r)); };
    if constexpr (Unrolled)
        return unrolled_tree<0, RANKS>(op, leaf);
    else
        return looped_tree(op, n, leaf);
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
        in_pack x[RANK_SLOTS]; // a loop cannot index the registers that an unrolled tree reads
#pragma unroll
        for (int r = 0; Unrolled && r < RANKS; r++)
            x[r] = read(r);
        y = full.finish(tree_of<false>(
            full, n, [&](int r) { return Unrolled ? x[r] : read(r); }, args));
    }
    return y;
}

#endif

// Threads [0, Threads) fold `count` elements from `source(r)` into each `sink(k)` that is not NULL.
// Sink 0 is the caller's own buffer; `Sinks` of 0 means n. A thread reads all of a pack before it
// writes, so a sink may be a source.
template <int Threads, int Sinks, reuse Reads, class Source, class Sink, class Args>
__device__ __forceinline__ void fold_range(const op_functor &op, int n, uint32_t count,
                                           uint32_t thread, const Source &source, const Sink &sink,
                                           const Args &args) {
    uint32_t rest = thread; // this thread's first pack for the last loop
#if !REDOP_GENERAL
    if constexpr (UNROLLS) {
        constexpr int unroll = fold_unroll(RANKS, sizeof(in_pack));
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
        uint32_t whole = aligned ? count / LANES : 0;
        rest +=
            op_functor::has_shortcut ? (whole + Threads - 1 - thread) / Threads * Threads : whole;

#pragma unroll 1
        for (uint32_t first = thread; first < whole; first += unroll * Threads) {
            in_pack x[unroll][RANK_SLOTS];
#pragma unroll
            for (int u = 0; u < unroll; u++) {
                uint32_t i = first + u * Threads;
#pragma unroll
                for (int r = 0; r < RANKS; r++)
                    if (i < whole)
                        x[u][r] = load_aligned<in_pack, Reads>(from[r] + i * sizeof(in_pack));
            }
#pragma unroll
            for (int u = 0; u < unroll; u++) {
                uint32_t i = first + u * Threads;
                if (i >= whole)
                    break;
                out_pack y;
                if (!fold_quickly<true>(
                        y, op, n, [&](int r) { return x[u][r]; }, args)) {
                    rest = i; // a second try here would cost this loop its registers
                    whole = 0;
                    break;
                }
                if (sink(0))
                    store_aligned<reuse::streaming>(sink(0) + i * sizeof y, y);
#pragma unroll
                for (int k = 1; k < Sinks; k++)
                    if (sink(k))
                        store_aligned<Reads>(sink(k) + i * sizeof y, y);
            }
        }
    }
#endif

    // What is left: a last partial pack, or everything after a misaligned buffer or a failed
    // shortcut.
#pragma unroll 1
    for (uint32_t at = rest * LANES; at < count; at += Threads * LANES) {
        uint32_t left = min(count - at, LANES);
        out_pack y = fold_pack<false>(
            op, n,
            [&](int r) { return load_any<in_pack>(source(r) + at * IN_SIZE, left * IN_SIZE); },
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
