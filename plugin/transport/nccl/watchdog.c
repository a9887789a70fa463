#include "transport/nccl/watchdog.h"

#include "base/util.h"

static void nap(messages_t *messages) {
    const long nanoseconds = 20000000, second = 1000000000;
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + nanoseconds) / second;
    until.tv_nsec = (until.tv_nsec + nanoseconds) % second;
    sem_timedwait(&messages->alarm, &until);
}

/* NCCL notices a dead peer on the network by itself. */
static bool nccl_has_failed(messages_t *messages) {
    int state = NCCL_SUCCESS;
    if (pthread_mutex_trylock(&messages->lock) == 0) {
        nccl.CommGetAsyncError(messages->nccl, &state);
        pthread_mutex_unlock(&messages->lock);
    }
    return state != NCCL_SUCCESS && state != NCCL_IN_PROGRESS;
}

/* A call that holds the lock for long is stuck inside NCCL, and only the abort will free it. */
static void abort_nccl(messages_t *messages) {
    bool locked = false;
    for (int tries = 0; tries < 200 && !(locked = pthread_mutex_trylock(&messages->lock) == 0);
         tries++)
        sleep_microseconds(1000);
    nccl_comm_t doomed = __atomic_exchange_n(&messages->nccl, NULL, __ATOMIC_SEQ_CST);
    if (locked)
        pthread_mutex_unlock(&messages->lock);
    nccl.CommAbort(doomed);
}

static uint32_t call_edges(const gpu_comm_t *comm) {
    return __atomic_load_n(&comm->status->call_edges, __ATOMIC_RELAXED);
}

/* Looks at the letters that the last look fetched, and fetches them again. It never waits, as the
 * copy may be queued behind the very call. Returns a failure_word, or 0. */
static uint32_t look_at_letters(gpu_comm_t *comm, uint32_t call) {
    const messages_t *messages = comm->messages;
    const letters_t *letters = &messages->letters;
    call_record_t *own = &messages->heads_seen[letters->peer_count].record;
    if (cu.StreamQuery(comm->stream) != 0)
        return 0;
    uint32_t failure = 0;
    for (size_t i = 0; !failure && own->number == call && i < letters->peer_count; i++)
        failure = failure_in_letter(own, (uint32_t)comm->base.rank, &messages->heads_seen[i],
                                    (uint32_t)letters->peers[i]);
    for (size_t i = 0; i < letters->peer_count; i++)
        cu.MemcpyAsync(&messages->heads_seen[i], letters->inbox + i * letters->bytes,
                       sizeof(letter_head_t), comm->stream);
    cu.MemcpyAsync(own, &messages->records[comm->base.rank], sizeof *own, comm->stream);
    return failure;
}

/* Returns when the communicator has failed or is closing. */
static void watch_calls(gpu_comm_t *comm) {
    messages_t *messages = comm->messages;
    const uint32_t rank = (uint32_t)comm->base.rank;
    enum { LOOKS_TO_A_VERDICT = 3 };
    uint32_t seen = 0, suspected = 0, errors = 0;
    double deadline = INFINITY;
    for (bool closing = false; !closing && !gpu_failure(&comm->base);) {
        nap(messages);
        closing = atomic_load(&messages->closing);
        uint32_t edges = call_edges(comm);
        bool stalled = edges == seen && edges % 2;
        if (edges != seen)
            deadline = edges % 2 ? comm_deadline(&comm->base) : INFINITY;
        seen = edges;
        /* A copy may catch a record half written, so only two alike count. */
        uint32_t mismatch = stalled ? look_at_letters(comm, edges) : 0;
        bool differs = mismatch && mismatch == suspected;
        suspected = mismatch;
        /* Between calls, an error may only mean that a peer has finished. In one, it may come of
         * messages that differ in size, which the letters explain better. */
        errors = stalled && nccl_has_failed(messages) ? errors + 1 : 0;
        if (differs)
            gpu_set_failure(&comm->base, mismatch);
        else if (errors > LOOKS_TO_A_VERDICT)
            gpu_set_failure(&comm->base, failure_of_rank(FAILED_IN_TRANSPORT, rank));
        else if (seconds_now() > deadline)
            gpu_set_failure(&comm->base, failure_of_rank(FAILED_TIMEOUT, rank));
    }
}

/* After a fault that the call itself has found, the other ranks need its letters and its vote. A
 * team's kernel finds one before any letter is sealed, and then pauses. */
static void let_call_end(gpu_comm_t *comm) {
    const uint32_t kind = failure_kind(gpu_failure(&comm->base));
    if (kind != FAILED_MISMATCH && kind != FAILED_LOCALLY && kind != FAILED_ZERO_DIVISOR)
        return;
    if (comm->messages->network.has_teams)
        sleep_microseconds(20000);
    const uint32_t edges = call_edges(comm);
    const double deadline = seconds_now() + 0.5;
    while (edges % 2 && call_edges(comm) == edges && seconds_now() < deadline)
        sleep_microseconds(1000);
}

static void *watch(void *data) {
    gpu_comm_t *comm = data;
    cu.CtxSetCurrent(comm->device.context);
    relaxed_capture_enter();
    watch_calls(comm);
    /* The failure is set first, so no rank votes for a call that the abort has spoilt. */
    if (gpu_failure(&comm->base)) {
        if (comm->messages->network.has_teams)
            comm->team->base.transport->fail(&comm->team->base, gpu_failure(&comm->base));
        let_call_end(comm);
        abort_nccl(comm->messages);
    }
    return NULL;
}

redop_status_t watchdog_start(gpu_comm_t *comm) {
    messages_t *messages = comm->messages;
    pthread_mutex_init(&messages->lock, NULL);
    sem_init(&messages->alarm, 0, 0);
    int cause = pthread_create(&messages->watchdog, NULL, watch, comm);
    messages->watched = cause == 0;
    return cause ? FAIL(REDOP_SYSTEM, "cannot start a thread: %s", strerror(cause)) : REDOP_OK;
}

void watchdog_wake(gpu_comm_t *comm) { sem_post(&comm->messages->alarm); }

void watchdog_stop(gpu_comm_t *comm) {
    messages_t *messages = comm->messages;
    if (!messages->watched)
        return;
    messages->watched = false;
    atomic_store(&messages->closing, true);
    watchdog_wake(comm);
    pthread_join(messages->watchdog, NULL);
    sem_destroy(&messages->alarm);
}
