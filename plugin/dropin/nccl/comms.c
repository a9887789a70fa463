#include "dropin/nccl/comms.h"

#include <pthread.h>
#include <redop/interpose.h>
#include <sched.h>

#include "base/util.h"
#include "dropin/nccl/report.h"

/* Slots are reused and never freed, so that a look-up takes no lock. */
typedef struct slot {
    comm_t comm;
    _Atomic(nccl_comm_t) key;
    atomic_int holders;
    bool taken;
    struct slot *next;
} slot_t;

enum { BUCKET_BITS = 6 };

static _Atomic(slot_t *) buckets[1 << BUCKET_BITS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for taking and giving up slots */
static pthread_mutex_t marks_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int unsettled_count; /* of communicators that are busy or owe a mark */

static slot_t *slot_of(comm_t *comm) { return (slot_t *)comm; }

static _Atomic(slot_t *) *bucket_of(nccl_comm_t key) {
    return &buckets[(uintptr_t)key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - BUCKET_BITS)];
}

comm_t *comm_find(nccl_comm_t key) {
    for (slot_t *slot = atomic_load(bucket_of(key)); key && slot; slot = slot->next) {
        if (atomic_load(&slot->key) != key)
            continue;
        /* Either this sees that it has been retired, or whoever retired it sees this holder. */
        atomic_fetch_add(&slot->holders, 1);
        if (atomic_load(&slot->key) == key)
            return &slot->comm;
        atomic_fetch_sub(&slot->holders, 1);
    }
    return NULL;
}

static comm_t *add(nccl_comm_t key) {
    _Atomic(slot_t *) *bucket = bucket_of(key);
    slot_t *slot = atomic_load(bucket);
    while (slot && slot->taken)
        slot = slot->next;
    if (!slot) {
        if (!(slot = calloc(1, sizeof *slot)))
            return NULL;
        slot->next = atomic_load(bucket);
        atomic_store(bucket, slot);
    }
    slot->taken = true;
    slot->comm = (comm_t){.nccl = key};
    atomic_fetch_add(&slot->holders, 1);
    atomic_store(&slot->key, key);
    return &slot->comm;
}

comm_t *comm_get(nccl_comm_t key) {
    comm_t *comm = comm_find(key);
    if (comm)
        return comm;
    pthread_mutex_lock(&lock);
    if (!(comm = comm_find(key)))
        comm = add(key);
    pthread_mutex_unlock(&lock);
    return comm;
}

comm_t *comm_get_new(nccl_comm_t key) {
    comm_t *stale = comm_find(key);
    if (stale) {
        comm_retire(stale);
        if (comm_await_alone(stale, ABORT_GRACE_SECONDS))
            comm_dispose(stale);
    }
    return comm_get(key);
}

void comm_release(comm_t *comm) {
    if (comm)
        atomic_fetch_sub(&slot_of(comm)->holders, 1);
}

void comm_retire(comm_t *comm) { atomic_store(&slot_of(comm)->key, NULL); }

bool comm_await_alone(comm_t *comm, double seconds) {
    double deadline = seconds_now() + seconds;
    while (atomic_load(&slot_of(comm)->holders) > 1) {
        if (seconds_now() > deadline)
            return false;
        sleep_microseconds(50);
    }
    return true;
}

void comm_dispose(comm_t *comm) {
    if (atomic_load(&comm->owes_mark))
        atomic_fetch_sub(&unsettled_count, 1);
    redop_comm_destroy(atomic_load(&comm->redop));
    for (size_t i = 0; i < comm->handle_count; i++)
        redop_destroy(comm->handles[i].op);
    free(comm->handles);
    free(comm->windows);
    free(comm->set_up.text);
    comm_release(comm);
    pthread_mutex_lock(&lock);
    slot_of(comm)->taken = false;
    pthread_mutex_unlock(&lock);
}

