#include "dropin/nccl/connect.h"

#include <redop/interpose.h>

#include "base/log.h"
#include "base/settings.h"
#include "base/util.h"
#include "dropin/nccl/ops.h"

typedef struct {
    comm_t *comm;
    const nccl_call_t *calls, *end;
} task_t;

static bool takes_any_path(const nccl_call_t *call) {
    return call->kind == CALL_REFUSED || (call->served && !call->only_if_fused);
}

static bool needs_set_up(const comm_t *comm, const nccl_call_t *call) {
    if (atomic_load(&comm->redop) || comm->set_up.status != REDOP_OK || comm->finalized ||
        comm_is_stopped(comm))
        return false;
    return takes_any_path(call) ||
           (!comm->lacks_fused_path && (call->served || call->kind == CALL_ADOPT_WINDOW));
}

bool connect_is_due(const comm_t *comm, const nccl_call_t *call) {
    return call->comm == comm->nccl &&
           (call->kind == CALL_ADOPT_WINDOW || needs_set_up(comm, call));
}

static bool speaks_first(const comm_t *comm, atomic_bool *said) {
    int rank;
    return !comm_is_stopped(comm) && nccl.CommUserRank(comm->nccl, &rank) == NCCL_SUCCESS &&
           rank == 0 && !atomic_exchange(said, true);
}

/* The program would run on NCCL alone. But a bad setting, or one that cannot be met, is an error.
 */
static bool is_for_want_of_something(redop_status_t status) {
    const char *path = setting_text("REDOP_PATH");
    const bool insists = path && (strcmp(path, "peer") == 0 || strcmp(path, "pcie") == 0);
    return status != REDOP_INVALID && status != REDOP_MISMATCH && status != REDOP_TIMED_OUT &&
           !(status == REDOP_UNSUPPORTED && insists);
}

static void note_failure(comm_t *comm, redop_status_t status) {
    static atomic_bool said;
    error_save(&comm->set_up, status);
    comm->falls_back = is_for_want_of_something(status);
    if (comm->falls_back && speaks_first(comm, &said))
        say("NCCL keeps a communicator's reductions, with its own rounding, because %s",
            comm->set_up.text ? comm->set_up.text : "set-up failed");
}

static void set_up(comm_t *comm, bool any_path) {
    static atomic_bool said;
    redop_comm_t made;
    redop_t special[MOST_SPECIAL_OPS];
    saved_error_t settings = {0};
    redop_comm_options_t options = {.flags = REDOP_COMM_PATIENT | REDOP_COMM_NCCL_OPS |
                                             (any_path ? 0 : REDOP_COMM_FUSED_ONLY),
                                    .cancelled = &comm->stopped,
                                    .nccl_config = comm->has_config ? &comm->config.config : NULL,
                                    .ops = special};
    options.failure = error_save(&settings, ops_list_special(special, &options.op_count));
    options.reason = settings.text;
    redop_status_t status = redop_comm_create_nccl_from(&made, comm->nccl, &options);
    free(settings.text);
    if (status == REDOP_UNSUPPORTED && !any_path) {
        comm->lacks_fused_path = true;
        log_line("NCCL keeps the calls that only a fused path would serve: %s", redop_last_error());
    } else if (status != REDOP_OK) {
        note_failure(comm, status);
    } else {
        comm->fused = redop_comm_is_fused(made);
        comm->lacks_fused_path = !comm->fused;
        atomic_store(&comm->redop, made);
        if (!comm->fused && ops_policy_is_exact() && speaks_first(comm, &said))
            say("a communicator needs NCCL's sends and receives, so its reductions may be slower "
                "than NCCL's; "
                "REDOP_POLICY=fast leaves them to NCCL, and REDOP_LOG=1 tells why");
    }
}

static redop_status_t set_up_new(void *comm) {
    set_up(comm, ops_take_any_path());
    return REDOP_OK;
}

void connect_new(comm_t *const *comms, size_t count) {
    redop_job_t *jobs = count && ops_any_served() ? calloc(count, sizeof *jobs) : NULL;
    for (size_t i = 0; jobs && i < count; i++)
        jobs[i] = (redop_job_t){comms[i], set_up_new, comms[i]};
    if (jobs)
        redop_run_jobs(jobs, count);
    free(jobs);
}

/* A window that some rank cannot use is adopted by none, and its calls are staged. A rank with no
 * room to note it says so by offering NULL. */
static void adopt(comm_t *comm, const nccl_call_t *call) {
    window_t *grown = array_grow(comm->windows, comm->window_count, sizeof *grown);
    window_t window = {grown ? *call->window : NULL, call->recv};
    comm->windows = grown ? grown : comm->windows;
    if (redop_comm_adopt_window(atomic_load(&comm->redop), window.window, window.buffer,
                                call->count) != REDOP_OK)
        log_line("calls on the window at %p will be staged: %s", window.buffer, redop_last_error());
    else if (grown)
        comm->windows[comm->window_count++] = window;
}

static redop_status_t run_task(void *data) {
    const task_t *task = data;
    comm_t *comm = task->comm;
    bool due = false, any_path = false;
    for (const nccl_call_t *call = task->calls; call < task->end; call++) {
        due |= call->comm == comm->nccl && needs_set_up(comm, call);
        any_path |= call->comm == comm->nccl && takes_any_path(call);
    }
    if (due)
        set_up(comm, any_path);
    for (const nccl_call_t *call = task->calls; call < task->end; call++)
        if (call->comm == comm->nccl && call->kind == CALL_ADOPT_WINDOW && comm->fused)
            adopt(comm, call);
    return REDOP_OK;
}

redop_status_t connect_all(comm_t *const *comms, size_t comm_count, const nccl_call_t *calls,
                           size_t call_count) {
    task_t *tasks = calloc(comm_count, sizeof *tasks);
    redop_job_t *jobs = calloc(comm_count, sizeof *jobs);
    for (size_t i = 0; tasks && jobs && i < comm_count; i++) {
        tasks[i] = (task_t){comms[i], calls, calls + call_count};
        jobs[i] = (redop_job_t){comms[i], run_task, &tasks[i]};
    }
    redop_status_t status = tasks && jobs ? redop_run_jobs(jobs, comm_count) : FAIL_NO_MEMORY();
    free(tasks);
    free(jobs);
    return status;
}

/* redop knows a registration by its buffer, so other windows on the same one go with it. */
void connect_drop_window(comm_t *comm, void *window) {
    void *buffer = NULL;
    for (size_t i = 0; i < comm->window_count; i++)
        if (comm->windows[i].window == window)
            buffer = comm->windows[i].buffer;
    for (size_t i = comm->window_count; buffer && i-- > 0;) {
        if (comm->windows[i].buffer == buffer) {
            redop_comm_deregister(atomic_load(&comm->redop), buffer);
            comm->windows[i] = comm->windows[--comm->window_count];
        }
    }
}
