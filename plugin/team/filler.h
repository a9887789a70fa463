/* Fills memory that another core is about to read, and has read before. Ordinary stores must first
 * take each line back from that core. That is quick if the two share a cache; if they do not,
 * stores that bypass the cache can be over twice as quick. A virtual machine hides which it is, and
 * changes it, so a filler times both ways now and then. */
#ifndef REDOP_TEAM_FILLER_H
#define REDOP_TEAM_FILLER_H

#include <stdbool.h>
#include <stddef.h>

/* Zero at first. */
typedef struct {
    unsigned fills;
    double cached_seconds; /* for each byte, at the latest trial */
    bool bypasses;
} filler_t;

/* `to` is aligned to 16 bytes. A release store after it publishes the bytes, as it would memcpy's.
 */
void fill(filler_t *filler, char *to, const char *from, size_t bytes);

#endif
