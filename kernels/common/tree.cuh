// The contract's tree on the device. `op.combine` joins two subtrees, the lower ranks' first.
#pragma once

namespace redop {

constexpr int left_leaves(int count) { return count > 2 ? 2 * left_leaves((count + 1) / 2) : 1; }
constexpr int tree_depth(int count) { return count > 1 ? 1 + tree_depth(left_leaves(count)) : 0; }

// The tree over the first `count` of leaves [First, First + Most). No test encloses another, so a
// light op's steps are predicated, where nested ones would branch and split the warp. With
// `TakesSpares`, leaves past the end are made too, and ignored.
template <int First, int Most, bool TakesSpares = false, class Op, class Leaf>
__device__ __forceinline__ auto unrolled_tree(const Op &op, int count, const Leaf &leaf) {
    if constexpr (Most == 1) {
        return First == 0 || TakesSpares || First < count ? leaf(First) : decltype(leaf(0)){};
    } else {
        constexpr int left = left_leaves(Most);
        auto lower = unrolled_tree<First, left, TakesSpares>(op, count, leaf);
        auto upper = unrolled_tree<First + left, Most - left, TakesSpares>(op, count, leaf);
        return First + left < count ? op.combine(lower, upper) : lower;
    }
}

// The same tree as a binary counter of subtrees of one size: step s closes one for each trailing
// one in s. The last step closes them all, and returns their tree.
template <class Op, class Subtree>
__device__ __forceinline__ Subtree count_step(const Op &op, Subtree *open, int step, Subtree a,
                                              bool more) {
    int depth = __popc(step);
#pragma unroll 1
    for (int closes = more ? __ffs(~step) - 1 : depth; closes > 0; closes--)
        a = op.combine(open[--depth], a);
    if (more)
        open[depth] = a;
    return a;
}

// The tree over `count` sources, which are at most `Most` if that is not 0. An aligned batch, a
// power of two, keeps its reads in flight together. `leaf(x, r)` prepares what `read(r)` gave.
template <int Most, int Batch, class Op, class Read, class Leaf>
__device__ __forceinline__ auto batched_tree(const Op &op, int count, const Read &read,
                                             const Leaf &leaf) {
    constexpr int most_batches = (Most + Batch - 1) / Batch;
    decltype(leaf(read(0), 0)) open[!Most ? 31 : most_batches > 1 ? tree_depth(most_batches) : 1];
#pragma unroll 1
    for (int step = 0;; step++) {
        const int first = step * Batch, left = count - first;
        decltype(read(0)) x[Batch] = {};
#pragma unroll
        for (int i = 0; i < Batch; i++)
            if (i == 0 || i < left)
                x[i] = read(first + i);
        auto a = unrolled_tree<0, Batch>(op, left, [&](int i) { return leaf(x[i], first + i); });
        a = count_step(op, open, step, a, left > Batch);
        if (left <= Batch)
            return a;
    }
}

} // namespace redop
