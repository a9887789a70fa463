/* The bodies of the functions of op_functions.h, for one width. op_libc.h includes this twice, with
 * REDOP_R as the type. Wherever C leaves a result open, or the processors differ at a zero, an
 * infinity or a NaN, the choice is made here. Every NaN result is the one NaN. No include guard. */

#define REDOP_OWN(name) REDOP_PASTE(redop_c_##name, REDOP_SUFFIX)
#define REDOP_OF_WIDTH(name) REDOP_PASTE(redop_##name##_, REDOP_WIDTH_NAME)
#define REDOP_ONE_NAN REDOP_OF_WIDTH(canonical)
#ifdef __cplusplus
#define REDOP_SYSTEM(name) REDOP_PASTE(name, REDOP_SUFFIX)
#define REDOP_BEYOND_C REDOP_SYSTEM
#else
#define REDOP_SYSTEM(name) REDOP_PASTE(__builtin_##name, REDOP_SUFFIX)
/* Clang has no built-in for the functions that the C standard lacks. */
#define REDOP_BEYOND_C(name) REDOP_PASTE(redop_libm_##name, REDOP_SUFFIX)
REDOP_R REDOP_BEYOND_C(exp10)(REDOP_R) __asm__("exp10" REDOP_SUFFIX_TEXT);
REDOP_R REDOP_BEYOND_C(lgamma_r)(REDOP_R, int *) __asm__("lgamma" REDOP_SUFFIX_TEXT "_r");
REDOP_R REDOP_BEYOND_C(j0)(REDOP_R) __asm__("j0" REDOP_SUFFIX_TEXT);
REDOP_R REDOP_BEYOND_C(j1)(REDOP_R) __asm__("j1" REDOP_SUFFIX_TEXT);
REDOP_R REDOP_BEYOND_C(jn)(int, REDOP_R) __asm__("jn" REDOP_SUFFIX_TEXT);
REDOP_R REDOP_BEYOND_C(y0)(REDOP_R) __asm__("y0" REDOP_SUFFIX_TEXT);
REDOP_R REDOP_BEYOND_C(y1)(REDOP_R) __asm__("y1" REDOP_SUFFIX_TEXT);
REDOP_R REDOP_BEYOND_C(yn)(int, REDOP_R) __asm__("yn" REDOP_SUFFIX_TEXT);
#endif

#define REDOP_DEFINE(name, choosers)                                                               \
    REDOP_FN REDOP_R REDOP_OWN(name)(REDOP_R x) { return REDOP_ONE_NAN(REDOP_SYSTEM(name)(x)); }
REDOP_EACH_SYSTEM_UNARY(REDOP_DEFINE)
#undef REDOP_DEFINE

/* The arguments lose their payloads first: the C library makes pow(1, NaN) depend on them. */
#define REDOP_DEFINE(name, choosers)                                                               \
    REDOP_FN REDOP_R REDOP_OWN(name)(REDOP_R x, REDOP_R y) {                                       \
        return REDOP_ONE_NAN(REDOP_SYSTEM(name)(REDOP_ONE_NAN(x), REDOP_ONE_NAN(y)));              \
    }
REDOP_EACH_SYSTEM_BINARY(REDOP_DEFINE)
#undef REDOP_DEFINE

/* clang-format off */
REDOP_FN int REDOP_OWN(isnan)(REDOP_R x) { return x != x; }
REDOP_FN int REDOP_OWN(isinf)(REDOP_R x) { return REDOP_SYSTEM(fabs)(x) == INFINITY; }
REDOP_FN int REDOP_OWN(isfinite)(REDOP_R x) { return REDOP_SYSTEM(fabs)(x) < INFINITY; }
REDOP_FN int REDOP_OWN(signbit)(REDOP_R x) { return REDOP_OF_WIDTH(copysign)(1, x) < 0; }
REDOP_FN int REDOP_OWN(isunordered)(REDOP_R x, REDOP_R y) { return (x != x) | (y != y); }
REDOP_FN int REDOP_OWN(islessgreater)(REDOP_R x, REDOP_R y) { return (x < y) | (x > y); }
REDOP_FN int REDOP_OWN(isless)(REDOP_R x, REDOP_R y) { return x < y; }
REDOP_FN int REDOP_OWN(islessequal)(REDOP_R x, REDOP_R y) { return x <= y; }
REDOP_FN int REDOP_OWN(isgreater)(REDOP_R x, REDOP_R y) { return x > y; }
REDOP_FN int REDOP_OWN(isgreaterequal)(REDOP_R x, REDOP_R y) { return x >= y; }
/* clang-format on */

