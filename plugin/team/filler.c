#include "team/filler.h"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include "base/util.h"

enum { LEAST_TIMED_BYTES = 8192, FILLS_PER_TRIAL = 32 };

static void copy(char *to, const char *from, size_t bytes, bool bypasses) {
    size_t at = 0;
#ifdef __x86_64__
    for (; bypasses && at + 16 <= bytes; at += 16)
        _mm_stream_si128((__m128i *)(to + at), _mm_loadu_si128((const __m128i *)(from + at)));
    if (bypasses) /* a release store does not order these */
        _mm_sfence();
#endif
    (void)bypasses;
    memcpy(to + at, from + at, bytes - at);
}

static double seconds_per_byte(char *to, const char *from, size_t bytes, bool bypasses) {
    double start = seconds_now();
    copy(to, from, bytes, bypasses);
    return (seconds_now() - start) / (double)bytes;
}

void fill(filler_t *filler, char *to, const char *from, size_t bytes) {
    const double margin = 1.3; /* the reader then pays for reading from memory */
    unsigned turn = bytes < LEAST_TIMED_BYTES ? 0 : ++filler->fills % FILLS_PER_TRIAL;
    if (turn == 3) /* by then both halves of a ring have been read */
        filler->cached_seconds = seconds_per_byte(to, from, bytes, false);
    else if (turn == 4)
        filler->bypasses =
            margin * seconds_per_byte(to, from, bytes, true) < filler->cached_seconds;
    else
        copy(to, from, bytes, filler->bypasses && bytes >= LEAST_TIMED_BYTES);
}
