/* Keeps the integer whose bits, after an xor mask, are smallest. min and max fix the mask. */
typedef unsigned_t acc_t;

#ifdef REDOP_FIXED_MASK
#define REDOP_MASK(args) ((void)(args), (unsigned_t)(REDOP_FIXED_MASK))
typedef char redop_mask_t;
#else
#define REDOP_MASK(args) (*(args))
typedef unsigned_t args_t;
typedef args_t redop_mask_t;
#endif

REDOP_FN acc_t prepare(T x, int rank, const redop_mask_t *mask) {
    (void)rank;
    return (acc_t)((unsigned_t)x ^ REDOP_MASK(mask));
}

REDOP_FN acc_t combine(acc_t a, acc_t b) { return b < a ? b : a; }

REDOP_FN T finish(acc_t a, int n, const redop_mask_t *mask) {
    (void)n;
    return (T)(a ^ REDOP_MASK(mask));
}

#if REDOP_SM && REDOP_BITS <= 16
struct redop_packed {
    REDOP_FN uint32_t prepare(uint32_t word, const redop_mask_t *mask) {
        return word ^ (REDOP_MASK(mask) * (REDOP_BITS == 8 ? 0x01010101U : 0x00010001U));
    }
    REDOP_FN uint32_t combine(uint32_t a, uint32_t b) {
        return REDOP_BITS == 8 ? __vminu4(a, b) : __vminu2(a, b);
    }
    REDOP_FN uint32_t finish(uint32_t word, const redop_mask_t *mask) {
        return prepare(word, mask);
    }
};
#endif

#undef REDOP_MASK
#undef REDOP_FIXED_MASK
