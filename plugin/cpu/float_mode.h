/* A fold must not inherit the caller's rounding mode, flush-to-zero or traps. */
#ifndef REDOP_CPU_FLOAT_MODE_H
#define REDOP_CPU_FLOAT_MODE_H

#ifdef __x86_64__

#include <xmmintrin.h>

/* All the arithmetic is SSE or later, and MXCSR alone is far cheaper to switch than an fenv_t. */
typedef unsigned float_mode_t;
enum { MXCSR_DEFAULT = 0x1f80, MXCSR_FLAGS = 0x3f };

static inline float_mode_t float_mode_enter(void) {
    float_mode_t saved = _mm_getcsr();
    if ((saved & ~(unsigned)MXCSR_FLAGS) != MXCSR_DEFAULT)
        _mm_setcsr(MXCSR_DEFAULT);
    return saved;
}

static inline void float_mode_leave(const float_mode_t *saved) {
    if ((*saved & ~(unsigned)MXCSR_FLAGS) != MXCSR_DEFAULT)
        _mm_setcsr(*saved);
}

#else

#include <fenv.h>

typedef fenv_t float_mode_t;

static inline float_mode_t float_mode_enter(void) {
    fenv_t saved;
    fegetenv(&saved);
    fesetenv(FE_DFL_ENV);
    return saved;
}

static inline void float_mode_leave(const float_mode_t *saved) { fesetenv(saved); }

#endif
#endif
