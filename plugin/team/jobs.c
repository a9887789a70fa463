#include "team/jobs.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"
#include "base/util.h"

#define TURN_UNKNOWN ((uint64_t)0)
#define TURN_OVER UINT64_MAX

typedef struct worker {
    const redop_job_t *first, *end;
    struct worker *workers, *workers_end;
    _Atomic uint64_t turn;
    _Atomic(const job_step_t *) step; /* until it has been posted */
    int step_result;
    pthread_t thread;
    bool started;
    saved_error_t error;
} worker_t;

static _Thread_local worker_t *self;

bool job_has_turn(uint64_t token) {
    uint64_t unknown = TURN_UNKNOWN;
    atomic_compare_exchange_strong(&self->turn, &unknown, token / 2 + 1);
    for (const worker_t *other = self->workers; other < self->workers_end; other++)
        if (atomic_load(&other->turn) < atomic_load(&self->turn))
            return false;
    return true;
}

static bool must_post_for_all(void) {
    for (const worker_t *other = self->workers; other < self->workers_end; other++)
        if (atomic_load(&other->step) ? other < self : atomic_load(&other->turn) == TURN_UNKNOWN)
            return false;
    return true;
}

static void post_steps(worker_t *first, worker_t *end) {
    const job_step_t *own = atomic_load(&self->step), *step;
    own->begin();
    for (worker_t *worker = first; worker < end; worker++)
        if ((step = atomic_load(&worker->step)))
            worker->step_result = step->post(step->data);
    int result = own->end();
    /* This thread's own step goes last, so that no other takes itself for the first meanwhile. */
    for (worker_t *worker = end; worker-- > first;) {
        if (!atomic_load(&worker->step))
            continue;
        worker->step_result = worker->step_result ? worker->step_result : result;
        atomic_store(&worker->step, NULL);
    }
}

int job_step_together(const job_step_t *step) {
    if (atomic_load(&self->turn) != TURN_UNKNOWN) {
        step->begin();
        int posted = step->post(step->data), ended = step->end();
        return posted ? posted : ended;
    }
    atomic_store(&self->step, step);
    while (atomic_load(&self->step)) {
        if (must_post_for_all() && atomic_load(&self->step))
            post_steps(self, self->workers_end);
        else
            sleep_microseconds(50);
    }
    return self->step_result;
}

/* A job that fails does not stop the next: the other ranks will be in it. */
static void *work(void *data) {
    self = data;
    for (const redop_job_t *job = self->first; job < self->end; job++)
        if (job->key == self->first->key)
            error_save(&self->error, job->run(job->data));
    atomic_store(&self->turn, TURN_OVER);
    return NULL;
}

static size_t assign_workers(worker_t *workers, const redop_job_t *jobs, size_t count) {
    size_t assigned = 0;
    for (const redop_job_t *job = jobs; job < jobs + count; job++) {
        size_t i = 0;
        while (i < assigned && workers[i].first->key != job->key)
            i++;
        if (i == assigned)
            workers[assigned++] = (worker_t){.first = job, .end = jobs + count, .workers = workers};
    }
    return assigned;
}

static void start(worker_t *worker) {
    int cause = pthread_create(&worker->thread, NULL, work, worker);
    worker->started = cause == 0;
    if (worker->started)
        return;
    error_save(&worker->error, FAIL(REDOP_SYSTEM, "cannot start a thread: %s", strerror(cause)));
    atomic_store(&worker->turn, TURN_OVER);
}

redop_status_t redop_run_jobs(const redop_job_t *jobs, size_t count) {
    if (count == 0)
        return REDOP_OK;
    if (!jobs)
        return FAIL(REDOP_INVALID, "redop_run_jobs: jobs is NULL");
    if (self && count == 1) /* a step of the job that this thread is running, so in its turn */
        return jobs->run(jobs->data);
    worker_t *workers = calloc(count, sizeof *workers);
    if (!workers)
        return FAIL_NO_MEMORY();
    worker_t *end = workers + assign_workers(workers, jobs, count);
    for (worker_t *worker = workers; worker < end; worker++) {
        worker->workers_end = end;
        start(worker);
    }
    saved_error_t first = {0};
    for (worker_t *worker = workers; worker < end; worker++) {
        if (worker->started)
            pthread_join(worker->thread, NULL);
        error_save(&first, error_take(&worker->error));
    }
    free(workers);
    return error_take(&first);
}
