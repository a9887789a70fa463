/* What the host shares with the kernels of exact sums, beside the accumulator's format. */
#ifndef REDOP_KERNELS_EXACT_ABI_H
#define REDOP_KERNELS_EXACT_ABI_H

#include "kernels/exact/digits.h"

enum {
    EXACT_THREADS = 512,
    EXACT_BLOCKS_PER_MULTIPROCESSOR = 2,
    EXACT_LOADS = 4,         /* of 16 bytes, which a thread has in flight */
    EXACT_WORD_THREADS = 160 /* whole warps, with a thread for each word */
};

typedef enum { EXACT_F16, EXACT_BF16, EXACT_F32, EXACT_F64 } exact_format_t;

/* The terms of a sum: x[i], or x[i] * y[i] if y is not NULL. */
typedef struct {
    const char *x, *y;
    uint64_t count;
    exact_format_t format;
} exact_terms_t;

REDOP_FN size_t exact_format_size(exact_format_t format) {
    return format == EXACT_F64 ? 8 : format == EXACT_F32 ? 4 : 2;
}

#endif
