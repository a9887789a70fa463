/* Gives the library its standard names in C. op_names.cuh is the C++ counterpart. A macro cannot
 * define macros, so plugin/cpu/form.c writes those of op_functions.h, in terms of the REDOP_CALL_
 * macros. */
#ifndef REDOP_DETAIL_OP_NAMES_H
#define REDOP_DETAIL_OP_NAMES_H

/* clang-format off */
#define REDOP_IS_F32(x) _Generic((x), float: 1, default: 0)

/* Each names an argument once, so that nested calls do not multiply the text. The unary plus lets a
 * bit-field through. */
#define REDOP_CALL_ONE(f32, f64, x, ...) ({                                                        \
    __auto_type redop_1_ = +(x);                                                                   \
    __builtin_choose_expr(REDOP_IS_F32(redop_1_), f32, f64)(redop_1_, ##__VA_ARGS__); })
#define REDOP_CALL_TWO(f32, f64, x, y, ...) ({                                                     \
    __auto_type redop_1_ = +(x);                                                                   \
    __auto_type redop_2_ = +(y);                                                                   \
    __builtin_choose_expr(REDOP_IS_F32(redop_1_) && REDOP_IS_F32(redop_2_), f32, f64)(             \
        redop_1_, redop_2_, ##__VA_ARGS__); })
#define REDOP_CALL_THREE(f32, f64, x, y, z) ({                                                     \
    __auto_type redop_3_ = +(z);                                                                   \
    REDOP_CALL_TWO(__builtin_choose_expr(REDOP_IS_F32(redop_3_), f32, f64), f64, x, y, redop_3_); })
#define REDOP_CALL_SECOND(f32, f64, order, x) ({                                                   \
    __auto_type redop_2_ = +(x);                                                                   \
    __builtin_choose_expr(REDOP_IS_F32(redop_2_), f32, f64)(order, redop_2_); })
#define REDOP_CALL_POINTED_AT(f32, f64, x, pointer) ({                                             \
    __auto_type redop_2_ = (pointer);                                                              \
    __builtin_choose_expr(REDOP_IS_F32(*redop_2_), f32, f64)(x, redop_2_); })

#define REDOP_EXTREME(f32, f64, order, x, y) ({                                                    \
    __auto_type redop_l_ = +(x);                                                                   \
    __auto_type redop_r_ = +(y);                                                                   \
    __builtin_choose_expr(REDOP_IS_REAL(redop_l_ + redop_r_),                                      \
                          redop_canonical(REDOP_CALL_TWO(f32, f64, redop_l_, redop_r_)),           \
                          redop_r_ order redop_l_ ? redop_r_ : redop_l_); })
#define min(x, y) REDOP_EXTREME(redop_min_f32, redop_min_f64, <, x, y)
#define max(x, y) REDOP_EXTREME(redop_max_f32, redop_max_f64, >, x, y)
#define abs(x) ({                                                                                  \
    __auto_type redop_l_ = +(x);                                                                   \
    __builtin_choose_expr(REDOP_IS_REAL(redop_l_), redop_c_fabs(redop_l_), redop_abs(redop_l_)); })
/* clang-format on */
#define labs(x) redop_abs((long)(x))
#define llabs(x) redop_abs((long long)(x))
#define nanf(tag) NAN
#define nan(tag) redop_canonical_f64(NAN)

/* C leaves the size of the result open. */
REDOP_FN int redop_c_memcmp(const void *a, const void *b, size_t size) {
    int order = __builtin_memcmp(a, b, size);
    return (order > 0) - (order < 0);
}

#define memcmp redop_c_memcmp
#define offsetof __builtin_offsetof
#define printf __builtin_printf
#define assert(condition) ((condition) ? (void)0 : __builtin_trap())
#define static_assert _Static_assert
#define alignas _Alignas
#define alignof _Alignof
#define auto __auto_type /* which C would take for an int */

/* The compiler joins a sine and a cosine into a call of these, which must not reach an op's own. */
#define sincos redop_own_sincos
#define sincosf redop_own_sincosf

#endif
