#include "transport/pcie/fold_threads.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>

#include "base/util.h"
#include "cpu/fold.h"
#include "cpu/form.h"
#include "cuda/general.h"
#include "handle/create.h"
#include "plan/tuning.h"

struct fold_threads {
    fold_place_t place;
    atomic_bool *is_served; /* for each warp group of each channel */
    pthread_t *threads;
    size_t count;
    atomic_bool stops;
    pthread_mutex_t lock;
    pthread_cond_t woken;
    atomic_uint wakes;
    atomic_uint_fast64_t announced, served; /* jobs */
    atomic_bool has_graphs;
};

static op_t ops[CPU_JOB_OPS];

static void resolve_ops(void) {
    const general_op_t *general;
    for (size_t i = 0; i < CPU_JOB_OPS && (general = general_op_at(i)); i++)
        if (!general->common ||
            op_resolve(&ops[i], general->definition->name, general->type->id, 0, true) !=
                REDOP_OK ||
            host_form_load(ops[i].variant) != REDOP_OK)
            ops[i].variant = NULL;
}

const op_t *fold_threads_op(size_t index) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, resolve_ops);
    return ops[index].variant ? &ops[index] : NULL;
}

static void fold_tile(const fold_place_t *place, char *channel, uint32_t group, uint32_t job) {
    const uint32_t ranks = (uint32_t)place->ranks, rank = (uint32_t)place->rank;
    const uint32_t half = cpu_job_half(job);
    const size_t slot_bytes = place->layout.slot_bytes;
    char *staging = channel + bytes_before_lines(ranks) + 2 * place->layout.line_bytes * ranks;
    const void *sources[MAX_PEERS];
    for (uint32_t r = 0; r < ranks; r++)
        sources[r] = staging + slot_bytes * (r == rank ? own_input_slot_index(ranks, group, half)
                                                       : slot_index(ranks, group, half, r));
    const op_t *op = fold_threads_op(cpu_job_op(job));
    host_fold(op, own_args(op), sources, place->ranks,
              staging + slot_bytes * slot_index(ranks, group, 1 - half, rank),
              cpu_job_bytes(job) / op_in_size(op));
}

/* The acquire pairs with the kernel's release of the job, and the release with its wait. */
static bool serve(fold_threads_t *threads, size_t lane) {
    const fold_place_t *place = &threads->place;
    char *channel = place->scratch + sizeof(scratch_header_t) +
                    lane / WARP_GROUPS * place->layout.channel_bytes;
    cpu_mailbox_t *mailbox = &((channel_control_t *)channel)->cpu[lane % WARP_GROUPS];
    if (__atomic_load_n(&mailbox->job, __ATOMIC_RELAXED) >> 32 ==
            __atomic_load_n(mailbox->done, __ATOMIC_RELAXED) ||
        atomic_exchange(&threads->is_served[lane], true))
        return false;
    const uint64_t job = __atomic_load_n(&mailbox->job, __ATOMIC_ACQUIRE);
    if (job >> 32 != __atomic_load_n(mailbox->done, __ATOMIC_RELAXED)) {
        fold_tile(place, channel, lane % WARP_GROUPS, (uint32_t)job);
        __atomic_store_n(mailbox->done, (uint32_t)(job >> 32), __ATOMIC_RELEASE);
        atomic_fetch_add(&threads->served, 1);
    }
    atomic_store(&threads->is_served[lane], false);
    return true;
}

/* With no job to come, it lasts until the next wake. */
static void nap(fold_threads_t *threads, unsigned wakes, double until) {
    const struct timespec end = {(time_t)until, (long)((until - (double)(time_t)until) * 1e9)};
    pthread_mutex_lock(&threads->lock);
    const bool is_woken = atomic_load(&threads->wakes) != wakes;
    const bool awaits_jobs = !__atomic_load_n(threads->place.failure, __ATOMIC_RELAXED) &&
                             (atomic_load(&threads->has_graphs) ||
                              atomic_load(&threads->served) < atomic_load(&threads->announced));
    if (!is_woken && awaits_jobs)
        pthread_cond_clockwait(&threads->woken, &threads->lock, CLOCK_MONOTONIC, &end);
    else if (!is_woken)
        pthread_cond_wait(&threads->woken, &threads->lock);
    pthread_mutex_unlock(&threads->lock);
}

/* Nothing tells the host when a kernel starts. So naps grow with the wait, and the delay that they
 * cause is a small part of it. Spinning instead would starve a thread that shares the core. */
static void *run(void *data) {
    fold_threads_t *threads = data;
    const size_t lanes = threads->place.layout.blocks * WARP_GROUPS;
    prctl(PR_SET_TIMERSLACK, CPU_FOLD_TIMER_SLACK_NS);
    double busy_at = seconds_now();
    for (unsigned seen = 0;;) {
        const unsigned wakes = atomic_load(&threads->wakes);
        if (atomic_load(&threads->stops))
            return NULL;
        bool is_busy = wakes != seen;
        seen = wakes;
        for (size_t lane = 0; lane < lanes; lane++)
            is_busy |= serve(threads, lane);
        const double now = seconds_now(), idle = is_busy ? 0 : now - busy_at;
        const double length = idle * CPU_FOLD_NAP_SHARE;
        busy_at = now - idle;
        if (idle > CPU_FOLD_SPIN_SECONDS)
            nap(threads, seen,
                now + (length < CPU_FOLD_LONGEST_NAP ? length : CPU_FOLD_LONGEST_NAP));
    }
}

/* The program's signals are not for these threads. */
static int start_threads(fold_threads_t *threads, size_t count) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int cause = 0;
    while (threads->count < count &&
           !(cause = pthread_create(&threads->threads[threads->count], NULL, run, threads)))
        pthread_setname_np(threads->threads[threads->count++], "redop fold");
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return cause;
}

redop_status_t fold_threads_start(fold_threads_t **threads, fold_place_t place, size_t count) {
    fold_threads_t *made = malloc(sizeof *made);
    if (!made)
        return FAIL_NO_MEMORY();
    *made = (fold_threads_t){.place = place,
                             .is_served =
                                 calloc(place.layout.blocks * WARP_GROUPS, sizeof(atomic_bool)),
                             .threads = calloc(count, sizeof(pthread_t)),
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .woken = PTHREAD_COND_INITIALIZER};
    const int cause = made->is_served && made->threads ? start_threads(made, count) : ENOMEM;
    if (cause) {
        fold_threads_stop(made);
        return FAIL(REDOP_SYSTEM, "cannot start a thread: %s", strerror(cause));
    }
    *threads = made;
    return REDOP_OK;
}

static void wake(fold_threads_t *threads) {
    pthread_mutex_lock(&threads->lock);
    atomic_fetch_add(&threads->wakes, 1);
    pthread_mutex_unlock(&threads->lock);
    pthread_cond_broadcast(&threads->woken);
}

void fold_threads_announce(fold_threads_t *threads, size_t jobs, bool is_captured) {
    if (is_captured)
        atomic_store(&threads->has_graphs, true);
    else
        atomic_fetch_add(&threads->announced, jobs);
    wake(threads);
}

void fold_threads_stop(fold_threads_t *threads) {
    if (!threads)
        return;
    atomic_store(&threads->stops, true);
    wake(threads);
    while (threads->count)
        pthread_join(threads->threads[--threads->count], NULL);
    free(threads->is_served);
    free(threads->threads);
    free(threads);
}
