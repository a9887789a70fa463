/* The type-generic steps that <redop/math.h> is made of, once for C and once for C++. Each widens
 * its arguments, calls the function that suits them, and rounds to the type of the first. Each
 * names an argument once, so that nested calls do not multiply the text. */
#ifndef REDOP_DETAIL_GENERIC_H
#define REDOP_DETAIL_GENERIC_H

#include <redop/detail/order.h>

#ifdef __cplusplus

#include <redop/detail/traits.h>

#define REDOP_VALUE(x) ::redop::detail::widen(x)
#define REDOP_UNARY(f32, f64, x)                                                                   \
    ::redop::detail::apply([](float a_) { return f32(a_); }, [](double a_) { return f64(a_); }, x)
#define REDOP_BINARY(f32, f64, x, y)                                                               \
    ::redop::detail::apply([](float a_, float b_) { return f32(a_, b_); },                         \
                           [](double a_, double b_) { return f64(a_, b_); }, x, y)
#define REDOP_MAGNITUDE(x) ::redop::detail::magnitude(x)
#define REDOP_ORDERED(f, x, y) ::redop::detail::ordered_##f(x, y)

namespace redop::detail {

template <class X>
inline constexpr bool is_real = is_narrow<X> || same<X, float> || same<X, double>;

template <class F32, class F64, class X, class... Rest>
REDOP_INLINE either<is_real<X>, X, double> apply(F32 f32, F64 f64, X x, Rest... rest) {
    if constexpr (same<X, double> || !is_real<X>)
        return f64(static_cast<double>(x), static_cast<double>(widen(rest))...);
    else
        return narrow<X>(f32(widen(x), static_cast<float>(widen(rest))...));
}

template <class X>
REDOP_INLINE X magnitude(X x) {
    if constexpr (is_real<X>)
        return REDOP_UNARY(fabsf, fabs, x);
    else
        return x > 0 ? x : static_cast<X>(0 - static_cast<uint64_t>(x));
}

template <class X, class Y>
REDOP_INLINE either<is_real<X> || !is_real<Y>, X, double> ordered_min(X x, Y y) {
    if constexpr (is_real<X> || is_real<Y>)
        return REDOP_BINARY(redop_min_f32, redop_min_f64, x, y);
    else
        return static_cast<X>(y) < x ? static_cast<X>(y) : x;
}

template <class X, class Y>
REDOP_INLINE either<is_real<X> || !is_real<Y>, X, double> ordered_max(X x, Y y) {
    if constexpr (is_real<X> || is_real<Y>)
        return REDOP_BINARY(redop_max_f32, redop_max_f64, x, y);
    else
        return static_cast<X>(y) > x ? static_cast<X>(y) : x;
}

} // namespace redop::detail

#else

/* Every branch of a _Generic must compile, so the branches that are not taken get a dummy. */
/* clang-format off */
#define REDOP_IF_TYPE(type, x) _Generic((x), type: (x), default: (type){0})
#define REDOP_VALUE(x) __extension__({                                                             \
    __auto_type redop_v_ = (x);                                                                    \
    _Generic(redop_v_, redop_f16_t: redop_widen_f16(REDOP_IF_TYPE(redop_f16_t, redop_v_)),         \
             redop_bf16_t: redop_widen_bf16(REDOP_IF_TYPE(redop_bf16_t, redop_v_)),                \
             default: redop_v_); })

#define REDOP_IS_REAL(x)                                                                           \
    _Generic((x), redop_f16_t: 1, redop_bf16_t: 1, float: 1, double: 1, default: 0)

/* `result` may use redop_w_, which is x widened. An integer x becomes a double unless it `stays`. */
#define REDOP_LIKE(x, stays, result) __extension__({                                               \
    __auto_type redop_x_ = (x);                                                                    \
    __auto_type redop_w_ = __builtin_choose_expr(REDOP_IS_REAL(redop_x_) || (stays),               \
                                                 REDOP_VALUE(redop_x_),                            \
                                                 (double)REDOP_VALUE(redop_x_));                   \
    redop_w_ = (__typeof__(redop_w_))(result);                                                     \
    _Generic(redop_x_, redop_f16_t: redop_narrow_f16((float)redop_w_),                             \
             redop_bf16_t: redop_narrow_bf16((float)redop_w_), default: redop_w_); })

#define REDOP_REAL(f32, f64) __builtin_choose_expr(sizeof redop_w_ == 8, f64, f32)
#define REDOP_UNARY(f32, f64, x) REDOP_LIKE(x, 0, REDOP_REAL(f32, f64)(redop_w_))
#define REDOP_BINARY(f32, f64, x, y)                                                               \
    REDOP_LIKE(x, 0, REDOP_REAL(f32, f64)(redop_w_, REDOP_VALUE(y)))
#define REDOP_MAGNITUDE(x) REDOP_LIKE(x, 1, _Generic(redop_w_,                                     \
    float: __builtin_fabsf((float)redop_w_), double: __builtin_fabs((double)redop_w_),             \
    default: redop_w_ > 0 ? (uint64_t)redop_w_ : 0 - (uint64_t)redop_w_))
#define REDOP_ORDERED(f, x, y) __extension__({                                                     \
    __auto_type redop_a_ = (x);                                                                    \
    __auto_type redop_b_ = REDOP_VALUE(y);                                                         \
    REDOP_LIKE(redop_a_, !REDOP_IS_REAL(redop_b_), _Generic(redop_w_,                              \
        float: redop_##f##_f32, double: redop_##f##_f64,                                           \
        unsigned long: redop_##f##_u64, unsigned long long: redop_##f##_u64,                       \
        default: redop_##f##_i64)(redop_w_, (__typeof__(redop_w_))redop_b_)); })
/* clang-format on */

#endif
#endif
