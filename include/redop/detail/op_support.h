/* Everything that op_begin.h and op_end.h need at file scope. */
#ifndef REDOP_DETAIL_OP_SUPPORT_H
#define REDOP_DETAIL_OP_SUPPORT_H

#include <redop/detail/divide.h>
#include <redop/detail/layout.h>
#include <redop/detail/types.h>
#include <redop/math.h>

#ifdef __cplusplus
#include <redop/detail/functor.cuh>
#endif

/* A product that is rounded even under nvcc's default --fmad=true. */
REDOP_FN float redop_mul_f32(float a, float b) {
#if REDOP_SM
    return __fmul_rn(a, b);
#else
    return a * b;
#endif
}

REDOP_FN double redop_mul_f64(double a, double b) {
#if REDOP_SM
    return __dmul_rn(a, b);
#else
    return a * b;
#endif
}

#if defined(__cplusplus) && (REDOP_SM || defined(FP_FAST_FMAF))
#define REDOP_DIVIDES_BY_FMA 1
#include <redop/detail/mean.cuh>
#else
#define REDOP_DIVIDES_BY_FMA 0
#endif

#endif
