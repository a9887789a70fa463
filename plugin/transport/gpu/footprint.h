/* Whether calls can run side by side: none may write memory that another uses. */
#ifndef REDOP_TRANSPORT_GPU_FOOTPRINT_H
#define REDOP_TRANSPORT_GPU_FOOTPRINT_H

#include "transport/call.h"

typedef struct {
    uintptr_t begin, end;
} span_t;

typedef struct {
    span_t input, args, output;
} footprint_t;

enum { MOST_FOOTPRINTS = 256 };

typedef struct {
    size_t count;
    footprint_t hull, of[MOST_FOOTPRINTS];
} footprints_t;

void footprints_clear(footprints_t *footprints);

/* Calls whose inputs are all read first, and whose results are written in order, may overwrite. */
typedef enum { NO_OVERLAP, MAY_OVERWRITE } overlap_t;

/* Adds the call, unless it conflicts with an earlier one or there is no room. */
bool footprints_claim(footprints_t *footprints, const call_t *call, overlap_t overlap);

#endif
