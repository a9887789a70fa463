#include "cuda/fork.h"

#include "base/util.h"
#include "cuda/device.h"

static redop_status_t add_stream(fork_t *fork) {
    redop_stream_t *grown = array_grow(fork->streams, fork->count, sizeof(redop_stream_t));
    if (!grown)
        return FAIL_NO_MEMORY();
    fork->streams = grown;
    const int mode = relaxed_capture_enter();
    const redop_status_t status = CU(StreamCreate, &grown[fork->count], GPU_STREAM_NON_BLOCKING);
    relaxed_capture_leave(mode);
    fork->count += status == REDOP_OK;
    return status;
}

redop_status_t fork_create(fork_t *fork) {
    TRY(CU(EventCreate, &fork->event, GPU_EVENT_UNTIMED));
    return add_stream(fork);
}

void fork_destroy(fork_t *fork) {
    if (fork->event)
        cu.EventDestroy(fork->event);
    while (fork->count)
        cu.StreamDestroy(fork->streams[--fork->count]);
    free((void *)fork->streams);
}

static redop_status_t follow(fork_t *fork, redop_stream_t follower, redop_stream_t leader) {
    TRY(CU(EventRecord, fork->event, leader));
    return CU(StreamWaitEvent, follower, fork->event, 0);
}

static bool is_free_for(redop_stream_t side, int state, uint64_t capture) {
    int its_state;
    uint64_t its_capture;
    return cu.StreamGetCaptureInfo(side, &its_state, &its_capture, NULL, NULL, NULL) == 0 &&
           (its_state == 0 || (its_state == state && its_capture == capture));
}

redop_status_t fork_begin(fork_t *fork, redop_stream_t stream) {
    int state;
    uint64_t capture = 0;
    TRY(CU(StreamGetCaptureInfo, stream, &state, &capture, NULL, NULL, NULL));
    size_t i = 0;
    while (i < fork->count && !is_free_for(fork->streams[i], state, capture))
        i++;
    TRY(i == fork->count ? add_stream(fork) : REDOP_OK);
    TRY(follow(fork, fork->streams[i], stream));
    fork->side = fork->streams[i];
    return REDOP_OK;
}

redop_status_t fork_join(fork_t *fork, redop_stream_t stream) {
    redop_stream_t side = fork->side;
    fork->side = NULL;
    return side ? follow(fork, stream, side) : REDOP_OK;
}