/* Set-up publishes `redop` before a call looks at `stopped`, so no call slips between the two. */
void comm_stop(comm_t *comm) {
    __atomic_store_n(&comm->stopped, 1, __ATOMIC_SEQ_CST);
    redop_comm_t redop = atomic_load(&comm->redop);
    if (redop)
        redop_comm_abort(redop);
    pthread_mutex_lock(&lock);
    if (comm->child_in_set_up)
        __atomic_store_n(&comm->child_in_set_up->stopped, 1, __ATOMIC_SEQ_CST);
    pthread_mutex_unlock(&lock);
}

/* Even a communicator that has no set-up must remember this, or it would start one. */
void comm_stop_and_wait(nccl_comm_t key) {
    comm_t *comm = key ? comm_get(key) : NULL;
    if (comm) {
        comm_stop(comm);
        comm_await_alone(comm, ABORT_GRACE_SECONDS);
    }
    comm_release(comm);
}

void comm_abort(comm_t *comm) {
    atomic_store(&comm->aborted, true);
    comm_stop(comm);
    comm_retire(comm);
    comm_await_alone(comm, ABORT_GRACE_SECONDS);
}

void comm_dispose_aborted(comm_t *comm) {
    const double patience_seconds = 5;
    if (comm_await_alone(comm, patience_seconds))
        comm_dispose(comm);
}

void comm_adopt_child(comm_t *parent, comm_t *child) {
    pthread_mutex_lock(&lock);
    parent->child_in_set_up = child;
    if (child && atomic_load(&parent->aborted))
        __atomic_store_n(&child->stopped, 1, __ATOMIC_SEQ_CST);
    pthread_mutex_unlock(&lock);
}

bool comm_is_stopped(const comm_t *comm) {
    return __atomic_load_n(&comm->stopped, __ATOMIC_SEQ_CST);
}

bool comm_is_non_blocking(const comm_t *comm) {
    return !nccl_rules(comm->has_config ? &comm->config.config : NULL).blocking;
}

int comm_settle(const comm_t *comm) {
    int state = NCCL_IN_PROGRESS;
    for (; state == NCCL_IN_PROGRESS; sched_yield()) {
        if (atomic_load(&comm->aborted))
            return report(FAIL(REDOP_ABORTED, "the communicator has been aborted"));
        TRY_NCCL(REAL(CommGetAsyncError, comm->nccl, &state));
    }
    return report_nccl(state);
}

void comm_owe_mark(comm_t *comm, redop_stream_t stream) {
    comm->owed_stream = stream;
    atomic_fetch_add(&unsettled_count, 1);
    atomic_store(&comm->owes_mark, true);
}

/* A watchdog thread may poll too, and nobody may go on before the mark is set. */
bool comm_pay_mark(comm_t *comm) {
    if (!atomic_load(&comm->owes_mark))
        return true;
    int state = NCCL_SUCCESS;
    pthread_mutex_lock(&marks_lock);
    if (atomic_load(&comm->owes_mark)) {
        real.CommGetAsyncError(comm->nccl, &state);
        if (state != NCCL_IN_PROGRESS) {
            int marked =
                report(redop_comm_after_nccl(atomic_load(&comm->redop), comm->owed_stream));
            if (marked != NCCL_SUCCESS)
                atomic_store(&comm->late_error, marked);
            atomic_store(&comm->owes_mark, false);
            atomic_fetch_sub(&unsettled_count, 1);
        }
    }
    pthread_mutex_unlock(&marks_lock);
    return state != NCCL_IN_PROGRESS;
}

void comm_set_busy(comm_t *comm, bool busy) {
    atomic_fetch_add(&comm->busy, busy ? 1 : -1);
    atomic_fetch_add(&unsettled_count, busy ? 1 : -1);
}

int comm_enter(nccl_comm_t key) {
    TRY_NCCL(report(real_bind()));
    comm_t *comm = atomic_load(&unsettled_count) ? comm_find(key) : NULL;
    while (comm && atomic_load(&comm->busy))
        sleep_microseconds(50);
    if (comm)
        comm_pay_mark(comm);
    comm_release(comm);
    return NCCL_SUCCESS;
}
