/* What logsumexp and attention_merge share: two sums of exponentials, each kept relative to its
 * own peak, are added by scaling the lower one. That takes one exp. */

/* Equal peaks give 1 even when infinite, where their difference would be NaN. */
REDOP_FN T lower_weight(T peak_a, T peak_b) {
    T gap = peak_a == peak_b ? (T)0 : -redop_abs(peak_a - peak_b);
#ifdef REDOP_BASE_2
    return redop_exp2(gap);
#else
    return redop_exp(gap);
#endif
}
