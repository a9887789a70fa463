/* Small helpers with no better home. */
#ifndef REDOP_BASE_UTIL_H
#define REDOP_BASE_UTIL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline size_t min_size(size_t a, size_t b) { return a < b ? a : b; }
static inline size_t max_size(size_t a, size_t b) { return a > b ? a : b; }
static inline size_t divide_up(size_t a, size_t b) { return a / b + (a % b != 0); }
static inline size_t round_up(size_t a, size_t step) { return divide_up(a, step) * step; }
static inline size_t round_down(size_t a, size_t step) { return a - a % step; }

static inline double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static inline void sleep_microseconds(long microseconds) {
    struct timespec pause = {0, microseconds * 1000};
    nanosleep(&pause, NULL);
}

/* Adds `word` to a comma-separated list, as far as it fits. */
static inline void list_append(char *list, size_t capacity, const char *word) {
    size_t used = strlen(list);
    snprintf(list + used, capacity - used, "%s%s", used ? ", " : "", word);
}

/* `array` with room for element `count`, perhaps moved; NULL, and `array` intact, if there is no
 * memory. Capacity is implied: 8, then powers of two. */
static inline void *array_grow(void *array, size_t count, size_t element_size) {
    bool full = count == 0 || (count >= 8 && (count & (count - 1)) == 0);
    return full ? realloc(array, max_size(2 * count, 8) * element_size) : array;
}

#endif
