/* What both ways of serving a non-blocking call keep of it. */
#include "cuda/device.h"
#include "dropin/mpi/nonblocking.h"

redop_status_t started_init(started_t *started, const served_t *served) {
    started->ranks = served->share.ranks;
    started->args_size = served->bound->args.data ? served->bound->info.data_size : 0;
    started->pending.ends_on_host =
        !served->share.outputs || pointer_device(served->call->recv) < 0;
    TRY(stage(&started->staged, served, true));
    return redop_clone(&started->op, served->bound->op);
}

void started_release(const started_t *started) {
    staged_release(&started->staged);
    redop_destroy(started->op);
}

redop_status_t take_args(const started_t *started, const char *first, size_t stride) {
    size_t size = started->args_size, ranks = (size_t)started->ranks;
    if (size == 0)
        return REDOP_OK;
    char *each = malloc(ranks * size);
    if (!each)
        return FAIL_NO_MEMORY();
    for (size_t r = 0; r < ranks; r++)
        memcpy(each + r * size, first + r * stride, size);
    redop_args_t args = {.size = sizeof args, .data = each, .data_size = size, .sources = ranks};
    redop_status_t status = redop_set_args(started->op, &args);
    args.sources = 0;
    if (status == REDOP_INVALID) /* its prepare takes none, so they are the same on all ranks */
        status = redop_set_args(started->op, &args);
    free(each);
    return status;
}