REDOP_FN int REDOP_OWN(isnormal)(REDOP_R x) {
    return REDOP_OWN(isfinite)(x) & (REDOP_SYSTEM(fabs)(x) >= REDOP_LEAST_NORMAL);
}

REDOP_FN int REDOP_OWN(fpclassify)(REDOP_R x) {
    return REDOP_OWN(isnormal)(x) ? FP_NORMAL
           : REDOP_OWN(isinf)(x)  ? FP_INFINITE
           : x != x               ? FP_NAN
           : x == 0               ? FP_ZERO
                                  : FP_SUBNORMAL;
}

REDOP_FN REDOP_R REDOP_OWN(fmin)(REDOP_R x, REDOP_R y) {
    return REDOP_ONE_NAN(REDOP_OF_WIDTH(min)(x, y));
}

REDOP_FN REDOP_R REDOP_OWN(fmax)(REDOP_R x, REDOP_R y) {
    return REDOP_ONE_NAN(REDOP_OF_WIDTH(max)(x, y));
}

REDOP_FN REDOP_R REDOP_OWN(copysign)(REDOP_R x, REDOP_R sign) {
    return REDOP_ONE_NAN(REDOP_OF_WIDTH(copysign)(x, sign));
}

REDOP_FN REDOP_R REDOP_OWN(fma)(REDOP_R x, REDOP_R y, REDOP_R z) {
    return REDOP_ONE_NAN(REDOP_SYSTEM(fma)(x, y, z));
}

/* It rounds twice, since CUDA's own rsqrt is an approximation that the CPU cannot repeat. */
REDOP_FN REDOP_R REDOP_OWN(rsqrt)(REDOP_R x) { return REDOP_ONE_NAN(1 / REDOP_SYSTEM(sqrt)(x)); }

REDOP_FN REDOP_R REDOP_OWN(normcdf)(REDOP_R x) { return REDOP_ONE_NAN(REDOP_OF_WIDTH(normcdf)(x)); }

REDOP_FN REDOP_R REDOP_OWN(exp10)(REDOP_R x) { return REDOP_ONE_NAN(REDOP_BEYOND_C(exp10)(x)); }
REDOP_FN REDOP_R REDOP_OWN(j1)(REDOP_R x) { return REDOP_ONE_NAN(REDOP_BEYOND_C(j1)(x)); }
REDOP_FN REDOP_R REDOP_OWN(y0)(REDOP_R x) { return REDOP_ONE_NAN(REDOP_BEYOND_C(y0)(x)); }
REDOP_FN REDOP_R REDOP_OWN(y1)(REDOP_R x) { return REDOP_ONE_NAN(REDOP_BEYOND_C(y1)(x)); }

/* The C library's lgamma writes a global, which threads would race for. */
REDOP_FN REDOP_R REDOP_OWN(lgamma)(REDOP_R x) {
#ifdef __cplusplus
    return REDOP_ONE_NAN(REDOP_SYSTEM(lgamma)(x));
#else
    int sign;
    return REDOP_ONE_NAN(REDOP_BEYOND_C(lgamma_r)(x, &sign));
#endif
}

/* CUDA's Bessel functions are off at zero, and give NaN where the result is too small or too large.
 */
REDOP_FN REDOP_R REDOP_OWN(j0)(REDOP_R x) {
    return x == 0 ? 1 : REDOP_ONE_NAN(REDOP_BEYOND_C(j0)(x));
}

