#include "dropin/nccl/batch.h"

#include <pthread.h>
#include <redop/interpose.h>

#include "base/util.h"
#include "dropin/nccl/connect.h"
#include "dropin/nccl/forward.h"
#include "dropin/nccl/report.h"
#include "dropin/nccl/streams.h"

typedef struct {
    nccl_call_t *calls;
    size_t count;
    comm_t **comms; /* those of the calls, each held once */
    size_t comm_count;
    bool forwards;
} batch_t;

#define EACH_CALL(call, batch)                                                                     \
    for (nccl_call_t * (call) = (batch)->calls; (call) < (batch)->calls + (batch)->count; (call)++)

static comm_t *comm_of(const batch_t *batch, const nccl_call_t *call) {
    for (size_t i = 0; i < batch->comm_count; i++)
        if (batch->comms[i]->nccl == call->comm)
            return batch->comms[i];
    return NULL;
}

static redop_status_t hold_comms(batch_t *batch) {
    EACH_CALL(call, batch) {
        if (call->kind == CALL_DISPOSE || comm_of(batch, call))
            continue;
        comm_t **grown = array_grow((void *)batch->comms, batch->comm_count, sizeof(comm_t *));
        batch->comms = grown ? grown : batch->comms;
        if (!grown || !(grown[batch->comm_count] = comm_get(call->comm)))
            return FAIL_NO_MEMORY();
        batch->comm_count++;
    }
    return REDOP_OK;
}

static void release_comms(batch_t *batch) {
    while (batch->comm_count)
        comm_release(batch->comms[--batch->comm_count]);
}

static int check_alive(const comm_t *comm) {
    return atomic_load(&comm->aborted)
               ? report(FAIL(REDOP_ABORTED, "the communicator has been aborted"))
               : NCCL_SUCCESS;
}

/* Waits for what NCCL is doing in the background on non-blocking communicators. */
static int settle(const batch_t *batch, int result) {
    if (result != NCCL_IN_PROGRESS)
        return result;
    for (size_t i = 0; i < batch->comm_count; i++) {
        TRY_NCCL(comm_settle(batch->comms[i]));
        comm_pay_mark(batch->comms[i]);
    }
    return NCCL_SUCCESS;
}

static bool needs_connecting(const batch_t *batch) {
    EACH_CALL(call, batch) {
        const comm_t *comm = comm_of(batch, call);
        if (comm && connect_is_due(comm, call))
            return true;
    }
    return false;
}

static bool has_kind(const batch_t *batch, call_kind_t kind) {
    EACH_CALL(call, batch) {
        if (call->kind == kind)
            return true;
    }
    return false;
}

static bool serves_on(const batch_t *batch, const comm_t *comm) {
    EACH_CALL(call, batch) {
        if (call->served && (!comm || call->comm == comm->nccl))
            return true;
    }
    return false;
}

/* Where NCCL runs all of a communicator's calls, it joins their streams itself. */
static bool needs_joining(const batch_t *batch, const comm_t *comm) {
    return streams_differ(comm->nccl, batch->calls, batch->count) && serves_on(batch, comm) &&
           !comm_is_stopped(comm);
}

static int join_streams(const batch_t *batch, int so_far) {
    for (size_t i = 0; i < batch->comm_count && accepted(so_far); i++) {
        if (needs_joining(batch, batch->comms[i])) {
            TRY_NCCL(so_far = settle(batch, so_far));
            TRY_NCCL(report(streams_join(batch->comms[i]->nccl, batch->calls, batch->count)));
        }
    }
    return so_far;
}

/* If redop refuses a call it runs none, and tells the other ranks of all of them. A communicator's
 * streams have been joined, so its calls can share one, and with it a launch. */
static redop_status_t serve(const batch_t *batch) {
    EACH_CALL(call, batch) { TRY(call->served ? call_check_comm(comm_of(batch, call)) : REDOP_OK); }
    redop_group_start();
    const comm_t *comm = NULL;
    redop_stream_t hub = NULL;
    EACH_CALL(call, batch) {
        if (!call->served)
            continue;
        if (!comm || comm->nccl != call->comm) {
            comm = comm_of(batch, call);
            hub = streams_hub(call->comm, batch->calls, batch->count);
        }
        call_serve(call, comm, hub);
    }
    return redop_group_end();
}

/* The group runs nothing, and the other ranks may be waiting in any of its reductions. */
static void tell_of_refusal(const batch_t *batch) {
    redop_group_start();
    EACH_CALL(call, batch) {
        const comm_t *comm = comm_of(batch, call);
        if ((call->kind == CALL_REFUSED || (call->served && !call_falls_to_nccl(call, comm))) &&
            call_check_comm(comm) == REDOP_OK)
            redop_comm_refuse(atomic_load(&comm->redop), call->stream, REDOP_INVALID);
    }
    redop_group_end();
}

static int forward(const batch_t *batch) {
    bool any = false;
    EACH_CALL(call, batch) {
        if (!call_enqueues(call) || call->served)
            continue;
        any = true;
        TRY_NCCL(check_alive(comm_of(batch, call)));
    }
    if (!any)
        return NCCL_SUCCESS;
    real.GroupStart();
    return forward_and_end_group(batch->calls, batch->count);
}

/* Served calls go first because NCCL, too, runs a group's collectives before its sends. */
static int launch(const batch_t *batch) {
    if (needs_connecting(batch))
        TRY_NCCL(report(connect_all(batch->comms, batch->comm_count, batch->calls, batch->count)));
    EACH_CALL(call, batch) {
        if (call->served && call_falls_to_nccl(call, comm_of(batch, call)))
            call_give_to_nccl(call);
    }
    TRY_NCCL(join_streams(batch, NCCL_SUCCESS));
    TRY_NCCL(report(serve(batch)));
    return join_streams(batch, batch->forwards ? forward(batch) : NCCL_SUCCESS);
}

