// The int8 wire on the GPU. A thread takes a whole block, so it needs no word from another.
#pragma once

#include "kernels/common/reduce.cuh"
#include "kernels/wire/codec.h"

namespace redop::wire {

using values = pack<float, WIRE_BLOCK>;
using input = pack<in_element, WIRE_BLOCK>;
using functor = detail::pack_functor<op_parts, in_element, float>;
using subtotal = functor::partial<WIRE_BLOCK>;

// A block past `count` elements is filled up with zeros.
template <class T>
__device__ __forceinline__ pack<T, WIRE_BLOCK> load(const char *array, uint32_t block,
                                                    uint32_t count) {
    using words = pack<uint32_t, WIRE_BLOCK * sizeof(T) / 4>;
    return detail::bit_cast<pack<T, WIRE_BLOCK>>(
        load_any<words>(array + block * sizeof(words), (count - block * WIRE_BLOCK) * sizeof(T)));
}

template <class T>
__device__ __forceinline__ void store(char *array, uint32_t block, uint32_t count,
                                      const pack<T, WIRE_BLOCK> &x) {
    store_any(array + block * sizeof x, x, (count - block * WIRE_BLOCK) * sizeof(T));
}

// A chunk is eight and a half cache lines. In a staging slot every other one has its scales first,
// so that no access to levels straddles a line, which would cost a link one more packet.
enum class place { scratch, slot };

template <place Place>
__device__ __forceinline__ bool has_scales_first(uint32_t block) {
    return Place == place::slot && block / WIRE_CHUNK_BLOCKS % 2;
}

template <place Place>
__device__ __forceinline__ uint32_t levels_at(uint32_t block, uint32_t half) {
    return wire_levels_at(block, half) +
           (has_scales_first<Place>(block) ? WIRE_CHUNK_BYTES - WIRE_CHUNK : 0);
}

template <place Place>
__device__ __forceinline__ uint32_t scale_at(uint32_t block) {
    return wire_scale_at(block) - (has_scales_first<Place>(block) ? WIRE_CHUNK : 0);
}

template <place Place>
__device__ __forceinline__ wire_block_t load_coded(const char *coded, uint32_t block) {
    wire_block_t x;
#pragma unroll
    for (uint32_t half = 0; half < 2; half++) {
        const auto v = ptx::load<reuse::normal>(coded + levels_at<Place>(block, half));
        memcpy(&x.levels[4 * half], &v, sizeof v);
    }
    x.scale = ptx::load_short(coded + scale_at<Place>(block));
    return x;
}

template <place Place>
__device__ __forceinline__ void store_coded(char *coded, uint32_t block, const wire_block_t &x) {
#pragma unroll
    for (uint32_t half = 0; half < 2; half++) {
        ptx::vector v;
        memcpy(&v, &x.levels[4 * half], sizeof v);
        ptx::store<reuse::normal>(coded + levels_at<Place>(block, half), v);
    }
    ptx::store_short(coded + scale_at<Place>(block), x.scale);
}

__device__ __forceinline__ wire_block_t encode(const values &x, bool is_shrunk = false) {
    return wire_encode(x.lane, wire_largest_bits(x.lane), is_shrunk);
}

static __device__ __noinline__ values decode_shrunk(wire_block_t x, float cap) {
    values y;
    wire_decode_shrunk(y.lane, &x, cap);
    return y;
}

__device__ __forceinline__ pack<out_element, WIRE_BLOCK> decode_result(const wire_block_t &x,
                                                                       const wire_stage_t &stage) {
    const float cap = stage.largest * (1.0F / WIRE_SHRINK);
    values y;
    if (wire_is_plain(wire_step(&x), cap)) {
        wire_decode_plain(y.lane, &x);
    } else {
        y = decode_shrunk(x, cap);
#pragma unroll
        for (float &value : y.lane)
            value = redop_canonical_f32(value * WIRE_SHRINK);
    }
    return cast<out_element>(y);
}

// An op's steps on blocks, with the codec between them.
class folder {
public:
    __device__ __forceinline__ folder(const wire_stage_t &stage, int ranks, const op_args *args)
        : stage_(stage), op_(ranks, args), state_(op_parts::setup(ranks, args)) {}

