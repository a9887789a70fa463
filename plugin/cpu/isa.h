#ifndef REDOP_CPU_ISA_H
#define REDOP_CPU_ISA_H

#include <redop/detail/host_form.h>

/* The widest REDOP_ISA_* that this processor has. */
static inline int isa_widest(void) {
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2")) /* every such processor has F16C as well */
        return REDOP_ISA_PORTABLE;
    bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq");
    return wide ? REDOP_ISA_AVX512 : REDOP_ISA_AVX2;
#else
    return REDOP_ISA_PORTABLE;
#endif
}

static inline const char *isa_name(int isa) {
    return isa == REDOP_ISA_AVX512 ? "avx512" : isa == REDOP_ISA_AVX2 ? "avx2" : "portable";
}

#endif
