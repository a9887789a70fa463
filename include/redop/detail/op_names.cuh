/* Gives the library its standard names in C++. In the namespace round the op they hide CUDA's
 * overloads, and an op's own definitions hide them in turn. op_names.h is the C counterpart. */
#ifndef REDOP_DETAIL_OP_NAMES_CUH
#define REDOP_DETAIL_OP_NAMES_CUH

#define restrict __restrict__
#define register
#define _Bool bool
#define _Static_assert static_assert
#define _Alignas alignas
#define _Alignof alignof
#define offsetof(type, member) ((size_t) & ((type *)0)->member)

namespace redop::detail {

template <class... A>
inline constexpr bool all_f32 = (same<A, float> && ...);

/* Whether a call with these arguments takes the float form. */
/* clang-format off */
template <class X, class...> struct by_ONE { static constexpr bool f32 = all_f32<X>; };
template <class X, class Y, class...> struct by_TWO { static constexpr bool f32 = all_f32<X, Y>; };
template <class... A> struct by_THREE { static constexpr bool f32 = all_f32<A...>; };
template <class, class X> struct by_SECOND { static constexpr bool f32 = all_f32<X>; };
template <class, class P> struct by_POINTED_AT { static constexpr bool f32 = same<P, float *>; };
/* clang-format on */

} // namespace redop::detail

namespace redop_op {

#define REDOP_NAME(name, choosers)                                                                 \
    template <class... A>                                                                          \
    REDOP_FN auto name##f(A... a) {                                                                \
        return redop_c_##name##f(a...);                                                            \
    }                                                                                              \
    template <class... A>                                                                          \
    REDOP_FN auto name(A... a) {                                                                   \
        if constexpr (redop::detail::by_##choosers<A...>::f32)                                     \
            return redop_c_##name##f(a...);                                                        \
        else                                                                                       \
            return redop_c_##name(a...);                                                           \
    }
REDOP_EACH_FUNCTION(REDOP_NAME)
#undef REDOP_NAME

#define REDOP_HIDE(name)                                                                           \
    void name(...) = delete;                                                                       \
    void name##f(...) = delete;
REDOP_EACH_CUDA_ONLY(REDOP_HIDE)
#undef REDOP_HIDE

template <class X, class Y>
REDOP_FN auto min(X x, Y y) {
    if constexpr (redop::detail::is_real<decltype(x + y)>)
        return fmin(x, y);
    else
        return y < x ? +y : +x;
}

template <class X, class Y>
REDOP_FN auto max(X x, Y y) {
    if constexpr (redop::detail::is_real<decltype(x + y)>)
        return fmax(x, y);
    else
        return y > x ? +y : +x;
}

template <class X>
REDOP_FN auto abs(X x) {
    if constexpr (redop::detail::is_real<X>)
        return fabs(x);
    else
        return redop_abs(+x);
}

REDOP_FN long labs(long x) { return redop_abs(x); }
REDOP_FN long long llabs(long long x) { return redop_abs(x); }
REDOP_FN float nanf(const char *) { return NAN; }
REDOP_FN double nan(const char *) { return redop_canonical_f64(NAN); }

REDOP_FN int memcmp(const void *a, const void *b, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (int order = static_cast<const uint8_t *>(a)[i] - static_cast<const uint8_t *>(b)[i])
            return order < 0 ? -1 : 1;
    return 0;
}

} // namespace redop_op

#endif
