/* The one list of the math functions that an op file may call, as X(name, which arguments choose
 * the type). Each has three forms: `namef` on floats, `name` on doubles, and a generic `name`. That
 * is the float form if all the choosing arguments are floats, and otherwise the double form, as in
 * <tgmath.h>. op_math.h has their bodies. */
#ifndef REDOP_DETAIL_OP_FUNCTIONS_H
#define REDOP_DETAIL_OP_FUNCTIONS_H

/* clang-format off */
/* These call the processor's own function. IEEE 754 fixes every bit of the first two lines. */
#define REDOP_EACH_SYSTEM_UNARY(X)                                                                 \
    X(fabs, ONE) X(sqrt, ONE) X(logb, ONE)                                                         \
    X(ceil, ONE) X(floor, ONE) X(trunc, ONE) X(round, ONE) X(rint, ONE) X(nearbyint, ONE)          \
    X(exp, ONE) X(exp2, ONE) X(expm1, ONE) X(cbrt, ONE)                                            \
    X(log, ONE) X(log2, ONE) X(log10, ONE) X(log1p, ONE)                                           \
    X(sin, ONE) X(cos, ONE) X(tan, ONE) X(asin, ONE) X(acos, ONE) X(atan, ONE)                     \
    X(sinh, ONE) X(cosh, ONE) X(tanh, ONE) X(asinh, ONE) X(acosh, ONE) X(atanh, ONE)               \
    X(erf, ONE) X(erfc, ONE) X(tgamma, ONE)

/* So do these, and it fixes every bit of the first line. */
#define REDOP_EACH_SYSTEM_BINARY(X)                                                                \
    X(fmod, TWO) X(remainder, TWO) X(fdim, TWO) X(nextafter, TWO)                                  \
    X(pow, TWO) X(hypot, TWO) X(atan2, TWO)

#define REDOP_EACH_FUNCTION(X)                                                                     \
    REDOP_EACH_SYSTEM_UNARY(X) REDOP_EACH_SYSTEM_BINARY(X)                                         \
    X(fmin, TWO) X(fmax, TWO) X(copysign, TWO) X(fma, THREE) X(rsqrt, ONE) X(normcdf, ONE)         \
    X(ldexp, ONE) X(scalbn, ONE) X(scalbln, ONE) X(frexp, ONE) X(ilogb, ONE)                       \
    X(modf, POINTED_AT) X(remquo, TWO) X(exp10, ONE) X(lgamma, ONE)                                \
    X(j0, ONE) X(j1, ONE) X(jn, SECOND) X(y0, ONE) X(y1, ONE) X(yn, SECOND)                        \
    X(lrint, ONE) X(llrint, ONE) X(lround, ONE) X(llround, ONE)                                    \
    X(isnan, ONE) X(isinf, ONE) X(isfinite, ONE) X(isnormal, ONE) X(signbit, ONE)                  \
    X(fpclassify, ONE) X(isunordered, TWO) X(islessgreater, TWO)                                   \
    X(isless, TWO) X(islessequal, TWO) X(isgreater, TWO) X(isgreaterequal, TWO)

/* CUDA's functions that the CPU lacks. An op file gets them on neither side. */
#define REDOP_EACH_CUDA_ONLY(X)                                                                    \
    X(sinpi) X(cospi) X(sincos) X(sincospi) X(rcbrt) X(rhypot) X(erfinv) X(erfcinv) X(erfcx)       \
    X(normcdfinv) X(norm) X(rnorm) X(norm3d) X(rnorm3d) X(norm4d) X(rnorm4d) X(fdivide)            \
    X(cyl_bessel_i0) X(cyl_bessel_i1) X(umin) X(umax) X(llmin) X(llmax) X(ullmin) X(ullmax)
/* clang-format on */

#endif
