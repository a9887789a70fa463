#include "comm/group.h"

#include <redop/interpose.h>
#include <stdatomic.h>

#include "base/log.h"
#include "base/trace.h"
#include "base/util.h"
#include "transport/lockstep.h"

typedef struct {
    int depth;
    uint64_t number;
    saved_error_t refused;
    call_t *calls;
    size_t call_count;
    redop_job_t *jobs;
    size_t job_count;
} group_t;

static _Thread_local group_t group;

static void account(const call_t *call) {
    redop_comm_t comm = call->comm;
    if (call->refused)
        return;
    if (!(comm->paths_taken >> call->path & 1) && comm->rank == 0 && call->path != VIA_NONE)
        log_line("a call on %zu bytes is the first of these %d ranks to take %s: %s",
                 call_input_bytes(call), comm->ranks, path_name(call->path),
                 path_reason(call->path));
    comm->paths_taken |= 1U << call->path;
    comm->last_path = call->path;
    stats_count(call->path);
}

redop_status_t group_refuse(redop_status_t status) {
    return group.depth ? error_save(&group.refused, status) : status;
}

redop_status_t group_submit(call_t *call) {
    if (group.depth == 0) {
        redop_status_t status = call_run(call);
        account(call);
        free(call->shape.offsets);
        return status;
    }
    call_t *grown = array_grow(group.calls, group.call_count, sizeof *call);
    if (!grown) {
        free(call->shape.offsets);
        return group_refuse(FAIL_NO_MEMORY());
    }
    group.calls = grown;
    group.calls[group.call_count++] = *call;
    return REDOP_OK;
}

redop_status_t group_submit_refusal(redop_comm_t comm, redop_stream_t stream,
                                    redop_status_t status) {
    saved_error_t cause = {0};
    error_save(&cause, group_refuse(status));
    if (comm->tells_refusals && !comm->transport->failure(comm)) {
        call_t refusal = {.comm = comm, .stream = stream};
        call_make_refusal(&refusal);
        group_submit(&refusal);
    }
    return error_take(&cause);
}

redop_status_t redop_comm_refuse(redop_comm_t comm, redop_stream_t stream, redop_status_t status) {
    TRY(group_refuse(comm_check(comm, "redop_comm_refuse")));
    if (status == REDOP_OK)
        return group_refuse(FAIL(REDOP_INVALID, "redop_comm_refuse: the status is no failure"));
    return group_submit_refusal(comm, stream, status);
}

redop_status_t group_submit_job(const void *key, redop_status_t (*run)(void *data), void *data) {
    redop_group_start();
    redop_job_t *grown = data ? array_grow(group.jobs, group.job_count, sizeof(redop_job_t)) : NULL;
    if (grown) {
        group.jobs = grown;
        group.jobs[group.job_count++] = (redop_job_t){key, run, data};
    } else {
        free(data);
    }
    redop_status_t status = grown ? REDOP_OK : group_refuse(FAIL_NO_MEMORY());
    redop_status_t ended = redop_group_end();
    return status != REDOP_OK ? status : ended;
}

bool group_is_open(void) { return group.depth > 0; }

uint64_t group_number(void) { return group.number; }

bool group_holds(redop_comm_t comm) {
    bool held = false;
    for (size_t i = 0; i < group.call_count; i++)
        held |= group.calls[i].comm == comm;
    for (size_t i = 0; i < group.job_count; i++)
        held |= group.jobs[i].key == comm;
    return held;
}

redop_status_t redop_group_start(void) {
    static _Atomic uint64_t groups;
    if (group.depth++ == 0)
        group.number = ++groups;
    return REDOP_OK;
}

static redop_status_t run_group(group_t *closed) {
    TRACE("redop_group_end");
    TRY(redop_run_jobs(closed->jobs, closed->job_count));
    redop_status_t status = lockstep_run(closed->calls, closed->call_count);
    for (size_t i = 0; i < closed->call_count; i++)
        account(&closed->calls[i]);
    return status;
}

/* A refusal drops the whole group, so the other ranks of each of its communicators must hear. */
static void tell_of_refusal(group_t *closed) {
    bool any = false;
    size_t kept = 0;
    for (size_t i = 0; i < closed->call_count; i++)
        any |= closed->calls[i].refused;
    for (size_t i = 0; any && i < closed->call_count; i++) {
        call_t *call = &closed->calls[i];
        bool tells = call->comm->tells_refusals && !call_is_idle(call);
        for (size_t k = 0; tells && k < kept; k++)
            tells = closed->calls[k].comm != call->comm;
        free(call->shape.offsets);
        call_make_refusal(call);
        if (tells)
            memmove(&closed->calls[kept++], call, sizeof *call);
    }
    lockstep_run(closed->calls, kept);
}

static redop_status_t close_group(bool run) {
    if (group.depth == 0)
        return FAIL(REDOP_INVALID, "no group is open on this thread; call redop_group_start first");
    if (--group.depth > 0 && run)
        return REDOP_OK;
    group_t closed = group; /* running a call may open a group of its own */
    group = (group_t){0};
    if (closed.refused.status != REDOP_OK && run)
        tell_of_refusal(&closed);
    redop_status_t status = error_take(&closed.refused);
    if (status == REDOP_OK && run)
        status = run_group(&closed);
    for (size_t i = 0; i < closed.call_count; i++)
        free(closed.calls[i].shape.offsets);
    for (size_t i = 0; i < closed.job_count; i++)
        free(closed.jobs[i].data);
    free(closed.calls);
    free(closed.jobs);
    return run ? status : REDOP_OK;
}

redop_status_t redop_group_end(void) { return close_group(true); }

redop_status_t redop_group_discard(void) { return close_group(false); }
