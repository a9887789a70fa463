#include "cuda/chain.h"

#include "base/util.h"

redop_status_t chain_create(chain_t *chain) {
    for (size_t i = 0; i < MAX_OPEN_CAPTURES; i++)
        TRY(CU(EventCreate, &chain->captures[i].last_point, GPU_EVENT_UNTIMED));
    return CU(EventCreate, &chain->latest, GPU_EVENT_UNTIMED);
}

void chain_destroy(chain_t *chain) {
    for (size_t i = 0; i < MAX_OPEN_CAPTURES; i++)
        if (chain->captures[i].last_point)
            cu.EventDestroy(chain->captures[i].last_point);
    if (chain->latest)
        cu.EventDestroy(chain->latest);
}

static redop_status_t follow_captured(chain_t *chain, redop_stream_t stream, uint64_t id,
                                      bool joins_graphs) {
    for (size_t i = 0; i < min_size(chain->capture_count, MAX_OPEN_CAPTURES); i++) {
        if (chain->captures[i].id == id) {
            chain->current = &chain->captures[i];
            return CU(StreamWaitEvent, stream, chain->current->last_point, 0);
        }
    }
    chain->current = &chain->captures[chain->capture_count++ % MAX_OPEN_CAPTURES];
    chain->current->id = id;
    chain->current->record = NULL;
    chain->in_graphs |= joins_graphs;
    return joins_graphs ? CU(StreamWaitEvent, stream, chain->latest, GPU_WAIT_EXTERNAL) : REDOP_OK;
}

redop_status_t chain_follow(chain_t *chain, redop_stream_t stream, bool joins_graphs) {
    int state;
    uint64_t capture;
    TRY(CU(StreamGetCaptureInfo, stream, &state, &capture, NULL, NULL, NULL));
    if (state == GPU_CAPTURING)
        return follow_captured(chain, stream, capture, joins_graphs);

    unsigned long long id; /* handles are reused, and the per-thread one names many streams */
    TRY(CU(StreamGetId, stream, &id));
    if (id != chain->latest_stream || chain->in_graphs)
        TRY(CU(StreamWaitEvent, stream, chain->latest, 0));
    chain->latest_stream = id;
    chain->current = NULL;
    return REDOP_OK;
}

/* The new point follows the last, whose edge is now needless and would slow each replay. CUDA keeps
 * the edges of a graph that allocates memory, which does no other harm. */
static void drop_last_edge(chain_capture_t *capture, gpu_graph_t graph, const gpu_node_t *tails,
                           size_t tail_count) {
    if (capture->record && capture->only_tail && tail_count > 0)
        cu.GraphRemoveDependencies(graph, &capture->only_tail, &capture->record, 1);
    capture->only_tail = tail_count == 1 ? *tails : NULL;
}

/* The record node hangs off to the side, so that nothing in the graph waits for it. */
static redop_status_t record_in_graph(chain_t *chain, redop_stream_t stream) {
    chain_capture_t *capture = chain->current;
    int state;
    gpu_graph_t graph;
    const gpu_node_t *tails;
    size_t tail_count;
    TRY(CU(StreamGetCaptureInfo, stream, &state, NULL, &graph, &tails, &tail_count));
    drop_last_edge(capture, graph, tails, tail_count);
    if (!capture->record)
        return CU(GraphAddEventRecordNode, &capture->record, graph, tails, tail_count,
                  chain->latest);
    for (size_t i = 0; i < tail_count; i++) {
        /* CUDA refuses an edge that it has already, as when a call has launched nothing. */
        int result = cu.GraphAddDependencies(graph, &tails[i], &capture->record, 1);
        TRY(result == GPU_INVALID_VALUE ? REDOP_OK
                                        : driver_status(result, "cuGraphAddDependencies"));
    }
    return REDOP_OK;
}

/* The event is recorded now and not when the stream changes, as this one may be destroyed by then.
 */
redop_status_t chain_extend(chain_t *chain, redop_stream_t stream, bool joins_graphs) {
    TRY(CU(EventRecord, chain->current ? chain->current->last_point : chain->latest, stream));
    return chain->current && joins_graphs ? record_in_graph(chain, stream) : REDOP_OK;
}
