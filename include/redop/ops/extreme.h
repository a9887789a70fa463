/* The body of min, max, min_nan and max_nan, chosen by REDOP_GREATEST and REDOP_NAN_WINS. */
#if REDOP_IS_INTEGER

#define REDOP_FIXED_MASK                                                                           \
    (((uint64_t)REDOP_IS_SIGNED << (REDOP_BITS - 1)) ^ (0 - (uint64_t)REDOP_GREATEST))
#include <redop/ops/minmax.h>

#else

REDOP_FN T combine(T a, T b) {
#if REDOP_NAN_WINS && REDOP_IS_FLOAT
    if ((a != a) | (b != b))
        return a + b;
#endif
#if REDOP_GREATEST
    return redop_max(a, b);
#else
    return redop_min(a, b);
#endif
}

#if REDOP_SM >= 800 && (REDOP_IS(F16) || REDOP_IS(BF16))
struct redop_packed : redop::detail::packed_base {
    REDOP_FN uint32_t combine(uint32_t a, uint32_t b) {
        /* clang-format off */
        asm(
#if REDOP_GREATEST
            "max"
#else
            "min"
#endif
#if REDOP_NAN_WINS
            ".NaN"
#endif
#if REDOP_IS(F16)
            ".f16x2"
#else
            ".bf16x2"
#endif
            " %0, %0, %1;" : "+r"(a) : "r"(b));
        /* clang-format on */
        return a;
    }
    /* The instruction writes the one NaN, but a single source has not been through it. */
    REDOP_FN uint32_t finish(uint32_t word, const void *) {
        constexpr uint32_t infinities = REDOP_IS(F16) ? 0x7c007c00U : 0x7f807f80U;
        uint32_t nan = (((word & 0x7fff7fffU) + (0x7fff7fffU - infinities)) >> 15) & 0x00010001U;
        return (word | (nan * 0x7fffU)) & ~(nan << 15);
    }
};
#endif

#endif
#undef REDOP_GREATEST
#undef REDOP_NAN_WINS
