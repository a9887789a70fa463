// The switch's load and store in software, over peer pointers, so that the multimem kernel can be
// tested where there is no switch. It rounds as the instructions do, and adds in rank order.
#pragma once

#include <redop/multimem.cuh>

#include "kernels/common/reduce.cuh"

namespace redop {

template <multimem::op Op, class T>
__device__ __forceinline__ T switch_combine(T a, T b) {
    if constexpr (Op == multimem::add && sizeof(in_element) == 1)
        return detail::widen(detail::narrow<redop_f16_t>(a + b));
    else if constexpr (Op == multimem::add)
        return redop_op::redop_add(a, b);
    else if constexpr (Op == multimem::min)
        return redop_min(a, b);
    else if constexpr (Op == multimem::max)
        return redop_max(a, b);
    else
        return Op == multimem::bit_and ? a & b : Op == multimem::bit_or ? a | b : a ^ b;
}

template <multimem::op Op>
__device__ __forceinline__ in_pack switch_load(const switch_window &via, size_t offset) {
    auto read = [&](int r) {
        return cast<op_parts::in>(load_aligned<in_pack, reuse::normal>(via.copies[r] + offset));
    };
    auto values = read(0);
#pragma unroll 1
    for (int r = 1; r < RANKS; r++) {
        auto next = read(r);
        for (int i = 0; i < LANES; i++)
            values.lane[i] = switch_combine<Op>(values.lane[i], next.lane[i]);
    }
    return cast<in_element>(values);
}

__device__ __forceinline__ void switch_store(const switch_window &via, size_t offset,
                                             const in_pack &x) {
    for (int r = 0; r < RANKS; r++)
        store_aligned<reuse::normal>(via.copies[r] + offset, x);
}

} // namespace redop
