/* The library that an op file may use without including anything. It is the same for both
 * compilers. */
#ifndef REDOP_DETAIL_OP_LIBC_H
#define REDOP_DETAIL_OP_LIBC_H

#include <redop/detail/op_constants.h>
#include <redop/detail/op_functions.h>
#include <redop/math.h>

#define REDOP_R float
#define REDOP_SUFFIX f
#define REDOP_SUFFIX_TEXT "f"
#define REDOP_WIDTH_NAME f32
#define REDOP_LEAST_NORMAL FLT_MIN
#include <redop/detail/op_math.h>

#define REDOP_R double
#define REDOP_SUFFIX
#define REDOP_SUFFIX_TEXT ""
#define REDOP_WIDTH_NAME f64
#define REDOP_LEAST_NORMAL DBL_MIN
#include <redop/detail/op_math.h>

/* <redop/math.h> calls these by their standard names, which an op may give to a function or a
 * variable of its own. */
#define REDOP_KEEP(name)                                                                           \
    REDOP_FN float redop_kept_##name##f(float x) { return redop_c_##name##f(x); }                  \
    REDOP_FN double redop_kept_##name(double x) { return redop_c_##name(x); }
/* clang-format off */
REDOP_KEEP(sqrt) REDOP_KEEP(exp) REDOP_KEEP(exp2) REDOP_KEEP(log) REDOP_KEEP(log2)
REDOP_KEEP(log1p) REDOP_KEEP(sin) REDOP_KEEP(cos) REDOP_KEEP(tanh) REDOP_KEEP(erf)
REDOP_FN float redop_kept_powf(float x, float y) { return redop_c_powf(x, y); }
REDOP_FN double redop_kept_pow(double x, double y) { return redop_c_pow(x, y); }
/* clang-format on */
#undef redop_sqrt
#undef redop_pow
#undef redop_exp
#undef redop_exp2
#undef redop_log
#undef redop_log2
#undef redop_log1p
#undef redop_sin
#undef redop_cos
#undef redop_tanh
#undef redop_erf
#define redop_sqrt(x) REDOP_UNARY(redop_kept_sqrtf, redop_kept_sqrt, x)
#define redop_pow(x, y) REDOP_BINARY(redop_kept_powf, redop_kept_pow, x, y)
#define redop_exp(x) REDOP_UNARY(redop_kept_expf, redop_kept_exp, x)
#define redop_exp2(x) REDOP_UNARY(redop_kept_exp2f, redop_kept_exp2, x)
#define redop_log(x) REDOP_UNARY(redop_kept_logf, redop_kept_log, x)
#define redop_log2(x) REDOP_UNARY(redop_kept_log2f, redop_kept_log2, x)
#define redop_log1p(x) REDOP_UNARY(redop_kept_log1pf, redop_kept_log1p, x)
#define redop_sin(x) REDOP_UNARY(redop_kept_sinf, redop_kept_sin, x)
#define redop_cos(x) REDOP_UNARY(redop_kept_cosf, redop_kept_cos, x)
#define redop_tanh(x) REDOP_UNARY(redop_kept_tanhf, redop_kept_tanh, x)
#define redop_erf(x) REDOP_UNARY(redop_kept_erff, redop_kept_erf, x)

#ifdef __cplusplus
#include <redop/detail/op_names.cuh>
#else
#include <redop/detail/op_names.h>
#endif

#endif
