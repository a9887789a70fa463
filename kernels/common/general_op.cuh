// Every built-in op as one, chosen at run time, with the names of one_op.cuh. Each op's pack is 16
// bytes, so to the rest of a kernel the elements are bytes. The text before this header defines
// REDOP_EACH_GENERAL_OP, and for each of its indices the op's source in a namespace.
#pragma once

#include "kernels/abi.h"
#include "kernels/common/access.cuh"
#include "kernels/common/subtree.cuh"

namespace redop {

struct op_parts {
    static constexpr bool has_args = true, prepare_takes_args = true;
};
using op_args = uint64_t; // the widest scalar

constexpr bool IS_GENERAL = true;
constexpr int RANKS = 0, BATCH = 4;
constexpr uint32_t IN_SIZE = 1, OUT_SIZE = 1, LANES = 16;

using in_pack = ptx::vector;
using in_words = in_pack;
using out_pack = ptx::vector;
// A pack's accumulators, from the start, as they travel between nodes.
using partial = pack<ptx::vector, 4>;

__device__ __forceinline__ partial load_start(const char *from, uint32_t bytes) {
    partial a = {};
#pragma unroll
    for (uint32_t i = 0; i < 4; i++)
        if (16 * i < bytes)
            a.lane[i] = load_any<ptx::vector>(from + 16 * i, bytes - 16 * i);
    return a;
}

__device__ __forceinline__ void store_start(char *to, const partial &a, uint32_t bytes) {
#pragma unroll
    for (uint32_t i = 0; i < 4; i++)
        if (16 * i < bytes)
            store_any(to + 16 * i, a.lane[i], bytes - 16 * i);
}

template <class Parts>
class general_steps {
    using op = subtree_op<detail::completed<Parts>, false, false>;
    using element = typename op::stored_in;
    using functor = detail::pack_functor<op, element, element>;
    using args = typename op::args;
    static constexpr int lanes = sizeof(in_pack) / sizeof(element);
    using accumulators = typename functor::template partial<lanes>;
    static_assert(lanes == pack_lanes(sizeof(element), sizeof(typename op::acc), sizeof(element)));

    template <class To, class From>
    static __device__ __forceinline__ To start_of(const From &from) {
        static_assert(sizeof(To) <= sizeof from);
        To to;
        memcpy(&to, &from, sizeof to);
        return to;
    }

    static __device__ __forceinline__ void put(partial &to, const accumulators &a) {
        static_assert(sizeof a <= sizeof to);
        memcpy(&to, &a, sizeof a);
    }

    static __device__ __forceinline__ functor make(int n, op_args bits, bool given) {
        const args own = start_of<args>(bits);
        return op::has_args && given ? functor(n, &own) : functor(n);
    }

public:
    static __device__ __forceinline__ void prepare(partial &a, const in_pack &x, int n, int rank,
                                                   op_args bits) {
        const args own = start_of<args>(bits);
        put(a, make(n, bits, true).prepare(detail::bit_cast<pack<element, lanes>>(x), rank, &own));
    }

    static __device__ __forceinline__ void combine(partial &a, const partial &b, int n,
                                                   op_args bits, bool given) {
        put(a, make(n, bits, given).combine(start_of<accumulators>(a), start_of<accumulators>(b)));
    }

    static __device__ __forceinline__ out_pack finish(const partial &a, int n, op_args bits,
                                                      bool given) {
        return detail::bit_cast<out_pack>(make(n, bits, given).finish(start_of<accumulators>(a)));
    }
};

#define REDOP_STEPS(i) general_steps<redop_op_##i::source::redop_parts>
#define REDOP_PREPARE(i)                                                                           \
    case i:                                                                                        \
        REDOP_STEPS(i)::prepare(a, x, n, rank, args);                                              \
        break;
#define REDOP_COMBINE(i)                                                                           \
    case i:                                                                                        \
        REDOP_STEPS(i)::combine(a, b, n, args, given);                                             \
        break;
#define REDOP_FINISH(i)                                                                            \
    case i:                                                                                        \
        return REDOP_STEPS(i)::finish(a, n, args, given);

// The three steps are not inlined, so that each op's code is compiled once.
static __device__ __noinline__ partial any_prepare(uint32_t op, in_pack x, int n, int rank,
                                                   op_args args) {
    partial a = {};
    switch (op) { REDOP_EACH_GENERAL_OP(REDOP_PREPARE) }
    return a;
}

static __device__ __noinline__ partial any_combine(uint32_t op, partial a, partial b, int n,
                                                   op_args args, bool given) {
    switch (op) { REDOP_EACH_GENERAL_OP(REDOP_COMBINE) }
    return a;
}

static __device__ __noinline__ out_pack any_finish(uint32_t op, partial a, int n, op_args args,
                                                   bool given) {
    switch (op) { REDOP_EACH_GENERAL_OP(REDOP_FINISH) }
    return {};
}

class op_functor {
public:
    __device__ __forceinline__ op_functor(uint32_t op, int n, const op_args *args)
        : op_(op), n_(n), args_(args ? *args : 0), given_(args != nullptr) {}

    __device__ __forceinline__ partial prepare(const in_pack &x, int rank,
                                               const op_args *args) const {
        return any_prepare(op_, x, n_, rank, *args);
    }
    __device__ __forceinline__ partial combine(const partial &a, const partial &b) const {
        return any_combine(op_, a, b, n_, args_, given_);
    }
    __device__ __forceinline__ out_pack finish(const partial &a) const {
        return any_finish(op_, a, n_, args_, given_);
    }

private:
    uint32_t op_;
    int n_;
    op_args args_;
    bool given_;
};

} // namespace redop
