/* Precedes an op's source, with REDOP_OP_ROW set to a row of types.h. No include guard: C++ takes
 * it once per op and type, each time inside a namespace of its own. */

/* The type that an op computes in, and the same value as it lies in memory. */
typedef REDOP_COLUMN(REDOP_COLUMN_VALUE, REDOP_OP_ROW) T;
typedef REDOP_COLUMN(REDOP_COLUMN_STORED, REDOP_OP_ROW) stored_t;

#if REDOP_IS_INTEGER
typedef REDOP_PASTE(REDOP_PASTE(uint, REDOP_BITS), _t) unsigned_t;
#endif

/* For stored_t fields of a struct element. */
REDOP_FN T redop_widen(stored_t x) {
#if REDOP_IS_NARROW
    return REDOP_PASTE(redop_widen_, REDOP_COLUMN(REDOP_COLUMN_NAME, REDOP_OP_ROW))(x);
#else
    return x;
#endif
}

REDOP_FN stored_t redop_narrow(T x) {
#if REDOP_IS_NARROW
    return REDOP_PASTE(redop_narrow_, REDOP_COLUMN(REDOP_COLUMN_NAME, REDOP_OP_ROW))(x);
#elif REDOP_IS_FLOAT || REDOP_IS_COMPLEX
    return REDOP_PASTE(redop_canonical_, REDOP_COLUMN(REDOP_COLUMN_NAME, REDOP_OP_ROW))(x);
#else
    return x;
#endif
}

/* The contract's sum and product on every type: integers wrap, and nothing fuses. */
REDOP_FN T redop_add(T a, T b) {
#if REDOP_IS_COMPLEX
    T sum = {a.re + b.re, a.im + b.im};
    return sum;
#elif REDOP_IS_INTEGER
    return (T)((unsigned_t)a + (unsigned_t)b);
#elif REDOP_IS(BOOL)
    return a | b;
#else
    return a + b;
#endif
}

REDOP_FN T redop_mul(T a, T b) {
#if REDOP_IS(C64)
    T product = {redop_mul_f32(a.re, b.re) - redop_mul_f32(a.im, b.im),
                 redop_mul_f32(a.re, b.im) + redop_mul_f32(a.im, b.re)};
    return product;
#elif REDOP_IS(C128)
    T product = {redop_mul_f64(a.re, b.re) - redop_mul_f64(a.im, b.im),
                 redop_mul_f64(a.re, b.im) + redop_mul_f64(a.im, b.re)};
    return product;
#elif REDOP_IS_INTEGER
    return (T)(1U * (unsigned_t)a * (unsigned_t)b);
#elif REDOP_IS(BOOL)
    return a & b;
#elif REDOP_IS(F64)
    return redop_mul_f64(a, b);
#else
    return redop_mul_f32(a, b);
#endif
}

/* An op defines any of the names below, and op_end.h must learn which. */
#ifdef __cplusplus

/* C++: the op's own definitions, in the inner namespace, hide these. */
using in_t = ::redop::detail::absent;
using acc_t = ::redop::detail::absent;
using out_t = ::redop::detail::absent;
using args_t = ::redop::detail::absent;
using state_t = ::redop::detail::absent;
using redop_packed = ::redop::detail::absent;
using redop_shortcut = ::redop::detail::absent;
REDOP_INLINE void prepare(::redop::detail::absent) {}
REDOP_INLINE void combine(::redop::detail::absent) {}
REDOP_INLINE void finish(::redop::detail::absent) {}
REDOP_INLINE void setup(::redop::detail::absent) {}
namespace source {

#else

/* C: each name is a macro that removes itself on first use, so afterwards `#ifdef name` means that
 * the op never mentioned it. NVRTC lacks push_macro, or this would serve both languages. */
#pragma push_macro("in_t")
#define in_t _Pragma("pop_macro(\"in_t\")") in_t
#pragma push_macro("acc_t")
#define acc_t _Pragma("pop_macro(\"acc_t\")") acc_t
#pragma push_macro("out_t")
#define out_t _Pragma("pop_macro(\"out_t\")") out_t
#pragma push_macro("args_t")
#define args_t _Pragma("pop_macro(\"args_t\")") args_t
#pragma push_macro("state_t")
#define state_t _Pragma("pop_macro(\"state_t\")") state_t
#pragma push_macro("prepare")
#define prepare(...) _Pragma("pop_macro(\"prepare\")") prepare(__VA_ARGS__)
#pragma push_macro("combine")
#define combine(...) _Pragma("pop_macro(\"combine\")") combine(__VA_ARGS__)
#pragma push_macro("finish")
#define finish(...) _Pragma("pop_macro(\"finish\")") finish(__VA_ARGS__)
#pragma push_macro("setup")
#define setup(...) _Pragma("pop_macro(\"setup\")") setup(__VA_ARGS__)

#endif
