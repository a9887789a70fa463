#include "dropin/nccl/streams.h"

#include "cuda/device.h"

/* A default stream's handle means the current device's. */
static redop_status_t enter_device(device_scope_t *scope, nccl_comm_t comm) {
    int ordinal;
    device_t device;
    TRY(NCCL(CommCuDevice, comm, &ordinal));
    TRY(device_open(&device, ordinal));
    return device_enter(scope, &device);
}

redop_status_t stream_mark(nccl_comm_t comm, redop_stream_t stream, gpu_event_t event) {
    device_scope_t scope;
    TRY(enter_device(&scope, comm));
    redop_status_t status = CU(EventRecord, event, stream);
    device_leave(&scope);
    return status;
}

/* Visits the streams of the calls on one communicator, passing over immediate repeats. */
typedef struct {
    nccl_comm_t comm;
    const nccl_call_t *at, *end;
    const nccl_call_t *latest;
} walk_t;

static bool next_stream(walk_t *walk, redop_stream_t *stream) {
    for (; walk->at < walk->end; walk->at++) {
        const nccl_call_t *call = walk->at;
        if (call->comm == walk->comm && call_enqueues(call) &&
            (!walk->latest || call->stream != walk->latest->stream)) {
            walk->latest = call;
            *stream = call->stream;
            return true;
        }
    }
    return false;
}

bool streams_differ(nccl_comm_t comm, const nccl_call_t *calls, size_t count) {
    walk_t walk = {comm, calls, calls + count, NULL};
    redop_stream_t first, second;
    return next_stream(&walk, &first) && next_stream(&walk, &second);
}

redop_stream_t streams_hub(nccl_comm_t comm, const nccl_call_t *calls, size_t count) {
    walk_t walk = {comm, calls, calls + count, NULL};
    redop_stream_t first = NULL;
    next_stream(&walk, &first);
    return first;
}

static redop_status_t capture_of(uint64_t *capture, redop_stream_t stream) {
    int state;
    TRY(CU(StreamGetCaptureInfo, stream, &state, capture, NULL, NULL, NULL));
    if (state != GPU_CAPTURING)
        *capture = UINT64_MAX;
    return REDOP_OK;
}

/* Waiting for a captured stream would draw the others into its graph. */
static redop_status_t check_captures(redop_stream_t hub, walk_t others) {
    uint64_t wanted, capture;
    TRY(capture_of(&wanted, hub));
    for (redop_stream_t stream; next_stream(&others, &stream);) {
        TRY(capture_of(&capture, stream));
        if (capture != wanted)
            return FAIL(REDOP_UNSUPPORTED, "a group's streams on one communicator must all be in "
                                           "the same graph capture, or all in none");
    }
    return REDOP_OK;
}

static redop_status_t join_at(redop_stream_t hub, walk_t others, gpu_event_t event) {
    redop_stream_t stream;
    TRY(check_captures(hub, others));
    for (walk_t walk = others; next_stream(&walk, &stream);) {
        TRY(CU(EventRecord, event, stream));
        TRY(CU(StreamWaitEvent, hub, event, 0));
    }
    TRY(CU(EventRecord, event, hub));
    while (next_stream(&others, &stream))
        TRY(CU(StreamWaitEvent, stream, event, 0));
    return REDOP_OK;
}

redop_status_t streams_join(nccl_comm_t comm, const nccl_call_t *calls, size_t count) {
    walk_t walk = {comm, calls, calls + count, NULL};
    redop_stream_t hub;
    device_scope_t scope;
    gpu_event_t event;
    if (!next_stream(&walk, &hub))
        return REDOP_OK;
    TRY(enter_device(&scope, comm));
    redop_status_t status = CU(EventCreate, &event, GPU_EVENT_UNTIMED);
    if (status == REDOP_OK) {
        status = join_at(hub, walk, event);
        cu.EventDestroy(event);
    }
    device_leave(&scope);
    return status;
}
