/* Exact accumulators on the CPU. */
#ifndef REDOP_EXACT_HOST_H
#define REDOP_EXACT_HOST_H

#include <redop/exact.h>

#include "kernels/exact/abi.h"

_Static_assert(EXACT_WORDS == REDOP_EXACT_WORDS, "the public type holds the kernels' words");

/* These two leave every word but the top digit below 2^34 in magnitude. `other` may be NULL. */
redop_status_t exact_host_add(redop_exact_t *sum, const exact_terms_t *terms);
void exact_host_merge(redop_exact_t *sum, const redop_exact_t *other);

double exact_host_round(const redop_exact_t *sum, uint64_t divisor);

#endif
