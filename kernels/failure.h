/* How ranks check that they made the same call, and how a failure is told. Every transport uses
 * this, on the host or on the device. */
#ifndef REDOP_KERNELS_FAILURE_H
#define REDOP_KERNELS_FAILURE_H

#include <redop/detail/layout.h>

#ifdef __cplusplus
#define ABI_FN static REDOP_INLINE constexpr
#else
#define ABI_FN REDOP_FN
#endif

/* A failure is one word, so that one store publishes it. */
enum {
    FAILED_TIMEOUT = 1,
    FAILED_ABORT,
    FAILED_MISMATCH,
    FAILED_ZERO_DIVISOR,
    FAILED_IN_TRANSPORT,
    FAILED_LOCALLY,
    FAILED_ELSEWHERE
};

/* `culprit` is the rank that was missing or differed; `field` indexes the call's signature. */
ABI_FN uint32_t failure_word(uint32_t kind, uint32_t reporter, uint32_t culprit, uint32_t field) {
    return kind | field << 4 | (reporter & 0xfff) << 8 | (culprit & 0xfff) << 20;
}

ABI_FN uint32_t failure_of_rank(uint32_t kind, uint32_t rank) {
    return failure_word(kind, rank, rank, 0);
}
ABI_FN uint32_t failure_kind(uint32_t failure) { return failure & 0xf; }
ABI_FN uint32_t failure_field(uint32_t failure) { return failure >> 4 & 0xf; }
ABI_FN uint32_t failure_reporter(uint32_t failure) { return failure >> 8 & 0xfff; }
ABI_FN uint32_t failure_culprit(uint32_t failure) { return failure >> 20; }

/* What all ranks must pass alike. */
enum {
    SIGN_COLLECTIVE,
    SIGN_ROOT,
    SIGN_TYPE,
    SIGN_OP,
    SIGN_COUNT_LOW,
    SIGN_COUNT_HIGH,
    SIGNATURE_WORDS,
    SIGN_SHARED_ARGS = SIGNATURE_WORDS, /* the arguments that `prepare` does not take */
    SIGN_PLAN,                          /* the peer path's blocks and tiles */
    CALL_REFUSED = 0xff,                /* as SIGN_COLLECTIVE: the rank could not make the call */
};

/* The failure of `rank`, whose signature first differs from that of `other` in this field. */
ABI_FN uint32_t failure_of_mismatch(uint32_t field, uint32_t rank, uint32_t word, uint32_t other,
                                    uint32_t others_word) {
    if (field == SIGN_COLLECTIVE && (word == CALL_REFUSED || others_word == CALL_REFUSED))
        return failure_of_rank(FAILED_LOCALLY, word == CALL_REFUSED ? rank : other);
    return failure_word(FAILED_MISMATCH, rank, other, field);
}

/* The failure for the first of `words` fields in which two ranks' calls differ, or 0. */
ABI_FN uint32_t compare_signatures(const uint32_t *own, uint32_t rank, const uint32_t *theirs,
                                   uint32_t other, uint32_t words) {
    for (uint32_t w = 0; w < words; w++)
        if (theirs[w] != own[w])
            return failure_of_mismatch(w, rank, own[w], other, theirs[w]);
    return 0;
}

ABI_FN uint32_t digest_of_args(const char *args, uint32_t bytes) {
    uint32_t digest = 0;
    for (uint32_t i = 0; i < bytes; i++) {
        digest = (digest + (uint8_t)args[i] + 1) * 0x9e3779b1U;
        digest ^= digest >> 15;
    }
    return digest;
}

#endif
