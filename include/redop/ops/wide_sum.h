/* A sum of up to 65,536 f32 or f64 values that cannot overflow, in the bytes of one value. A
 * subtotal beyond the format's range is carried in a NaN, as a sign and a code. The code counts
 * steps up from the first power of two that does not fit, as a float's own bits would, but without
 * their last `dropped` bits: that makes room for the further exponents. Nothing here branches, so
 * it vectorises.
 */
#if REDOP_IS(F32) || REDOP_IS(C64)
typedef float redop_wide_t;
typedef uint32_t redop_wide_bits_t;
#define REDOP_BITS_OF redop_f32_bits
#define REDOP_FROM_BITS redop_f32_from_bits
#define REDOP_FRACTION_BITS 23
#else
typedef double redop_wide_t;
typedef uint64_t redop_wide_bits_t;
#define REDOP_BITS_OF redop_f64_bits
#define REDOP_FROM_BITS redop_f64_from_bits
#define REDOP_FRACTION_BITS 52
#endif

#define REDOP_BINADE ((redop_wide_bits_t)1 << REDOP_FRACTION_BITS)
#define REDOP_SIGN (~(~(redop_wide_bits_t)0 >> 1))
#define REDOP_INFINITY (REDOP_SIGN - REDOP_BINADE)
/* Code 0 is infinity and the last is the one NaN. The last but one stands for the top of the range.
 */
#define REDOP_NAN_CODE (REDOP_BINADE - 1)
#define REDOP_TOP_CODE (REDOP_BINADE - 2)
/* Scaled by this, every subtotal fits the format. Code 1 then has the bits of REDOP_FIRST_CARRIED.
 */
#define REDOP_SCALE ((redop_wide_t)0x1p-17)
#define REDOP_FIRST_CARRIED (REDOP_INFINITY - 17 * REDOP_BINADE)

/* The sum of n values needs log2(n) further exponents. */
REDOP_FN int redop_wide_dropped_bits(int n) { return (n > 2) + (n > 4) + (n > 16) + (n > 256); }

REDOP_FN bool redop_wide_is_finite(redop_wide_t x) {
    return redop_abs(x) < REDOP_FROM_BITS(REDOP_INFINITY);
}

REDOP_FN bool redop_wide_is_carried(redop_wide_t x) {
    return (x != x) & ((REDOP_BITS_OF(x) & REDOP_NAN_CODE) != REDOP_NAN_CODE);
}

/* The value that x stands for, times REDOP_SCALE. */
REDOP_FN redop_wide_t redop_wide_scaled(redop_wide_t x, int dropped) {
    redop_wide_bits_t bits = REDOP_BITS_OF(x), code = bits & REDOP_NAN_CODE;
    redop_wide_bits_t steps = code == REDOP_TOP_CODE ? REDOP_BINADE : code - 1;
    redop_wide_t carried =
        REDOP_FROM_BITS((bits & REDOP_SIGN) | (REDOP_FIRST_CARRIED + (steps << dropped)));
    redop_wide_t plain = x * REDOP_SCALE;
    return redop_wide_is_carried(x) ? carried : plain;
}

REDOP_FN redop_wide_t redop_wide_add(redop_wide_t a, redop_wide_t b, int dropped) {
    redop_wide_t sum = a + b,
                 scaled = redop_wide_scaled(a, dropped) + redop_wide_scaled(b, dropped);
    redop_wide_bits_t bits = REDOP_BITS_OF(scaled),
                      above = (bits & ~REDOP_SIGN) - REDOP_FIRST_CARRIED;
    redop_wide_bits_t to_even =
        (((redop_wide_bits_t)1 << dropped) - 1 + ((above >> dropped) & 1)) >> 1;
    redop_wide_bits_t code = ((above + to_even) >> dropped) + 1;
    redop_wide_t carried = REDOP_FROM_BITS((bits & REDOP_SIGN) | REDOP_INFINITY |
                                           (code < REDOP_TOP_CODE ? code : REDOP_TOP_CODE));
    redop_wide_t unscaled = redop_canonical(scaled * (1 / REDOP_SCALE));
    redop_wide_t beyond =
        redop_wide_is_finite(scaled) & !redop_wide_is_finite(unscaled) ? carried : unscaled;
    return redop_wide_is_finite(sum) ? sum : beyond;
}

/* Rounding may have taken a carried sum just past n times the greatest float. */
REDOP_FN redop_wide_t redop_wide_mean(redop_wide_t sum, int n, int dropped) {
    bool carried = redop_wide_is_carried(sum);
    redop_wide_t scaled = redop_wide_scaled(sum, dropped);
    redop_wide_t mean = (carried ? scaled : sum) / ((redop_wide_t)n * (carried ? REDOP_SCALE : 1));
    return REDOP_FROM_BITS(REDOP_BITS_OF(mean) - (carried & !redop_wide_is_finite(mean)));
}

#undef REDOP_BITS_OF
#undef REDOP_FROM_BITS
#undef REDOP_FRACTION_BITS
#undef REDOP_BINADE
#undef REDOP_SIGN
#undef REDOP_INFINITY
#undef REDOP_NAN_CODE
#undef REDOP_TOP_CODE
#undef REDOP_SCALE
#undef REDOP_FIRST_CARRIED
