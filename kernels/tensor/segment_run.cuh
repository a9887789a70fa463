// How a thread reads and reduces its run of a segment, and how a lane group joins its runs. The
// host defines SEGMENT_READING, SEGMENT_RUN (a power of two), and SEGMENT_FLAT if there is only one
// outer and one reduced axis.
#pragma once

#include <redop/strides.cuh>

#include "kernels/common/reduce.cuh"
#include "kernels/tensor/indices.cuh"

namespace redop {

constexpr int RUN = SEGMENT_RUN;
constexpr int WIDTH = SEGMENT_READING == READ_ACROSS ? LANES : 1; // columns to a thread
using leaf = pack<in_element, WIDTH>;
using subtotal = op_functor::partial<WIDTH>;
static_assert(sizeof(subtotal) <= segment_partial_bytes(WIDTH, IN_SIZE, sizeof(op_parts::acc)));

// Adjacent leaves stay in their words until they are used; the compiler would give each a register.
constexpr int RUN_WORDS = (RUN * sizeof(leaf) + 15) / 16 * 4;
using run =
    detail::either<SEGMENT_READING == READ_ALONG, pack<uint32_t, RUN_WORDS>, pack<leaf, RUN>>;

__device__ __forceinline__ leaf leaf_of(const run &x, int i) {
    leaf one;
    if constexpr (SEGMENT_READING == READ_ALONG && sizeof(leaf) < 4) {
        uint32_t word;
        memcpy(&word, reinterpret_cast<const uint32_t *>(&x) + i * sizeof one / 4, 4);
        word >>= i * sizeof one % 4 * 8;
        memcpy(&one, &word, sizeof one);
    } else {
        memcpy(&one, reinterpret_cast<const char *>(&x) + i * sizeof one, sizeof one);
    }
    return one;
}

static __device__ __noinline__ int64_t offset_by_division(const axes_t &axes, int64_t index) {
    return strided_offset(index, axes.dims, axes.shape, axes.strides);
}

__device__ __forceinline__ int64_t offset_of(const axes_t &axes, int64_t index) {
    return SEGMENT_FLAT || axes.dims == 1 ? index * axes.strides[0]
                                          : offset_by_division(axes, index);
}

// For any strides and alignment.
static __device__ __noinline__ run read_slowly(const axes_t &reduced, const char *origin,
                                               uint32_t first, int count) {
    run x = {};
#pragma unroll 1
    for (int i = 0; i < min(count, RUN); i++) {
        leaf one = load_any<leaf>(origin + offset_of(reduced, first + i), sizeof one);
        memcpy(reinterpret_cast<char *>(&x) + i * sizeof one, &one, sizeof one);
    }
    return x;
}

// The aligned vectors that cover some adjacent bytes, which start `skew` bytes into the first.
struct cover {
    uint32_t words[RUN_WORDS + 4];
    uint32_t skew;
};

template <bool Aligned>
__device__ __forceinline__ cover read_cover(const char *from, int bytes) {
    cover c = {{}, Aligned ? 0 : static_cast<uint32_t>(reinterpret_cast<uintptr_t>(from) % 16)};
    auto *vectors = reinterpret_cast<const uint4 *>(from - c.skew);
    int end = bytes > 0 ? c.skew + bytes : 0;
    asm("" : "+l"(vectors), "+r"(end)); // or the compiler works both out afresh for each load
#pragma unroll
    for (int i = 0; i < RUN_WORDS / 4 + !Aligned; i++) {
        uint4 v = {};
        if (16 * i < end)
            v = __ldg(vectors + i);
        memcpy(&c.words[4 * i], &v, sizeof v);
    }
    return c;
}

__device__ __forceinline__ run shift_into_place(cover c) {
    if (c.skew != 0)
        drop_bytes(c.words, c.skew);
    run x;
    memcpy(&x, c.words, sizeof x);
    return x;
}

// Whether the vectors that cover these bytes lie within src.
__device__ __forceinline__ bool can_cover(const segment_params_t &p, const char *from,
                                          uint64_t bytes) {
    uint64_t at = reinterpret_cast<uintptr_t>(from);
    return at >= p.whole_begin && at + bytes <= p.whole_end;
}

// Positions first, first + 1, ... of the segment at `origin`, of which `count` or RUN exist.
__device__ __forceinline__ run read_run(const segment_params_t &p, const char *origin,
                                        uint32_t first, int count) {
    const axes_t &reduced = p.reduced;
    const int last = SEGMENT_FLAT ? 0 : reduced.dims - 1;
    const int64_t stride = SEGMENT_READING == READ_ALONG ? IN_SIZE : reduced.strides[last];
    const char *from = origin + (last == 0 ? first * stride : offset_by_division(reduced, first));
    const uint32_t inner = reduced.shape[last];
    count = min(count, RUN);
    bool evenly_spaced = last == 0 || first % inner + count <= inner;
    if constexpr (SEGMENT_READING == READ_ALONG) {
        if (evenly_spaced && can_cover(p, from, count * IN_SIZE))
            return shift_into_place(read_cover<false>(from, count * IN_SIZE));
    } else if (evenly_spaced && (SEGMENT_READING == READ_ACROSS || is_aligned_for<leaf>(from))) {
        pack<leaf, RUN> x;
#pragma unroll
        for (int i = 0; i < RUN; i++)
            if (i < count)
                x.lane[i] = load_aligned<leaf, reuse::normal>(from + i * stride);
        run same;
        memcpy(&same, &x, sizeof x);
        return same;
    }
    return read_slowly(reduced, origin, first, count);
}

// Whether leaves past the end may be prepared and ignored: they are in registers, and no code of
// the op's sees them.
constexpr bool SPARE_LEAVES_ARE_HARMLESS =
    SEGMENT_READING == READ_ALONG &&
    (!detail::given<op_parts::prepare_type> || detail::given<op_parts::shortcut>);

template <class Leaf>
__device__ __forceinline__ subtotal run_tree(const op_functor &op, int count, const Leaf &leaf) {
    return unrolled_tree<0, RUN, SPARE_LEAVES_ARE_HARMLESS>(op, count, leaf);
}

// `full` says that no lane of the warp has a short run, which spares a test for every leaf.
__device__ __forceinline__ subtotal reduce_run(const segment_params_t &p, const op_functor &op,
                                               const op_args &args, const run &x, uint32_t first,
                                               int count, bool full) {
    auto tree = [&](const op_functor &steps) {
        auto prepared = [&](int i) {
            if (SEGMENT_READING != READ_GATHER || !op_parts::prepare_takes_args || !p.args.stride)
                return steps.prepare(leaf_of(x, i), first + i, &args);
            auto own = load_any<pack<op_args, 1>>(p.args.device + uint64_t{first + i} * sizeof args,
                                                  sizeof args);
            return steps.prepare(leaf_of(x, i), first + i, own.lane);
        };
        return full ? run_tree(steps, RUN, prepared) : run_tree(steps, count, prepared);
    };
    if constexpr (op_functor::has_shortcut) {
        if (subtotal a = tree(op_functor::going(detail::way::shortcut, op)); op.shortcut_holds(a))
            return a;
    }
    return tree(op_functor::going(detail::way::in_full, op));
}

// No vote on a constant: CUDA 13.0's assembler repeats that where its result is used, which is in a
// divergent branch, and the warp then waits for ever.
__device__ __forceinline__ bool all_runs_are_full(int left) {
    return RUN == 1 || __all_sync(~0U, left >= RUN || left <= 0);
}

// The whole warp calls this, and member 0 of each lane group gets the tree over the lane group's
// runs. `left` is the leaves from this member's first to the end, and members are 2^log_apart lanes
// apart.
__device__ __forceinline__ subtotal join_lanes(const op_functor &op, subtotal a, int width,
                                               int member, int log_apart, int left) {
#pragma unroll
    for (int step = 1; step < WARP; step *= 2) {
        if (step >= width)
            break;
        uint32_t words[(sizeof a + 3) / 4] = {};
        memcpy(words, &a, sizeof a);
        for (uint32_t &word : words)
            word = __shfl_down_sync(~0U, word, step << log_apart);
        subtotal upper;
        memcpy(&upper, words, sizeof upper);
        if ((member & (2 * step - 1)) == 0 && step * RUN < left)
            a = op.combine(a, upper);
    }
    return a;
}

// Sets the arguments that all positions share. False if they rule the call out.
__device__ __forceinline__ bool fetch_args(const segment_params_t &p, op_args &args) {
    if (op_parts::has_args && p.args.device)
        args = load_any<pack<op_args, 1>>(p.args.device, sizeof args).lane[0];
    bool refused = is_zero_divisor(p.args, args);
    if (refused && blockIdx.x == 0)
        report(p.fault, FAULT_ZERO_DIVISOR, 0);
    return !refused;
}

__device__ __forceinline__ op_functor functor_for(const segment_params_t &p, const op_args &args,
                                                  uint32_t length) {
    return op_functor(length, op_parts::has_args && p.args.given ? &args : nullptr);
}

__device__ __forceinline__ void write_result(const segment_params_t &p, const op_functor &op,
                                             uint64_t at, const subtotal &total) {
    store_any(p.dst + at * (WIDTH * OUT_SIZE), op.finish(total), WIDTH * OUT_SIZE);
}

} // namespace redop
