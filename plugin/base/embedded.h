/* The headers that the run-time compilers need, built into the library. */
#ifndef REDOP_BASE_EMBEDDED_H
#define REDOP_BASE_EMBEDDED_H

#include <stddef.h>

extern const char *const embedded_names[];
extern const char *const embedded_texts[];
extern const size_t embedded_count;

/* Changes whenever any of them does. */
extern const char embedded_digest[];

#endif
