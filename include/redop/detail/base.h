/* What lets one text compile as C, as C++ and as CUDA, under nvcc or NVRTC. */
#ifndef REDOP_DETAIL_BASE_H
#define REDOP_DETAIL_BASE_H

#if defined(__CUDACC_RTC__) || defined(REDOP_NO_LIBC)
/* NVRTC has no standard headers. The C compiler gets none for an op file, so both see the same. */
typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned uint32_t;
typedef long int64_t;
typedef unsigned long uint64_t;
typedef unsigned long uintptr_t;
#ifndef __cplusplus
typedef unsigned long size_t;
#define bool _Bool
#define true 1
#define false 0
#define NULL ((void *)0)
#define memcpy __builtin_memcpy
#define memset __builtin_memset
#endif
#else
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#endif

#ifdef __CUDACC__
#define REDOP_INLINE __host__ __device__ __forceinline__
#define REDOP_OUT_OF_LINE __host__ __device__ __noinline__
#else
#define REDOP_INLINE inline __attribute__((always_inline, unused))
#define REDOP_OUT_OF_LINE __attribute__((noinline))
#endif

/* Marks a function of an op that must also compile ahead of time under nvcc. */
#define REDOP_FN static REDOP_INLINE

#ifdef __CUDA_ARCH__
#define REDOP_SM __CUDA_ARCH__
#else
#define REDOP_SM 0
#endif

#define REDOP_PASTE_NOW(a, b) a##b
#define REDOP_PASTE(a, b) REDOP_PASTE_NOW(a, b)

#endif
