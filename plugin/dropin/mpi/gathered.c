/* MPI_Iallreduce and MPI_Ireduce in one step: MPI gathers every rank's input, as a request that it
 * drives itself, and the fold runs when that is complete. No rank depends on another's
 * coming back here, but one that gets a result holds all the inputs. */
#include <limits.h>

#include "dropin/mpi/nonblocking.h"
#include "mpi/copy.h"

/* A rank's block is its input and then its arguments. */
typedef struct {
    started_t started;
    size_t count, input_bytes, unit, block_bytes;
    char *blocks, *own;
} gather_t;

static redop_status_t fold_blocks(const gather_t *gather) {
    const started_t *started = &gather->started;
    TRY(take_args(started, gather->blocks + gather->input_bytes, gather->block_bytes));
    const void **sources = malloc((size_t)started->ranks * sizeof *sources);
    if (!sources)
        return FAIL_NO_MEMORY();
    for (int r = 0; r < started->ranks; r++)
        sources[r] = gather->blocks + (size_t)r * gather->block_bytes;
    redop_status_t status = redop_fold_host(started->op, sources, started->ranks,
                                            started->staged.output, gather->count);
    free((void *)sources);
    return status == REDOP_OK ? staged_deliver(&started->staged) : status;
}

static redop_status_t deliver(pending_t *pending) {
    gather_t *gather = (gather_t *)pending;
    redop_status_t status = gather->started.staged.outputs ? fold_blocks(gather) : REDOP_OK;
    free(gather->blocks); /* the program may not look at the request for a long time */
    gather->blocks = NULL;
    return status;
}

static void release(pending_t *pending) {
    gather_t *gather = (gather_t *)pending;
    started_release(&gather->started);
    free(gather->blocks);
    free(gather);
}

static redop_status_t pack(gather_t *gather, const served_t *served, bool holds_all) {
    const share_t *share = &served->share;
    TRY(started_init(&gather->started, served));
    gather->count = share->inputs;
    gather->input_bytes = share->inputs * served->bound->info.input_size;
    size_t used = gather->input_bytes + gather->started.args_size;
    gather->unit = divide_up(used + 1, INT_MAX / 2); /* MPI counts in an int */
    gather->block_bytes = round_up(used, gather->unit);
    size_t total = gather->block_bytes * (holds_all ? (size_t)share->ranks : 1);
    if (!(gather->blocks = malloc(total + 1)))
        return FAIL(REDOP_SYSTEM,
                    "no host memory for the %zu bytes of all ranks' inputs; use the blocking call",
                    total);
    gather->own = gather->blocks + (holds_all ? (size_t)share->rank * gather->block_bytes : 0);
    if (gather->input_bytes)
        memcpy(gather->own, gather->started.staged.input, gather->input_bytes);
    memset(gather->own + used, 0, gather->block_bytes - used);
    return copy_anywhere(gather->own + gather->input_bytes, served->bound->args.data,
                         gather->started.args_size, NULL);
}

static int start(const gather_t *gather, const reduction_t *call, bool holds_all) {
    MPI_Datatype unit = MPI_BYTE;
    if (gather->unit > 1) {
        PMPI_Type_contiguous((int)gather->unit, MPI_BYTE, &unit);
        PMPI_Type_commit(&unit);
    }
    int count = (int)(gather->block_bytes / gather->unit);
    const void *send = holds_all ? MPI_IN_PLACE : gather->own;
    int result = call->kind == TO_ALL
                     ? PMPI_Iallgather(send, count, unit, gather->blocks, count, unit, call->comm,
                                       call->request)
                     : PMPI_Igather(send, count, unit, holds_all ? gather->blocks : NULL, count,
                                    unit, call->root, call->comm, call->request);
    if (gather->unit > 1)
        PMPI_Type_free(&unit);
    return result;
}

int serve_gathered(const served_t *served) {
    const reduction_t *call = served->call;
    gather_t *gather = malloc(sizeof *gather);
    if (!gather)
        return conclude(call, FAIL_NO_MEMORY());
    *gather = (gather_t){.started.pending = {.deliver = deliver, .release = release}};
    bool holds_all = call->kind == TO_ALL || call->root == served->share.rank;
    int result = conclude(call, pack(gather, served, holds_all));
    if (result == MPI_SUCCESS)
        result = start(gather, call, holds_all);
    redop_count_handled();
    return pending_start(&gather->started.pending, call, result);
}
