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

/* Adds the call, unless it conflicts with an earlier one or there is no room. */
bool footprints_claim(footprints_t *footprints, const call_t *call);

#endif
