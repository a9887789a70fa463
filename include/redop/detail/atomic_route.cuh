/* Chooses the cheapest correct way to apply an op to a type. */
#ifndef REDOP_DETAIL_ATOMIC_ROUTE_CUH
#define REDOP_DETAIL_ATOMIC_ROUTE_CUH

#include <redop/detail/atomic_swap.cuh>

namespace redop::detail {

/* Floats with the sign clear are ordered as signed integers, and those with it set as unsigned ones
 * in reverse. That puts -0 below +0, and each NaN beyond the infinity of its sign. */
template <bool Greatest, scope Scope, class T>
REDOP_DEVICE T by_integer_order(T *address, T value) {
    constexpr atomic_op forward = Greatest ? atomic_op::max : atomic_op::min;
    constexpr atomic_op reverse = Greatest ? atomic_op::min : atomic_op::max;
    auto bits = bit_cast<signed_word_for<T>>(value);
    return bits >= 0 ? bit_cast<T>(native<forward, Scope>(address, bits))
                     : bit_cast<T>(native<reverse, Scope>(address, bit_cast<word_for<T>>(value)));
}

/* The NaN that by_integer_order never replaces. */
template <bool Greatest, class T>
REDOP_DEVICE T lasting_nan() {
    return bit_cast<T>(~word_for<T>{0} >> (Greatest ? 1 : 0));
}

template <atomic_op Op, scope Scope, bool Returns, class T>
REDOP_DEVICE T float_extreme(T *address, T value) {
    constexpr bool greatest = is_greatest<Op>;
    /* Looking first finds a NaN, and spares most updates of a busy slot the atomic altogether. */
    const field<T> place(address);
    const T seen = place.get(Returns ? place.load() : place.glance());
    if (bit_cast<word_for<T>>(combine<Op>(seen, value)) == bit_cast<word_for<T>>(seen))
        return seen;
    if constexpr (nan_wins<Op>) {
        if (seen != seen)
            return seen;
        const T nan = lasting_nan<greatest, T>();
        T old = by_integer_order<greatest, Scope>(address, value != value ? nan : value);
        if (old != old) /* another op may just have made a NaN of the sign that gets replaced */
            by_integer_order<greatest, Scope>(address, nan);
        return old;
    } else {
        if (value != value)
            return seen;
        if (seen == seen) {
            T old = by_integer_order<greatest, Scope>(address, value);
            bool negative = bit_cast<signed_word_for<T>>(old) < 0;
            if (!Returns || old == old || negative == greatest)
                return old;
        }
        return swap_loop<Scope>(address, [=](T x) { return combine<Op>(x, value); });
    }
}

/* The f32 add on global memory flushes subnormals. That cannot show if the value is at least
 * 2^-101: a subnormal is less than half of its last place, and whatever nearly cancels it is, like
 * it, a multiple of 2^-125. Adding zero does show it, by flushing the old value. */
template <atomic_op Op, class Lane, int N>
REDOP_DEVICE bool may_flush(const pack<Lane, N> &value) {
    bool any = false;
    if constexpr (Op == atomic_op::add && same<Lane, float>)
        for (float x : value.lane)
            any |= fabsf(x) < 0x1p-101F;
    return any;
}

/* With `Flushes`, an f32 add is the bare instruction. */
template <atomic_op Op, scope Scope, bool Returns, bool Flushes, class T>
REDOP_DEVICE T apply_to_scalar(T *address, T value) {
    if constexpr (is_bitwise<Op>) {
        const field<T> place(address);
        word_for<T> neutral = Op == atomic_op::bit_and ? ~word_for<T>{0} : 0;
        return place.get(native<Op, Scope>(place.address, place.set(neutral, value)));
    } else if constexpr (sizeof(T) < 4 || Op == atomic_op::mul) {
        return swap_loop < Scope,
               is_extreme<Op> && !Returns > (address, [=](T x) { return combine<Op>(x, value); });
    } else if constexpr (is_float<T> && is_extreme<Op>) {
        return float_extreme<Op, Scope, Returns>(address, value);
    } else if constexpr (is_float<T>) {
        if (!Flushes && may_flush<Op>(pack<T, 1>{{value}}) && __isGlobal(address))
            return swap_loop<Scope>(address, [=](T x) { return x + value; });
        return native<Op, Scope>(address, value);
    } else {
        using word =
            either<is_extreme<Op> && among<T, int32_t, int64_t>, signed_word_for<T>, word_for<T>>;
        return static_cast<T>(native<Op, Scope>(address, static_cast<word>(value)));
    }
}

/* N lanes at an address that is a multiple of Alignment: whole if there is a way, else by halves.
 */
template <atomic_op Op, scope Scope, bool Returns, bool Flushes, size_t Alignment, class Lane,
          int N>
REDOP_DEVICE pack<Lane, N> apply_to_lanes(Lane *address, pack<Lane, N> value) {
    using lanes = pack<Lane, N>;
    constexpr bool aligned = Alignment >= sizeof(lanes);
    constexpr bool one_word = aligned && sizeof(lanes) == 4;
    if constexpr (aligned && has_vector<Op, Lane, sizeof(lanes)>) {
        if (__isGlobal(address) && (Flushes || !may_flush<Op>(value)))
            return native_vector<Op, Scope>(address, value);
    }
    if constexpr (N == 1) {
        return {{apply_to_scalar<Op, Scope, Returns, Flushes>(address, value.lane[0])}};
    } else if constexpr (one_word && has_pair_add<Op, Lane>) {
        return bit_cast<lanes>(native_pair_add<Lane, Scope>(address, bit_cast<uint32_t>(value)));
    } else if constexpr (one_word && is_bitwise<Op>) {
        return bit_cast<lanes>(native<Op, Scope>(address, bit_cast<unsigned>(value)));
    } else if constexpr (one_word) {
        return swap_loop < Scope,
               is_extreme<Op> && !Returns > (reinterpret_cast<lanes *>(address), [=](lanes x) {
                   for (int i = 0; i < N; i++)
                       x.lane[i] = combine<Op>(x.lane[i], value.lane[i]);
                   return x;
               });
    } else {
        static_assert(N % 2 == 0, "redop: an atomic takes a pack of 1, 2, 4, 8, ... lanes");
        auto halves = bit_cast<pack<pack<Lane, N / 2>, 2>>(value);
#pragma unroll
        for (int i = 0; i < 2; i++)
            halves.lane[i] = apply_to_lanes<Op, Scope, Returns, Flushes, Alignment>(
                address + i * N / 2, halves.lane[i]);
        return bit_cast<lanes>(halves);
    }
}

template <atomic_op Op, scope Scope, bool Returns, bool Flushes = false, class T>
REDOP_DEVICE T route(T *address, const T &value) {
    constexpr bool logical = same<typename lanes_of<T>::lane, bool>;
    using lane = either<logical, uint8_t, typename lanes_of<T>::lane>;
    static_assert(is_integer<lane> || is_float<lane>,
                  "redop: no such atomic for this type; atomic_update takes any");
    static_assert(is_integer<lane> || !is_bitwise<Op>, "redop: and, or and xor take integers");
    static_assert(Op == atomic_op::add || !lanes_of<T>::only_adds,
                  "redop: complex numbers, float2 and double2 take only add");
    using lanes = pack<lane, sizeof(T) / sizeof(lane)>;
    return bit_cast<T>(apply_to_lanes < logical ? as_logical(Op) : Op, Scope, Returns, Flushes,
                       alignof(T) > (reinterpret_cast<lane *>(address), bit_cast<lanes>(value)));
}

/* Adds to a 16-bit float through the instruction for the pair that holds it. The other half gets
 * -0, which changes no number. */
template <scope Scope, class T>
REDOP_DEVICE T add_through_pair(T *address, T value) {
    using pair = pack<format<T>, 2>;
    const field<T> place(address);
    auto operand = bit_cast<pair>(place.set(0x80008000U, value));
    pair old = route<atomic_op::add, Scope, true>(reinterpret_cast<pair *>(place.address), operand);
    return place.get(bit_cast<unsigned>(old));
}

} // namespace redop::detail

#endif
