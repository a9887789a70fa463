/* Merges partial attention outputs, each with the natural log-sum-exp of its scores. A state whose
 * lse is infinite is empty, and its output is never read: attention kernels write either sign for a
 * row with no keys. For another width, make an op file that defines REDOP_ATTENTION_WIDTH and
 * includes this one. */
#include <redop/ops/softmax.h>

#ifndef REDOP_ATTENTION_WIDTH
#define REDOP_ATTENTION_WIDTH 8
#endif

typedef struct {
    stored_t output[REDOP_ATTENTION_WIDTH];
    T lse;
} in_t;

typedef struct {
    T output[REDOP_ATTENTION_WIDTH];
    T peak, total;
} acc_t;

REDOP_FN acc_t prepare(in_t x) {
    T infinity = redop_f32_from_bits(0x7f800000U);
    bool empty = redop_abs(x.lse) == infinity;
    acc_t a;
    for (int i = 0; i < REDOP_ATTENTION_WIDTH; i++)
        a.output[i] = empty ? 0 : redop_widen(x.output[i]);
    a.peak = empty ? -infinity : x.lse;
    a.total = 1;
    return a;
}

REDOP_FN acc_t combine(acc_t a, acc_t b) {
    T lower = lower_weight(a.peak, b.peak);
    bool b_higher = b.peak > a.peak;
    T weight_a = b_higher ? lower : 1;
    T weight_b = b_higher ? 1 : lower;
    for (int i = 0; i < REDOP_ATTENTION_WIDTH; i++)
        a.output[i] = redop_mul(a.output[i], weight_a) + redop_mul(b.output[i], weight_b);
    a.total = redop_mul(a.total, weight_a) + redop_mul(b.total, weight_b);
    a.peak = b_higher ? b.peak : a.peak;
    return a;
}

REDOP_FN in_t finish(acc_t a) {
    in_t y;
    memset(&y, 0, sizeof y);
    for (int i = 0; i < REDOP_ATTENTION_WIDTH; i++)
        y.output[i] = redop_narrow(a.output[i] / a.total);
#ifdef REDOP_BASE_2
    T lse = a.peak + redop_log2(a.total);
#else
    T lse = a.peak + redop_log(a.total);
#endif
    y.lse = redop_canonical(lse);
    return y;
}

#undef REDOP_ATTENTION_WIDTH