REDOP_FN REDOP_R REDOP_OWN(jn)(int order, REDOP_R x) {
    if (order <= 0 || x != x)
        return order == 0 ? REDOP_OWN(j0)(x) : REDOP_ONE_NAN(NAN);
    REDOP_R y = REDOP_BEYOND_C(jn)(order, x);
    return y != y || y == 0 ? REDOP_OWN(copysign)(0, order % 2 ? x : 1) : y;
}

REDOP_FN REDOP_R REDOP_OWN(yn)(int order, REDOP_R x) {
    if (order < 0 || !(x >= 0))
        return REDOP_ONE_NAN(NAN);
    REDOP_R y = REDOP_BEYOND_C(yn)(order, x);
    return REDOP_OWN(isinf)(x) ? 0 : REDOP_OWN(isfinite)(y) ? y : -INFINITY;
}

REDOP_FN REDOP_R REDOP_OWN(scalbln)(REDOP_R x, long power) {
    const int enough = 4096; /* to take any number to zero or infinity */
    int bounded = power > enough ? enough : power < -enough ? -enough : (int)power;
    return REDOP_ONE_NAN(REDOP_SYSTEM(ldexp)(x, bounded));
}

REDOP_FN REDOP_R REDOP_OWN(scalbn)(REDOP_R x, int power) { return REDOP_OWN(scalbln)(x, power); }
REDOP_FN REDOP_R REDOP_OWN(ldexp)(REDOP_R x, int power) { return REDOP_OWN(scalbln)(x, power); }

REDOP_FN REDOP_R REDOP_OWN(frexp)(REDOP_R x, int *power) {
    *power = 0;
    return REDOP_OWN(isfinite)(x) ? REDOP_SYSTEM(frexp)(x, power) : REDOP_ONE_NAN(x);
}

REDOP_FN int REDOP_OWN(ilogb)(REDOP_R x) {
    return x != x || x == 0 ? INT_MIN : REDOP_OWN(isinf)(x) ? INT_MAX : REDOP_SYSTEM(ilogb)(x);
}

REDOP_FN REDOP_R REDOP_OWN(modf)(REDOP_R x, REDOP_R *whole) {
    *whole = REDOP_OWN(trunc)(x);
    return REDOP_OWN(copysign)(REDOP_OWN(isinf)(x) ? 0 : x - *whole, x);
}

/* C promises only the sign and the last three bits of the quotient. */
REDOP_FN REDOP_R REDOP_OWN(remquo)(REDOP_R x, REDOP_R y, int *quotient) {
    int last_bits = 0;
    REDOP_R rest = REDOP_SYSTEM(remquo)(x, y, &last_bits);
    *quotient = rest != rest ? 0 : last_bits % 8;
    return REDOP_ONE_NAN(rest);
}

/* A whole number as a long. It saturates, and NaN gives the least. */
REDOP_FN long REDOP_OWN(to_long)(REDOP_R x) {
    return x >= 0x1p63F ? LONG_MAX : x >= -0x1p63F ? (long)x : LONG_MIN;
}

/* clang-format off */
REDOP_FN long REDOP_OWN(lrint)(REDOP_R x) { return REDOP_OWN(to_long)(REDOP_SYSTEM(rint)(x)); }
REDOP_FN long REDOP_OWN(lround)(REDOP_R x) { return REDOP_OWN(to_long)(REDOP_SYSTEM(round)(x)); }
REDOP_FN long long REDOP_OWN(llrint)(REDOP_R x) { return REDOP_OWN(lrint)(x); }
REDOP_FN long long REDOP_OWN(llround)(REDOP_R x) { return REDOP_OWN(lround)(x); }
/* clang-format on */

#undef REDOP_OWN
#undef REDOP_OF_WIDTH
#undef REDOP_ONE_NAN
#undef REDOP_SYSTEM
#undef REDOP_BEYOND_C
#undef REDOP_R
#undef REDOP_SUFFIX
#undef REDOP_SUFFIX_TEXT
#undef REDOP_WIDTH_NAME
#undef REDOP_LEAST_NORMAL