static void destroy_ops(const batch_t *batch) {
    EACH_CALL(call, batch) {
        const comm_t *comm = call->kind == CALL_DESTROY_OP ? comm_of(batch, call) : NULL;
        if (comm && !atomic_load(&comm->aborted))
            real.RedOpDestroy(call->op, call->comm);
    }
}

static int finalize(const batch_t *batch) {
    EACH_CALL(call, batch) {
        if (call->kind != CALL_FINALIZE)
            continue;
        comm_t *comm = comm_of(batch, call);
        comm->finalized = true;
        if (atomic_load(&comm->redop))
            redop_comm_drain(atomic_load(&comm->redop));
        TRY_NCCL(check_alive(comm));
    }
    int result = real.GroupStart();
    EACH_CALL(call, batch) {
        if (call->kind == CALL_FINALIZE)
            result = first_failure(result, REAL(CommFinalize, call->comm));
    }
    return first_failure(result, real.GroupEnd());
}

/* Ours go first: their kernels may be using NCCL's windows. */
static int destroy(const batch_t *batch) {
    EACH_CALL(call, batch) {
        comm_t *comm = call->kind == CALL_DESTROY ? comm_find(call->comm) : NULL;
        if (comm) {
            comm_retire(comm);
            comm_await_alone(comm, __builtin_inf());
            comm_dispose(comm);
        }
    }
    int result = real.GroupStart();
    EACH_CALL(call, batch) {
        if (call->kind == CALL_DESTROY)
            result = first_failure(result, REAL(CommDestroy, call->comm));
    }
    return first_failure(result, real.GroupEnd());
}

static bool has_work(const batch_t *batch) {
    return batch->forwards || has_kind(batch, CALL_ADOPT_WINDOW);
}

static int run_held(const batch_t *batch, int result) {
    if (has_kind(batch, CALL_REFUSED) && needs_connecting(batch))
        connect_all(batch->comms, batch->comm_count, batch->calls, batch->count);
    if (has_kind(batch, CALL_REFUSED))
        tell_of_refusal(batch);
    if (accepted(result) && has_work(batch) && (result = settle(batch, result)) == NCCL_SUCCESS)
        result = launch(batch);
    destroy_ops(batch);
    if (has_kind(batch, CALL_FINALIZE) && (result = settle(batch, result)) == NCCL_SUCCESS)
        result = finalize(batch);
    return has_kind(batch, CALL_DESTROY) ? settle(batch, result) : result;
}

static void free_batch(batch_t *batch) {
    release_comms(batch);
    EACH_CALL(call, batch) {
        if (call->kind == CALL_DISPOSE)
            comm_dispose_aborted(call->aborted);
        call_drop(call);
    }
    free(batch->calls);
    free((void *)batch->comms);
}

static void *run_behind(void *data) {
    batch_t *batch = data;
    int result = run_held(batch, NCCL_IN_PROGRESS);
    for (size_t i = 0; i < batch->comm_count; i++) {
        if (!accepted(result))
            atomic_store(&batch->comms[i]->late_error, result);
        comm_set_busy(batch->comms[i], false);
    }
    free_batch(batch);
    free(batch);
    return NULL;
}

/* A non-blocking communicator must not wait for other ranks in the caller's thread. */
static bool belongs_behind(const batch_t *batch, int so_far) {
    if (!accepted(so_far) || has_kind(batch, CALL_DESTROY) || has_kind(batch, CALL_DISPOSE))
        return false;
    bool finalizes = has_kind(batch, CALL_FINALIZE);
    if (so_far == NCCL_IN_PROGRESS)
        return finalizes || has_work(batch);
    bool behind = finalizes || has_kind(batch, CALL_ADOPT_WINDOW) ||
                  (serves_on(batch, NULL) && needs_connecting(batch));
    for (size_t i = 0; behind && i < batch->comm_count; i++)
        behind = comm_is_non_blocking(batch->comms[i]);
    return behind;
}

static bool start_behind(const batch_t *batch) {
    pthread_t thread;
    batch_t *copy = malloc(sizeof *copy);
    if (!copy)
        return false;
    *copy = *batch;
    for (size_t i = 0; i < batch->comm_count; i++)
        comm_set_busy(batch->comms[i], true);
    if (pthread_create(&thread, NULL, run_behind, copy) == 0) {
        pthread_detach(thread);
        return true;
    }
    for (size_t i = 0; i < batch->comm_count; i++)
        comm_set_busy(batch->comms[i], false);
    free(copy);
    return false;
}

int batch_run(nccl_call_t *calls, size_t count, int so_far, bool forwards) {
    batch_t batch = {.calls = calls, .count = count, .forwards = forwards};
    int result = first_failure(so_far, report(hold_comms(&batch)));
    if (belongs_behind(&batch, result) && start_behind(&batch))
        return NCCL_IN_PROGRESS;
    /* ncclCommWindowRegister returns success while it is still under way. */
    if (result == NCCL_SUCCESS && has_kind(&batch, CALL_ADOPT_WINDOW))
        result = NCCL_IN_PROGRESS;
    result = run_held(&batch, result);
    release_comms(&batch);
    if (accepted(result) && has_kind(&batch, CALL_DESTROY))
        result = destroy(&batch);
    free_batch(&batch);
    return result;
}
