/* The CPU's shortcut for the mean of f32, f64 and complex values. Where their plain sum is finite
 * it never overflowed, so avg's slower steps, which can carry an overflow, would give the same
 * bits. */
#ifndef REDOP_CPU_MEAN_H
#define REDOP_CPU_MEAN_H

#include <stdbool.h>
#include <stddef.h>

/* Writes the sum of the sources, divided by n, for bytes [at, end). Stops before a line whose sum
 * may not be finite, and returns how far it got. `out` may be a source. To bypass the cache `out +
 * at` must start a line, and the caller must fence. */
typedef size_t mean_loop_t(char *out, const void *const *src, int n, size_t at, size_t end,
                           bool bypass_cache);

enum { MEAN_SOURCES = 8 };

/* of[k] is for k + 1 sources. One or two may be subtotals, with any n. */
typedef struct {
    mean_loop_t *of[MEAN_SOURCES];
} mean_loops_t;

const mean_loops_t *mean_loops(int isa, bool f64);

#endif