    __device__ __forceinline__ subtotal prepare(const input &x, const op_args *args) const {
        return op_.prepare(x, 0, args);
    }

    // The mean of f32 carries a subtotal that is too large for one in a NaN.
    __device__ __forceinline__ wire_block_t encode_subtotal(const subtotal &a) const {
        const uint32_t largest = wire_largest_bits(a.of.lane);
        if (functor::has_shortcut && !wire_is_finite(largest))
            return encode_carried(a, state_);
        return wire_encode(a.of.lane, largest, false);
    }

    __device__ __forceinline__ subtotal decode_subtotal(const wire_block_t &x) const {
        subtotal a;
        if (!wire_is_plain(wire_step(&x), stage_.cap))
            return decode_large(x, stage_.cap, state_);
        wire_decode_plain(a.of.lane, &x);
        return a;
    }

    // The tree of `leaf(r)` for up to `Most` sources, with each group's subtotal quantised.
    template <int Most, class Leaf>
    __device__ __forceinline__ subtotal tree(int sources, int per_group, const Leaf &leaf) const {
        subtotal open[Most > 1 ? tree_depth(Most) : 1];
#pragma unroll 1
        for (int r = 0;; r++) {
            const wire_joins_t joins = wire_joins(r, sources, per_group);
            subtotal a = leaf(r);
#pragma unroll 1
            for (int k = 0;; k++) {
                if (k == joins.in_group)
                    a = decode_subtotal(encode_subtotal(a));
                if (k == joins.all)
                    break;
                a = op_.combine(open[joins.open - 1 - k], a);
            }
            if (r + 1 == sources)
                return a;
            open[joins.open - joins.all] = a;
        }
    }

    // The root of a tree goes where the stage says. `out` takes elements or accumulators, and
    // `coded` a block; either may be NULL. A coded subtotal always goes to the scratch.
    template <place Results>
    __device__ __forceinline__ void deliver(const subtotal &root, char *out, char *coded,
                                            uint32_t block, uint32_t count) const {
        if (stage_.writes_partials && stage_.writes_coded)
            store_coded<place::scratch>(coded, block, encode_subtotal(root));
        else if (stage_.writes_partials)
            store(out, block, count, root.of);
        else
            deliver_result<Results, true>(root, out, coded, block, count);
    }

    template <place Results, bool MayPassLargest>
    __device__ __forceinline__ void deliver_result(const subtotal &root, char *out, char *coded,
                                                   uint32_t block, uint32_t count) const {
        values exact = op_.finish(root);
        if (MayPassLargest && stage_.averages) {
#pragma unroll
            for (float &value : exact.lane)
                value = wire_clamp(value, stage_.largest);
        }
        auto y = cast<out_element>(exact);
        if (stage_.codes_result) {
            const wire_block_t x = encode(cast<float>(y));
            if (coded)
                store_coded<Results>(coded, block, x);
            y = decode_result(x, stage_);
        }
        if (out)
            store(out, block, count, y);
    }

private:
    const wire_stage_t &stage_;
    functor op_;
    op_parts::state state_;

    static __device__ __noinline__ wire_block_t encode_carried(subtotal a, op_parts::state state) {
#pragma unroll 1
        for (float &value : a.of.lane)
            value = op_parts::finish(value, WIRE_SHRINK, &state);
        return encode(a.of, true);
    }

    // The op's own addition doubles the values, since it knows what to do if they overflow.
    static __device__ __noinline__ subtotal decode_large(wire_block_t x, float cap,
                                                         op_parts::state state) {
        subtotal a = {decode_shrunk(x, cap)};
#pragma unroll 1
        for (int i = 0; i < WIRE_SHRINK_BITS * WIRE_BLOCK; i++) {
            float &value = a.of.lane[i % WIRE_BLOCK];
            value = op_parts::combine(value, value, &state);
        }
        return a;
    }
};

} // namespace redop::wire
