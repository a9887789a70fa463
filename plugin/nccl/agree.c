#include "nccl/agree.h"

#include "coll/jobs.h"
#include "core/util.h"

static bool must_give_up(const gpu_comm_t *comm, double deadline) {
    return seconds_now() > deadline ||
           (comm->cancelled && __atomic_load_n(comm->cancelled, __ATOMIC_SEQ_CST));
}

/* Those that it waits for have deadlines of their own. */
void await_turn(const gpu_comm_t *comm, uint64_t token) {
    while (!job_has_turn(token) && !must_give_up(comm, __builtin_inf()))
        sleep_microseconds(100);
}

redop_status_t await_setup_stream(gpu_comm_t *comm) {
    double deadline = comm_deadline(&comm->base);
    int result;
    while ((result = cu.StreamQuery(comm->stream)) == GPU_NOT_READY) {
        comm->stuck = must_give_up(comm, deadline);
        if (comm->stuck)
            return FAIL(REDOP_TIMED_OUT,
                        "not all ranks joined in set-up within REDOP_TIMEOUT; abort "
                        "the NCCL communicator");
        sleep_microseconds(20);
    }
    return driver_status(result, "set-up");
}

redop_status_t agree(gpu_comm_t *comm, redop_status_t so_far, const void *mine, void *all,
                     size_t size) {
    comm->stuck |= must_give_up(comm, __builtin_inf());
    if (comm->stuck)
        return so_far != REDOP_OK ? so_far
                                  : FAIL(REDOP_TIMED_OUT, "an earlier set-up call timed out");
    verdict_t *verdicts = (verdict_t *)comm->records, *own = &verdicts[comm->base.rank];
    verdict_write(own, ++comm->agreements, so_far, mine, size);
    if (comm->base.ranks > 1) {
        double deadline = comm_deadline(&comm->base);
        siblings_meet(comm->siblings, deadline);
        int result =
            nccl.AllGather(own, verdicts, sizeof *own, NCCL_BYTE, comm->nccl, comm->stream);
        while (result == NCCL_IN_PROGRESS && !must_give_up(comm, deadline))
            result = nccl_settle(comm->nccl, result, seconds_now() + 1e-3);
        comm->stuck = result == NCCL_IN_PROGRESS;
        TRY(nccl_status(result, "ncclAllGather"));
        TRY(await_setup_stream(comm));
    }
    return verdicts_read(verdicts, comm->base.ranks, comm->agreements, all, size);
}
