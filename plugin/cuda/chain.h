/* A sequence of points on any streams and in any graphs, each of which waits for the one before.
 * The device must be current throughout. */
#ifndef REDOP_CUDA_CHAIN_H
#define REDOP_CUDA_CHAIN_H

#include "cuda/driver.h"

enum { MAX_OPEN_CAPTURES = 8 };

/* A graph waits for `latest` before its first point, and has one node that records it again. */
typedef struct {
    uint64_t id;
    gpu_event_t last_point; /* recorded inside the capture, where an event is only an edge */
    gpu_node_t record;
    gpu_node_t only_tail; /* of the last point, or NULL if it has several */
} chain_capture_t;

typedef struct {
    gpu_event_t latest;
    unsigned long long latest_stream;
    bool in_graphs; /* so a graph may have recorded `latest`, unseen */
    chain_capture_t captures[MAX_OPEN_CAPTURES], *current;
    size_t capture_count;
} chain_t;

redop_status_t chain_create(chain_t *chain);
void chain_destroy(chain_t *chain);

/* Makes the stream wait for the latest point, and then sets the next. Unless `joins_graphs`, a
 * graph's points follow only each other, and it gets no event nodes. */
redop_status_t chain_follow(chain_t *chain, redop_stream_t stream, bool joins_graphs);
redop_status_t chain_extend(chain_t *chain, redop_stream_t stream, bool joins_graphs);

#endif
