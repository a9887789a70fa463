/* Destroying a communicator of our own without waiting for ever. api.h says when NCCL would. */
#include <pthread.h>

#include "base/util.h"
#include "cuda/device.h"
#include "nccl/api.h"

enum { PATIENCE_SECONDS = 10, FIRST_VERSION_THAT_WAITS = 23100 };

typedef struct {
    bool may_abort;
    size_t count;
    nccl_comm_t comms[];
} doomed_t;

static int for_each(const doomed_t *doomed, int (*action)(nccl_comm_t)) {
    relaxed_capture_enter(); /* for good: the thread is ours */
    nccl.GroupStart();
    for (size_t i = 0; i < doomed->count; i++)
        action(doomed->comms[i]);
    return nccl.GroupEnd();
}

static bool ends_within(pthread_t thread, int seconds, void **result) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += seconds;
    return pthread_timedjoin_np(thread, result, &until) == 0;
}

/* Returns NULL unless it has succeeded. */
static void *finalize(void *data) {
    const doomed_t *doomed = data;
    const double deadline = seconds_now() + PATIENCE_SECONDS - 1;
    int result = for_each(doomed, nccl.CommFinalize);
    bool settles = result == NCCL_IN_PROGRESS;
    for (size_t i = 0; settles && i < doomed->count; i++)
        settles = (result = nccl_settle(doomed->comms[i], NCCL_IN_PROGRESS, deadline)) == 0;
    return result == NCCL_SUCCESS ? data : NULL;
}

static void *destroy(void *data) {
    doomed_t *doomed = data;
    pthread_t thread;
    void *flushed = doomed;
    bool waits = doomed->may_abort && pthread_create(&thread, NULL, finalize, doomed) == 0 &&
                 !ends_within(thread, PATIENCE_SECONDS, &flushed);
    for_each(doomed, flushed && !waits ? nccl.CommDestroy : nccl.CommAbort);
    if (waits)
        pthread_join(thread, NULL);
    free(doomed);
    return NULL;
}

void nccl_destroy_all(const nccl_comm_t *comms, size_t count, bool in_graphs) {
    pthread_t thread;
    doomed_t *doomed = count ? malloc(sizeof *doomed + count * sizeof(nccl_comm_t)) : NULL;
    if (!doomed)
        return;
    doomed->may_abort = !in_graphs && nccl.version >= FIRST_VERSION_THAT_WAITS;
    doomed->count = count;
    memcpy(doomed->comms, comms, count * sizeof(nccl_comm_t));
    if (pthread_create(&thread, NULL, destroy, doomed) != 0)
        free(doomed);
    else if (!ends_within(thread, (in_graphs ? 1 : 2) * PATIENCE_SECONDS, NULL))
        pthread_detach(thread);
}
