#include "transport/gpu/agree.h"

#include "base/util.h"
#include "nccl/gather.h"
#include "team/jobs.h"

static bool must_give_up(const gpu_comm_t *comm, double deadline) {
    return seconds_now() > deadline ||
           (comm->cancelled && __atomic_load_n(comm->cancelled, __ATOMIC_SEQ_CST));
}

static redop_status_t give_up(gpu_comm_t *comm, stuck_t how) {
    comm->stuck = how;
    return FAIL(REDOP_TIMED_OUT,
                "not all ranks joined in set-up within the timeout (REDOP_TIMEOUT); "
                "abort the NCCL communicator");
}

/* No timeout is needed: each set-up that this one waits for has its own. */
void await_turn(const gpu_comm_t *comm) {
    while (!job_has_turn(comm->base.token) && !must_give_up(comm, __builtin_inf()))
        sleep_microseconds(100);
}

typedef struct {
    gpu_comm_t *comm;
    int (*post)(void *);
    void *data;
} posting_t;

static redop_status_t take_turn(gpu_comm_t *comm) {
    ON_DEVICE(&comm->device);
    return order_begin(&comm->order, comm->stream);
}

/* This may run on another job's thread. Until then the device counts as idle, so that job can still
 * load its kernels. */
static int post_in_order(void *data) {
    const posting_t *posting = data;
    return take_turn(posting->comm) == REDOP_OK ? posting->post(posting->data) : NCCL_CUDA_ERROR;
}

redop_status_t post_for_setup(gpu_comm_t *comm, nccl_comm_t on, int (*post)(void *), void *data) {
    double deadline = comm_deadline(&comm->base);
    posting_t posting = {comm, post, data};
    int result =
        job_step_together(&(job_step_t){nccl.GroupStart, post_in_order, nccl.GroupEnd, &posting});
    while (result == NCCL_IN_PROGRESS && !must_give_up(comm, deadline))
        result = nccl_settle(on, result, seconds_now() + 1e-3);
    TRY(order_end(&comm->order, comm->stream));
    return result == NCCL_IN_PROGRESS ? give_up(comm, STUCK_IN_NCCL)
                                      : nccl_status(result, "a set-up message");
}

redop_status_t await_setup_stream(gpu_comm_t *comm) {
    double deadline = comm_deadline(&comm->base);
    int result;
    while ((result = cu.StreamQuery(comm->stream)) == GPU_NOT_READY) {
        if (must_give_up(comm, deadline))
            return give_up(comm, STUCK_ON_STREAM);
        sleep_microseconds(20);
    }
    return driver_status(result, "set-up");
}

typedef struct {
    gather_t gather;
    size_t step;
} gather_step_t;

static int post_step(void *data) {
    const gather_step_t *at = data;
    return gather_post(&at->gather, at->step);
}

static int post_all_gather(void *data) {
    const gather_t *g = data;
    return nccl.AllGather(g->records + (size_t)g->rank * g->record_bytes, g->records,
                          g->record_bytes, NCCL_BYTE, g->comm, g->stream);
}

/* NCCL's own all-gather comes first, since most programs use its connections anyway. */
static redop_status_t exchange_by_nccl(gpu_comm_t *comm) {
    gather_step_t at = {{comm->nccl, comm->stream, comm->base.rank, comm->base.ranks,
                         (char *)comm->verdicts, sizeof(verdict_t)},
                        0};
    if (!comm->rules.restricts_collectives)
        TRY(post_for_setup(comm, comm->nccl, post_all_gather, &at.gather));
    for (; comm->rules.restricts_collectives && at.step < gather_steps(comm->base.ranks); at.step++)
        TRY(post_for_setup(comm, comm->nccl, post_step, &at));
    return await_setup_stream(comm);
}

static redop_status_t exchange(gpu_comm_t *comm, redop_status_t so_far, const void *mine,
                               size_t size, int *descriptors) {
    if (comm->stuck || must_give_up(comm, __builtin_inf()))
        return so_far != REDOP_OK ? so_far : FAIL(REDOP_TIMED_OUT, "set-up has been given up");
    verdict_write(&comm->verdicts[comm->base.rank], ++comm->agreements, so_far, mine, size);
    if (comm->sockets.ranks)
        return sockets_exchange(&comm->sockets, comm->verdicts, descriptors,
                                (sockets_wait_t){comm_deadline(&comm->base), comm->cancelled});
    return comm->base.ranks > 1 ? exchange_by_nccl(comm) : REDOP_OK;
}

redop_status_t agree(gpu_comm_t *comm, redop_status_t so_far, const void *mine, void *all,
                     size_t size) {
    TRY(exchange(comm, so_far, mine, size, NULL));
    return verdicts_read(comm->verdicts, comm->base.ranks, comm->agreements, all, size);
}

redop_status_t agree_on_descriptors(gpu_comm_t *comm, redop_status_t so_far, int *descriptors) {
    TRY(exchange(comm, so_far, NULL, 0, descriptors));
    return verdicts_read(comm->verdicts, comm->base.ranks, comm->agreements, NULL, 0);
}
