#include "cpu/convert.h"

#include <redop/detail/host_form.h>

typedef struct __attribute__((packed, may_alias)) {
    uint16_t bits;
} loose16_t;

/* Each loop is written once, and inlined into a copy for each instruction set below. */
REDOP_FN void widen_f16(float *restrict to, const loose16_t *restrict from, size_t count) {
    for (size_t i = 0; i < count; i++)
        to[i] = redop_widen_f16((redop_f16_t){from[i].bits});
}

REDOP_FN void widen_e4m3(float *restrict to, const uint8_t *restrict from, size_t count) {
    for (size_t i = 0; i < count; i++)
        to[i] = redop_widen_e4m3((redop_e4m3_t){from[i]});
}

REDOP_FN void widen_e5m2(float *restrict to, const uint8_t *restrict from, size_t count) {
    for (size_t i = 0; i < count; i++)
        to[i] = redop_widen_e5m2((redop_e5m2_t){from[i]});
}

REDOP_FN void narrow_f16(loose16_t *restrict to, const float *restrict from, size_t count) {
    for (size_t i = 0; i < count; i++)
        to[i].bits = redop_narrow_f16(from[i]).bits;
}

REDOP_FN void narrow_bf16(loose16_t *restrict to, const float *restrict from, size_t count) {
    for (size_t i = 0; i < count; i++)
        to[i].bits = redop_narrow_bf16(from[i]).bits;
}

REDOP_FN void narrow_e4m3(uint8_t *restrict to, const float *restrict from, size_t count) {
    for (size_t i = 0; i < count; i++)
        to[i] = redop_narrow_e4m3(from[i]).bits;
}

REDOP_FN void narrow_e5m2(uint8_t *restrict to, const float *restrict from, size_t count) {
    for (size_t i = 0; i < count; i++)
        to[i] = redop_narrow_e5m2(from[i]).bits;
}

#define COPY_FOR(target, name, loop)                                                               \
    target static void name(void *restrict to, const void *restrict from, size_t count) {          \
        loop(to, from, count);                                                                     \
    }

#ifdef __x86_64__

#include <immintrin.h>

/* Both fp8 formats widen through f16, for which there is an instruction. e5m2 is its upper byte. */
enum { STEP = 16 };

REDOP_TARGET_AVX2 REDOP_FN __m256i halves_of_f16(const void *from, size_t at) {
    return _mm256_loadu_si256((const void *)((const loose16_t *)from + at));
}

REDOP_TARGET_AVX2 REDOP_FN __m256i halves_of_e5m2(const void *from, size_t at) {
    __m128i bytes = _mm_loadu_si128((const void *)((const uint8_t *)from + at));
    return _mm256_slli_epi16(_mm256_cvtepu8_epi16(bytes), 8);
}

/* e4m3 under a zero fifth exponent bit is the f16 of 2^-8 times its value, subnormals included.
 * Only its NaN carries into that bit when one is added, and must then set it. */
REDOP_TARGET_AVX2 REDOP_FN __m256i halves_of_e4m3(const void *from, size_t at) {
    __m128i bytes = _mm_loadu_si128((const void *)((const uint8_t *)from + at));
    __m256i fifth = _mm256_set1_epi16(0x4000);
    __m256i halves = _mm256_andnot_si256(fifth, _mm256_slli_epi16(_mm256_cvtepi8_epi16(bytes), 7));
    __m256i carried = _mm256_add_epi16(halves, _mm256_set1_epi16(0x80));
    return _mm256_or_si256(halves, _mm256_and_si256(carried, fifth));
}

REDOP_TARGET_AVX2 REDOP_FN void store_avx2(float *to, __m256i halves, float scale) {
    _mm256_storeu_ps(to, _mm256_cvtph_ps(_mm256_castsi256_si128(halves)) * scale);
    _mm256_storeu_ps(to + 8, _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1)) * scale);
}

REDOP_TARGET_AVX512 REDOP_FN void store_avx512(float *to, __m256i halves, float scale) {
    _mm512_storeu_ps(to, _mm512_cvtph_ps(halves) * scale);
}

#define WIDENER_FOR(target, isa, format, stored, scale)                                            \
    target static void widen_##format##_##isa(void *restrict to, const void *restrict from,        \
                                              size_t count) {                                      \
        size_t i = 0;                                                                              \
        for (; i + STEP <= count; i += STEP)                                                       \
            store_##isa((float *)to + i, halves_of_##format(from, i), scale);                      \
        widen_##format((float *)to + i, (const stored *)from + i, count - i);                      \
    }

/* The instruction keeps a NaN's payload, and the loops have already made that all ones. */
REDOP_TARGET_AVX2 static void narrow_f16_f16c(void *restrict to, const void *restrict from,
                                              size_t count) {
    loose16_t *narrow = to;
    const float *wide = from;
    size_t i = 0;
    for (; i + 8 <= count; i += 8)
        _mm_storeu_si128((void *)(narrow + i),
                         _mm256_cvtps_ph(_mm256_loadu_ps(wide + i), _MM_FROUND_TO_NEAREST_INT));
    narrow_f16(narrow + i, wide + i, count - i);
}

#define BY_ISA(loop, avx2, avx512)                                                                 \
    COPY_FOR(, loop##_portable, loop)                                                              \
    static convert_t *const loop##_by_isa[] = {loop##_portable, avx2, avx512};
#define WIDENERS(format, stored, scale)                                                            \
    WIDENER_FOR(REDOP_TARGET_AVX2, avx2, format, stored, scale)                                    \
    WIDENER_FOR(REDOP_TARGET_AVX512, avx512, format, stored, scale)                                \
    BY_ISA(widen_##format, widen_##format##_avx2, widen_##format##_avx512)
#define NARROWERS(loop)                                                                            \
    COPY_FOR(REDOP_TARGET_AVX2, loop##_avx2, loop)                                                 \
    COPY_FOR(REDOP_TARGET_AVX512, loop##_avx512, loop)                                             \
    BY_ISA(loop, loop##_avx2, loop##_avx512)

#else

#define BY_ISA(loop, avx2, avx512)                                                                 \
    COPY_FOR(, loop##_portable, loop)                                                              \
    static convert_t *const loop##_by_isa[] = {loop##_portable};
#define WIDENERS(format, stored, scale) BY_ISA(widen_##format, , )
#define NARROWERS(loop) BY_ISA(loop, , )

#endif

WIDENERS(f16, loose16_t, 1.0F)
WIDENERS(e4m3, uint8_t, 256.0F)
WIDENERS(e5m2, uint8_t, 1.0F)
BY_ISA(narrow_f16, narrow_f16_f16c, narrow_f16_f16c)
NARROWERS(narrow_bf16)
NARROWERS(narrow_e4m3)
NARROWERS(narrow_e5m2)

convert_t *convert_widener(redop_type_t type, int isa) {
    return type == REDOP_F16    ? widen_f16_by_isa[isa]
           : type == REDOP_E4M3 ? widen_e4m3_by_isa[isa]
           : type == REDOP_E5M2 ? widen_e5m2_by_isa[isa]
                                : NULL;
}

convert_t *convert_narrower(redop_type_t type, int isa) {
    return type == REDOP_F16    ? narrow_f16_by_isa[isa]
           : type == REDOP_BF16 ? narrow_bf16_by_isa[isa]
           : type == REDOP_E4M3 ? narrow_e4m3_by_isa[isa]
           : type == REDOP_E5M2 ? narrow_e5m2_by_isa[isa]
                                : NULL;
}
