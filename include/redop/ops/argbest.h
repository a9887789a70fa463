/* The body of argmin, argmax and their _nan forms. An element is C's struct { value; int index; },
 * as in MPI_MINLOC, with the padding spelt out so that results have it zeroed. Equal values (+0 and
 * -0 too, and two NaNs) go to the lowest index. REDOP_NAN_WINS says how NaN fares against a number.
 */
typedef struct {
    stored_t value;
#if REDOP_BITS < 32
    uint8_t padding[4 - REDOP_BITS / 8];
#endif
    int32_t index;
#if REDOP_BITS > 32
    uint32_t padding;
#endif
} in_t;

typedef struct {
    T value;
    int32_t index;
} acc_t;

REDOP_FN acc_t prepare(in_t x) {
    acc_t a = {redop_widen(x.value), x.index};
    return a;
}

REDOP_FN acc_t combine(acc_t a, acc_t b) {
    bool a_wins = REDOP_BEATS(a.value, b.value);
    bool b_wins = REDOP_BEATS(b.value, a.value);
#if REDOP_IS_FLOAT
    bool only_a_is_nan = (a.value != a.value) & (b.value == b.value);
    bool only_b_is_nan = (b.value != b.value) & (a.value == a.value);
#if REDOP_NAN_WINS
    a_wins |= only_a_is_nan;
    b_wins |= only_b_is_nan;
#else
    a_wins |= only_b_is_nan;
    b_wins |= only_a_is_nan;
#endif
#endif
    return b_wins || (!a_wins && b.index < a.index) ? b : a;
}

REDOP_FN in_t finish(acc_t a) {
    in_t y;
    memset(&y, 0, sizeof y);
    y.value = redop_narrow(a.value);
    y.index = a.index;
    return y;
}

#undef REDOP_BEATS
#undef REDOP_NAN_WINS
