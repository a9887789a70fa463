/* What the local calls on accumulators share with the collective ones. */
#ifndef REDOP_EXACT_ACCUMULATOR_H
#define REDOP_EXACT_ACCUMULATOR_H

#include "exact/gpu.h"

/* Refuses a NULL or misaligned array of accumulators or results, or too long a one. */
redop_status_t exact_check_array(const void *array, size_t count, const char *name,
                                 const char *function);

/* Checks the type and x, and describes them as terms with no y. */
redop_status_t exact_describe(exact_terms_t *terms, const void *x, size_t count, redop_type_t type,
                              const char *function);

/* Adds terms from any memory to a host accumulator, and is done when it returns. */
redop_status_t exact_add_to_host(redop_exact_t *sum, const exact_terms_t *terms,
                                 redop_stream_t stream, const char *function);

#endif
