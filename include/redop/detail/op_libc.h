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

#ifdef __cplusplus
#include <redop/detail/op_names.cuh>
#else
#include <redop/detail/op_names.h>
#endif

#endif
