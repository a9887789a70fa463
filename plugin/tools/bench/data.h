/* One op on one type: its inputs, and what must come out. Inputs are random and repeat after a
 * prime number of elements, so that a buffer of any size can be checked in full, and quickly. */
#ifndef REDOP_BENCH_DATA_H
#define REDOP_BENCH_DATA_H

#include "tools/bench/options.h"

typedef struct {
    const char *name;
    redop_type_t type, output_type;
    redop_info_t info;
    bool from_file;
    int sources;
    redop_t op; /* with this rank's arguments, or for a fold every source's */
    size_t period;
    char **inputs; /* for each source a period, and room for another */
    char *expected;
    redop_t wire_fold; /* On the int8 wire, results depend on where a call starts and ends. */
    uint64_t fold_differences; /* elements on which the GPU's fold and the CPU's disagree */
} subject_t;

/* Needs only `name`, `type`, `from_file` and `sources` filled in. */
redop_status_t subject_prepare(subject_t *subject, const options_t *options);
void subject_free(subject_t *subject);

/* All `count` results of a call, in the machine's memory, the first for input element `first`. */
uint64_t subject_count_wrong(const subject_t *subject, const char *results, size_t first,
                             size_t count);

/* Relative L2 error of `scale` times a period of such results, of `type`, against op `name` done
 * exactly. NaN for an op that has no exact form here. */
double subject_error(const subject_t *subject, const char *name, redop_type_t type, double scale,
                     const char *results, size_t first, size_t count);

/* Elements as real numbers. Integers are truncated. */
long double value_at(const void *array, size_t index, redop_type_t type);
void set_value(void *array, size_t index, redop_type_t type, double value);

/* premulsum's scalar on a rank: exact in every type. */
double rank_scalar(redop_type_t type, int rank);

bool is_real(redop_type_t type);

#endif
