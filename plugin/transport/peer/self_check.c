/* Proving at set-up that sums over peer memory come out right. */
#include "base/util.h"
#include "transport/gpu/agree.h"
#include "transport/lockstep.h"
#include "transport/peer/peer.h"

enum { CHECK_SMALL = 61, CHECK_LARGE = 40009, CHECK_SECONDS = 20 };

/* Twenty bits, so that the sum of MAX_PEERS is exact in any order. */
static float check_value(size_t index, int rank) {
    return (float)(((uint32_t)index * 2654435761U ^ (uint32_t)rank * 0x01000193U) >> 12);
}

static redop_status_t check_sums(const float *values, int ranks) {
    for (size_t i = 0; i < CHECK_SMALL + CHECK_LARGE; i++) {
        float sum = 0;
        for (int r = 0; r < ranks; r++)
            sum += check_value(i, r);
        if (values[i] != sum)
            return FAIL(REDOP_UNSUPPORTED, "a test sum over peer memory came out wrong");
    }
    return REDOP_OK;
}

/* Both protocols, on pinned host memory so that the result needs no copy back. */
static redop_status_t run_check(gpu_comm_t *comm, float *values) {
    for (size_t i = 0; i < CHECK_SMALL + CHECK_LARGE; i++)
        values[i] = check_value(i, comm->base.rank);
    const size_t counts[] = {CHECK_SMALL, CHECK_LARGE};
    const size_t ll_bytes = comm->peer->layout.ll_bytes;
    const double timeout = comm->base.timeout_seconds;
    comm->base.timeout_seconds = CHECK_SECONDS;
    redop_status_t status = REDOP_OK;
    for (size_t k = 0; k < COUNT_OF(counts) && status == REDOP_OK; k++) {
        char *buffer = (char *)(values + k * CHECK_SMALL);
        call_t call = {.comm = &comm->base,
                       .shape = {ALLREDUCE, comm->base.ranks, 0, counts[k], NULL, 4, 4},
                       .send = buffer,
                       .recv = buffer,
                       .stream = comm->stream,
                       .max_blocks = SIZE_MAX,
                       .op = comm->sum};
        comm->peer->layout.ll_bytes = k == 0 ? ll_bytes : 0;
        status = call_run(&call);
    }
    comm->peer->layout.ll_bytes = ll_bytes;
    comm->base.timeout_seconds = timeout;
    TRY(await_setup_stream(comm));
    TRY(status);
    if (comm_explain(gpu_failure(&comm->base)) != REDOP_OK)
        return FAIL(REDOP_UNSUPPORTED, "a test sum over peer memory failed: %s",
                    redop_last_error());
    return check_sums(values, comm->base.ranks);
}

static redop_status_t prepare_check(gpu_comm_t *comm) {
    TRY(peer_load(comm, &comm->sum, true));
    return comm->check_values ? REDOP_OK
                              : CU(MemHostAlloc, &comm->check_values,
                                   (CHECK_SMALL + CHECK_LARGE) * sizeof(float), GPU_HOST_MAPPED);
}

redop_status_t peer_self_check(gpu_comm_t *comm) {
    TRY(agree(comm, prepare_check(comm), NULL, NULL, 0));
    return agree(comm, run_check(comm, comm->check_values), NULL, NULL, 0);
}
