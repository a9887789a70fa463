#include "cpu/mean.h"

#include <redop/detail/host_form.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

/* With every step instrumented in each of the loops, this file would take half a minute to compile.
 */
#if defined(__SANITIZE_ADDRESS__) && !defined(__clang__)
#define STEP static __attribute__((noipa))
#else
#define STEP REDOP_FN
#endif

/* All but the pointers are constants in each loop, or as good as. */
typedef struct {
    char *out;
    const char *src[MEAN_SOURCES];
    int sources, n;
    bool power_of_two, f64;
} job_t;

/* clang-format off */
#define EACH_COUNT(X, ...)                                                                         \
    X(__VA_ARGS__, 1) X(__VA_ARGS__, 2) X(__VA_ARGS__, 3) X(__VA_ARGS__, 4)                        \
    X(__VA_ARGS__, 5) X(__VA_ARGS__, 6) X(__VA_ARGS__, 7) X(__VA_ARGS__, 8)
/* clang-format on */

#define TARGET
#define VECTOR_BYTES 16
#define NAMED(name) name##_portable
#ifdef __x86_64__
#define ANY_NAN_F32(x) _mm_movemask_ps(_mm_cmpunord_ps(x, x))
#define ANY_NAN_F64(x) _mm_movemask_pd(_mm_cmpunord_pd(x, x))
#else
#define ANY_NAN_F32(x) isnan((x)[0] + (x)[1] + (x)[2] + (x)[3])
#define ANY_NAN_F64(x) isnan((x)[0] + (x)[1])
#endif
#define STREAM(to, x) memcpy(to, &(x), sizeof(x))
#include "cpu/mean_loops.h"

#ifdef __x86_64__
#define TARGET REDOP_TARGET_AVX2
#define VECTOR_BYTES 32
#define NAMED(name) name##_avx2
#define ANY_NAN_F32(x) _mm256_movemask_ps(_mm256_cmp_ps(x, x, _CMP_UNORD_Q))
#define ANY_NAN_F64(x) _mm256_movemask_pd(_mm256_cmp_pd(x, x, _CMP_UNORD_Q))
#define STREAM(to, x) _mm256_stream_si256((void *)(to), x)
#include "cpu/mean_loops.h"

#define TARGET REDOP_TARGET_AVX512
#define VECTOR_BYTES 64
#define NAMED(name) name##_avx512
#define ANY_NAN_F32(x) _mm512_cmp_ps_mask(x, x, _CMP_UNORD_Q)
#define ANY_NAN_F64(x) _mm512_cmp_pd_mask(x, x, _CMP_UNORD_Q)
#define STREAM(to, x) _mm512_stream_si512((void *)(to), x)
#include "cpu/mean_loops.h"
#endif

const mean_loops_t *mean_loops(int isa, bool f64) {
#ifdef __x86_64__
    if (isa != REDOP_ISA_PORTABLE)
        return isa == REDOP_ISA_AVX2 ? &loops_avx2[f64] : &loops_avx512[f64];
#endif
    (void)isa;
    return &loops_portable[f64];
}
