/* The direct loops of redop_loops_t. Tiles leave memory idle while they are merged and rounded; one
 * pass over all the sources keeps it busy. Only the common, cheap cases earn the compile time. */
#ifndef REDOP_DETAIL_HOST_DIRECT_H
#define REDOP_DETAIL_HOST_DIRECT_H

#if defined(__x86_64__) && REDOP_ALL_SCALAR && !defined(REDOP_HAS_HOST_SHORTCUT) &&                \
    (REDOP_IS(BF16) || REDOP_IS(F32) || REDOP_IS(F64))

/* bf16 goes two to a word, whose halves widen with no shuffle. */
#if REDOP_IS(BF16)
typedef uint32_t redop_word_t;
#else
typedef stored_t redop_word_t;
#endif

typedef struct __attribute__((packed, may_alias)) {
    redop_word_t value;
} redop_loose_word_t;

typedef long long redop_half_line_t __attribute__((vector_size(REDOP_LINE / 2)));

typedef union {
    redop_word_t words[REDOP_LINE / sizeof(redop_word_t)];
    redop_half_line_t halves[2];
} redop_line_t;

REDOP_FN redop_acc_t redop_word_leaf(const redop_leaves_t *leaves, int k, size_t i, bool upper) {
    redop_word_t word = ((const redop_loose_word_t *)leaves->src[k])[i].value;
#if REDOP_IS(BF16)
    redop_in_t x = redop_f32_from_bits(upper ? word & 0xffff0000U : word << 16);
#else
    redop_in_t x = ((void)upper, word);
#endif
    return redop_op_prepare(x, leaves->first_rank + k, (const redop_data_t *)leaves->args[k]);
}

REDOP_FN redop_acc_t redop_word_pair(const redop_leaves_t *leaves, int k, size_t i, bool upper,
                                     const redop_state_t *state) {
    return redop_op_combine(redop_word_leaf(leaves, k, i, upper),
                            redop_word_leaf(leaves, k + 1, i, upper), state);
}

REDOP_FN redop_out_t redop_word_tree(const redop_leaves_t *leaves, int n, size_t i, bool upper,
                                     const redop_state_t *state) {
    redop_acc_t acc = redop_word_pair(leaves, 0, i, upper, state);
    if (n >= 4)
        acc = redop_op_combine(acc, redop_word_pair(leaves, 2, i, upper, state), state);
    if (n == 8)
        acc = redop_op_combine(acc,
                               redop_op_combine(redop_word_pair(leaves, 4, i, upper, state),
                                                redop_word_pair(leaves, 6, i, upper, state), state),
                               state);
    return redop_op_finish(acc, n, state);
}

/* redop_narrow_bf16, in a word's upper half: a 16-bit value would halve the vectors. */
REDOP_FN uint32_t redop_round_upper(float x) {
    uint32_t bits = redop_f32_bits(x);
    return x != x ? 0x7fff0000U : bits + 0x7fffU + ((bits >> 16) & 1);
}

REDOP_FN redop_word_t redop_fold_word(const redop_leaves_t *leaves, int n, size_t i,
                                      const redop_state_t *state) {
#if REDOP_IS(BF16)
    return redop_round_upper(redop_word_tree(leaves, n, i, false, state)) >> 16 |
           (redop_round_upper(redop_word_tree(leaves, n, i, true, state)) & 0xffff0000U);
#else
    return redop_narrow(redop_word_tree(leaves, n, i, false, state));
#endif
}

/* A line is complete before any of it is stored, so `out` may be a source. */
REDOP_TARGET_AVX2 REDOP_FN void redop_direct(char *out, const redop_leaves_t *restrict leaves,
                                             int n, const redop_state_t *restrict state,
                                             size_t bytes, bool bypass_cache) {
    const size_t ahead = 1024;
    for (size_t at = 0; at < bytes; at += REDOP_LINE) {
        size_t next = at + ahead < bytes ? at + ahead : at;
        for (int k = 0; k < n; k++)
            __builtin_prefetch((const char *)leaves->src[k] + next, 0, 2);
        redop_line_t line;
#pragma GCC unroll 1 /* unrolled first, it would not vectorise */
        for (size_t i = 0; i < REDOP_LINE / sizeof(redop_word_t); i++)
            line.words[i] = redop_fold_word(leaves, n, at / sizeof(redop_word_t) + i, state);
        if (bypass_cache) {
            redop_half_line_t *to = (redop_half_line_t *)(void *)(out + at);
            __asm__("vmovntdq %1, %0" : "=m"(to[0]) : "x"(line.halves[0]));
            __asm__("vmovntdq %1, %0" : "=m"(to[1]) : "x"(line.halves[1]));
        } else {
            memcpy(out + at, &line.halves[0], sizeof line.halves[0]);
            memcpy(out + at + sizeof line.halves[0], &line.halves[1], sizeof line.halves[1]);
        }
    }
}

#define REDOP_DIRECT_FOR(target, isa, n)                                                           \
    target REDOP_VECTORISED static void redop_direct##n##_##isa(                                   \
        void *out, const redop_leaves_t *restrict leaves, const void *restrict state,              \
        size_t bytes, bool bypass_cache) {                                                         \
        redop_direct(out, leaves, n, state, bytes, bypass_cache);                                  \
    }

REDOP_DIRECT_FOR(REDOP_TARGET_AVX2, avx2, 2)
REDOP_DIRECT_FOR(REDOP_TARGET_AVX2, avx2, 4)
REDOP_DIRECT_FOR(REDOP_TARGET_AVX2, avx2, 8)
REDOP_DIRECT_FOR(REDOP_TARGET_AVX512, avx512, 2)
REDOP_DIRECT_FOR(REDOP_TARGET_AVX512, avx512, 4)
REDOP_DIRECT_FOR(REDOP_TARGET_AVX512, avx512, 8)

#define REDOP_DIRECT_LOOPS(isa)                                                                    \
    { redop_direct2_##isa, redop_direct4_##isa, redop_direct8_##isa }
#else
#define REDOP_DIRECT_LOOPS(isa)                                                                    \
    { NULL }
#endif

#endif
