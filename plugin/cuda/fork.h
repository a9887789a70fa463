/* A side stream, on which a kernel runs beside those that follow on the caller's stream. The device
 * must be current throughout. */
#ifndef REDOP_CUDA_FORK_H
#define REDOP_CUDA_FORK_H

#include "cuda/driver.h"

typedef struct {
    gpu_event_t event;
    /* A stream that has joined a capture stays in it to its end, so each open one needs its own. */
    redop_stream_t *streams, side;
    size_t count;
} fork_t;

redop_status_t fork_create(fork_t *fork);
void fork_destroy(fork_t *fork);

/* Sets fork->side to a stream that waits for what is on `stream` now. */
redop_status_t fork_begin(fork_t *fork, redop_stream_t stream);
/* Makes `stream` wait for the side stream, if there is one. */
redop_status_t fork_join(fork_t *fork, redop_stream_t stream);

#endif
