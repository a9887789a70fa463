/* Blocking calls become redop's collectives, which agree among themselves where the buffers are. */
#include "dropin/mpi/comms.h"
#include "dropin/mpi/shortcut.h"
#include "dropin/mpi/staging.h"
#include "dropin/mpi/state.h"
#include "mpi/copy.h"
#include "mpi/faults.h"

static redop_status_t scatter(const served_t *served, const void *input, void *output,
                              redop_comm_t comm) {
    const bound_t *bound = served->bound;
    if (served->call->kind == SCATTER_BLOCK)
        return redop_reduce_scatter(input, output, served->share.outputs, bound->info.type,
                                    bound->op, comm, NULL);
    size_t *counts = malloc((size_t)served->share.ranks * sizeof *counts);
    if (!counts)
        return FAIL_NO_MEMORY();
    for (int r = 0; r < served->share.ranks; r++)
        counts[r] = (size_t)count_for(served->call, r);
    redop_status_t status =
        redop_reduce_scatterv(input, output, counts, bound->info.type, bound->op, comm, NULL);
    free(counts);
    return status;
}

static redop_status_t move_to_start(char *buffer, size_t offset, size_t bytes) {
    if (offset >= bytes)
        return copy_anywhere(buffer, buffer + offset, bytes, NULL);
    char *between = malloc(bytes); /* CUDA has no copy for ranges that overlap */
    redop_status_t status =
        between ? copy_anywhere(between, buffer + offset, bytes, NULL) : FAIL_NO_MEMORY();
    if (status == REDOP_OK)
        status = copy_anywhere(buffer, between, bytes, NULL);
    free(between);
    return status;
}

/* A host copy of the result would take the whole call off the GPUs. So the result first replaces
 * its own input, which MPI leaves undefined after a scatter in place. */
static bool scatters_on_its_device(const served_t *served) {
    return served->share.first && served->share.input == served->call->recv &&
           !served->element->padded &&
           served->bound->info.input_size == served->bound->info.output_size &&
           pointer_device(served->call->recv) >= 0;
}

static redop_status_t scatter_on_device(const served_t *served, redop_comm_t comm) {
    char *buffer = served->call->recv;
    size_t size = served->bound->info.input_size, offset = served->share.first * size;
    TRY(scatter(served, buffer, buffer + offset, comm));
    return move_to_start(buffer, offset, served->share.outputs * size);
}

static redop_status_t run_staged(const served_t *served, const staged_t *staged,
                                 redop_comm_t comm) {
    const reduction_t *call = served->call;
    const bound_t *bound = served->bound;
    size_t count = served->share.inputs;
    if (!comm) {
        const void *sources[] = {staged->input, staged->output};
        redop_count_handled();
        return fold_anywhere(bound, sources, call->kind == LOCAL ? 2 : 1, staged->output, count);
    }
    if (call->kind == TO_ALL)
        return redop_allreduce(staged->input, staged->output, count, bound->info.type, bound->op,
                               comm, NULL);
    if (call->kind != TO_ROOT)
        return scatter(served, staged->input, staged->output, comm);
    redop_comm_trust_op(comm, bound->ours);
    return redop_reduce(staged->input, staged->output, count, bound->info.type, bound->op,
                        call->root, comm, NULL);
}

/* Fails the other ranks' call too, or they would wait for this one. */
static redop_status_t decline(redop_comm_t comm, redop_status_t status) {
    saved_error_t cause = {0};
    error_save(&cause, status);
    redop_comm_decline(comm);
    return error_take(&cause);
}

/* `comm` is NULL for one rank. */
static redop_status_t run(const served_t *served, redop_comm_t comm) {
    if (scatters_on_its_device(served))
        return scatter_on_device(served, comm);
    staged_t staged;
    redop_status_t status = stage(&staged, served, false);
    if (status == REDOP_OK)
        status = run_staged(served, &staged, comm);
    else if (comm)
        status = decline(comm, status);
    if (status == REDOP_OK)
        status = staged_deliver(&staged);
    staged_release(&staged);
    return status;
}

int serve_blocking(const served_t *served) {
    const reduction_t *call = served->call;
    redop_comm_t comm = NULL;
    if (served->share.ranks == 1)
        return conclude(call, run(served, NULL));
    int fault = job_tolerates_faults() ? fault_on(call->comm) : MPI_SUCCESS;
    if (fault != MPI_SUCCESS)
        return raise_error(call, fault);
    redop_status_t status = comm_find(&comm, call->comm);
    if (status == REDOP_OK)
        status = run(served, comm);
    if (status == REDOP_OK && served->predefined && !served->element->padded &&
        !served->bound->ours && !job_tolerates_faults() && !comm_is_being_freed())
        shortcut_remember(served, comm);
    if (status != REDOP_TRANSPORT || !job_tolerates_faults() ||
        (comm && redop_comm_status(comm) == REDOP_OK))
        return conclude(call, status);
    fault = fault_on(call->comm);
    fault = fault == MPI_SUCCESS ? FAULT_ELSEWHERE : fault;
    return comm ? raise_error(call, fault) : fault; /* set-up's own collective has raised it */
}
