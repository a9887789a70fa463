/* Atomics for every type, for nvcc and NVRTC: C++17, sm_75 and later, nothing to link.
 * docs/atomics.md says which instruction each becomes, and how fast it is.
 *
 *     __half old = redop::atomic_max(&peak[i], x);                // returns the old value
 *     redop::red_add<redop::scope::block>(&counts[i], 1);         // does not, and is faster
 *
 * T is an integer of 8 to 64 bits, bool, __half, __nv_bfloat16, float, double, __nv_fp8_e4m3 or
 * __nv_fp8_e5m2; or, lane by lane, __half2, __nv_bfloat162, float4 or a redop::pack; or, for add
 * only, a complex type, float2 or double2. It lies in global or shared memory, aligned as its type
 * requires. Ordering is relaxed, as in CUDA's atomicAdd. Any subset of a warp may call.
 *
 * An object of 1 or 2 bytes is updated through the aligned 4-byte word around it. The other bytes
 * of that word never change, but they must be addressable. */
#ifndef REDOP_ATOMIC_CUH
#define REDOP_ATOMIC_CUH

#include <redop/detail/atomic_route.cuh>

namespace redop {

/* The address alone decides T, and the value converts to it. */
template <class T>
using operand = typename detail::is<T>::type;

/* *address = Op(*address, value). Returns the old value. */
template <atomic_op Op, scope Scope = scope::device, class T>
REDOP_DEVICE T atomic(T *address, operand<T> value) {
    return detail::route<Op, Scope, true>(address, value);
}

/* The same with no result, so that the thread need not wait for one. */
template <atomic_op Op, scope Scope = scope::device, class T>
REDOP_DEVICE void red(T *address, operand<T> value) {
    detail::route<Op, Scope, false>(address, value);
}

/* Integers wrap, and fp8 saturates. On bool, add and max are `or`; mul and min are `and`. min and
 * max skip NaN unless both are NaN, min_nan and max_nan let it win, and all four put -0 below +0.
 */
/* clang-format off */
template <scope S = scope::device, class T> REDOP_DEVICE T atomic_add(T *p, operand<T> x) { return atomic<atomic_op::add, S>(p, x); }
template <scope S = scope::device, class T> REDOP_DEVICE T atomic_mul(T *p, operand<T> x) { return atomic<atomic_op::mul, S>(p, x); }
template <scope S = scope::device, class T> REDOP_DEVICE T atomic_min(T *p, operand<T> x) { return atomic<atomic_op::min, S>(p, x); }
template <scope S = scope::device, class T> REDOP_DEVICE T atomic_max(T *p, operand<T> x) { return atomic<atomic_op::max, S>(p, x); }
template <scope S = scope::device, class T> REDOP_DEVICE T atomic_min_nan(T *p, operand<T> x) { return atomic<atomic_op::min_nan, S>(p, x); }
template <scope S = scope::device, class T> REDOP_DEVICE T atomic_max_nan(T *p, operand<T> x) { return atomic<atomic_op::max_nan, S>(p, x); }
template <scope S = scope::device, class T> REDOP_DEVICE T atomic_and(T *p, operand<T> x) { return atomic<atomic_op::bit_and, S>(p, x); }
template <scope S = scope::device, class T> REDOP_DEVICE T atomic_or(T *p, operand<T> x) { return atomic<atomic_op::bit_or, S>(p, x); }
template <scope S = scope::device, class T> REDOP_DEVICE T atomic_xor(T *p, operand<T> x) { return atomic<atomic_op::bit_xor, S>(p, x); }

template <scope S = scope::device, class T> REDOP_DEVICE void red_add(T *p, operand<T> x) { red<atomic_op::add, S>(p, x); }
template <scope S = scope::device, class T> REDOP_DEVICE void red_mul(T *p, operand<T> x) { red<atomic_op::mul, S>(p, x); }
template <scope S = scope::device, class T> REDOP_DEVICE void red_min(T *p, operand<T> x) { red<atomic_op::min, S>(p, x); }
template <scope S = scope::device, class T> REDOP_DEVICE void red_max(T *p, operand<T> x) { red<atomic_op::max, S>(p, x); }
template <scope S = scope::device, class T> REDOP_DEVICE void red_min_nan(T *p, operand<T> x) { red<atomic_op::min_nan, S>(p, x); }
template <scope S = scope::device, class T> REDOP_DEVICE void red_max_nan(T *p, operand<T> x) { red<atomic_op::max_nan, S>(p, x); }
template <scope S = scope::device, class T> REDOP_DEVICE void red_and(T *p, operand<T> x) { red<atomic_op::bit_and, S>(p, x); }
template <scope S = scope::device, class T> REDOP_DEVICE void red_or(T *p, operand<T> x) { red<atomic_op::bit_or, S>(p, x); }
template <scope S = scope::device, class T> REDOP_DEVICE void red_xor(T *p, operand<T> x) { red<atomic_op::bit_xor, S>(p, x); }
/* clang-format on */

/* *address = update(*address), for any trivially copyable T of 1, 2, 4 or 8 bytes whose address is
 * a multiple of its size. Returns the old value. `update` may run many times, so it should have no
 * side effects, and it may not synchronise with other threads. */
template <scope Scope = scope::device, class T, class Update>
REDOP_DEVICE T atomic_update(T *address, const Update &update) {
    return detail::swap_loop<Scope>(address, update);
}

/* array[index] += value for f16 and bf16, through the instruction for a pair, which does not slow
 * down under contention as a loop does. It adds -0 to the other element of the word. That changes
 * no number, but IT CAN REWRITE THE SIGN AND PAYLOAD OF A NaN there. Bytes outside the array's
 * `count` elements never change. For bf16 before sm_90 this is atomic_add. */
template <scope Scope = scope::device, class T>
REDOP_DEVICE T atomic_add_fast(T *array, size_t count, size_t index, operand<T> value) {
    static_assert(detail::is_half<T>, "redop: the fast add takes f16 and bf16");
    T *address = array + index;
    if constexpr (detail::has_pair_add<atomic_op::add, detail::format<T>>) {
        bool upper = reinterpret_cast<uintptr_t>(address) % 4 != 0;
        if (upper ? index > 0 : index + 1 < count)
            return detail::add_through_pair<Scope>(address, value);
    }
    return atomic_add<Scope>(address, value);
}

template <scope Scope = scope::device, class T>
REDOP_DEVICE void red_add_fast(T *array, size_t count, size_t index, operand<T> value) {
    atomic_add_fast<Scope>(array, count, index, value);
}

/* *address += value for f32 and vectors of it, as the bare instruction. In global memory IT FLUSHES
 * SUBNORMAL INPUTS AND RESULTS TO ZERO, like CUDA's atomicAdd; atomic_add keeps them. */
template <scope Scope = scope::device, class T>
REDOP_DEVICE T atomic_add_fast(T *address, operand<T> value) {
    static_assert(
        detail::same<typename detail::lanes_of<T>::lane, float>,
        "redop: this fast add takes f32; for f16 and bf16, give the array and its length");
    return detail::route<atomic_op::add, Scope, true, true>(address, value);
}

template <scope Scope = scope::device, class T>
REDOP_DEVICE void red_add_fast(T *address, operand<T> value) {
    atomic_add_fast<Scope>(address, value);
}

} // namespace redop

#endif
