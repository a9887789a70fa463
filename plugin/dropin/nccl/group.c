#include "dropin/nccl/group.h"

#include "base/util.h"
#include "dropin/nccl/batch.h"
#include "dropin/nccl/forward.h"
#include "dropin/nccl/report.h"

typedef struct {
    int depth, failure;
    nccl_call_t *calls;
    size_t count;
    creation_t *creations;
    bool serves;  /* some call may be redop's */
    bool follows; /* some call is for after NCCL's group has ended */
} group_t;

/* Small enough for the loader's reserve, which saves a call on each access. */
static _Thread_local group_t group __attribute__((tls_model("initial-exec")));

bool group_is_open(void) { return group.depth > 0; }

creation_t **group_creations(void) { return group.depth > 0 ? &group.creations : NULL; }

int group_note(int result) {
    if (!accepted(result) && group.depth > 0 && group.failure == NCCL_SUCCESS)
        group.failure = result;
    return result;
}

static redop_status_t append(group_t *to, nccl_call_t *call) {
    nccl_call_t *grown = array_grow(to->calls, to->count, sizeof *call);
    if (!grown)
        return FAIL_NO_MEMORY();
    to->calls = grown;
    TRY(call_keep(call));
    to->calls[to->count++] = *call;
    to->serves |= call->served != NULL;
    to->follows |= !call_enqueues(call);
    return REDOP_OK;
}

int group_add(nccl_call_t *call) {
    if (group.depth > 0)
        return group_note(report(append(&group, call)));
    group_t alone = {0};
    int result = report(append(&alone, call));
    return batch_run(alone.calls, alone.count, result, alone.serves);
}

bool group_uses_op(nccl_comm_t comm, int op) {
    for (size_t i = group.count; i-- > 0;)
        if (call_reduces(&group.calls[i]) && group.calls[i].comm == comm && group.calls[i].op == op)
            return true;
    return false;
}

void group_drop(nccl_comm_t comm) {
    size_t kept = 0;
    for (size_t i = 0; i < group.count; i++) {
        if (group.calls[i].comm == comm)
            call_drop(&group.calls[i]);
        else
            group.calls[kept++] = group.calls[i];
    }
    group.count = kept;
}

int ncclGroupStart(void) {
    TRY_NCCL(report(real_bind()));
    TRY_NCCL(report_nccl(real.GroupStart()));
    group.depth++;
    return NCCL_SUCCESS;
}

/* Whether that was the outermost level, and if so what it held. */
static bool leave_level(group_t *ended) {
    if (group.depth == 0 || --group.depth > 0)
        return false;
    *ended = group;
    group = (group_t){0};
    return true;
}

static int finish(const group_t *ended, int nccls_result, bool launches) {
    int result = ended->failure != NCCL_SUCCESS ? ended->failure : nccls_result;
    if (ended->serves || ended->follows || (launches && ended->count))
        return batch_run(ended->calls, ended->count, result, launches);
    for (size_t i = 0; i < ended->count; i++)
        call_drop(&ended->calls[i]);
    free(ended->calls);
    return result;
}

/* Dropping a creation replaces NCCL's message, so the first is kept. */
static int end_with_creations(const group_t *ended, int (*end)(void *), void *estimate) {
    bool refused = ended->failure != NCCL_SUCCESS;
    char *cause = refused ? strdup(ncclGetLastError(NULL)) : NULL;
    creations_start(ended->creations, refused);
    int result = creations_finish(ended->creations, report_nccl(end(estimate)));
    if (cause && strcmp(cause, ncclGetLastError(NULL)) != 0)
        report(FAIL(REDOP_INVALID, "%s", cause));
    free(cause);
    return result;
}

static int end_group(void *unused) {
    (void)unused;
    return real.GroupEnd();
}

int ncclGroupEnd(void) {
    TRY_NCCL(report(real_bind()));
    group_t ended;
    if (!leave_level(&ended))
        return report_nccl(real.GroupEnd());
    /* NCCL, too, makes a group's communicators before it launches anything. */
    if (ended.creations)
        return finish(&ended, end_with_creations(&ended, end_group, NULL), ended.count != 0);
    /* With nothing to serve, NCCL gets the very group that the program made. */
    if (!ended.serves && ended.failure == NCCL_SUCCESS)
        return finish(&ended, forward_and_end_group(ended.calls, ended.count), false);
    return finish(&ended, report_nccl(real.GroupEnd()), ended.serves);
}

/* The estimate is NCCL's, for the calls that it could run. */
int ncclGroupSimulateEnd(void *estimate) {
    TRY_NCCL(report(real_bind()));
    group_t ended;
    if (!leave_level(&ended))
        return REAL(GroupSimulateEnd, estimate);
    for (size_t i = 0; i < ended.count && ended.failure == NCCL_SUCCESS; i++) {
        nccl_call_t *call = &ended.calls[i];
        if (call_enqueues(call) &&
            (!call->served || call->nccl_knows || call->op < NCCL_BUILTIN_OPS))
            ended.failure = call_pass(call);
    }
    for (size_t i = 0; i < ended.count; i++)
        call_drop(&ended.calls[i]);
    return finish(&ended,
                  ended.creations ? end_with_creations(&ended, real.GroupSimulateEnd, estimate)
                                  : report_nccl(real.GroupSimulateEnd(estimate)),
                  false);
}
