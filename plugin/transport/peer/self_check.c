/* Proving at set-up that sums through the scratch come out right. Each round has other values and
 * goes through the same lines and slots. So a write that the link drops, or lets a flag overtake,
 * leaves an old value in a sum or a rank waiting. */
#include "base/util.h"
#include "transport/gpu/agree.h"
#include "transport/lockstep.h"
#include "transport/peer/peer.h"

/* These take one shot, two shots, and Simple. */
enum { SMALL = 61, MEDIUM = 4099, LARGE = 40009, VALUES = SMALL + MEDIUM + LARGE };
enum { ROUNDS = 3, CHECK_SECONDS = 20 };

/* Twenty bits, so that the sum of MAX_PEERS is exact in any order. */
static float check_value(size_t index, int rank, size_t round) {
    const uint32_t place = (uint32_t)(round * VALUES + index);
    return (float)((place * 2654435761U ^ (uint32_t)rank * 0x01000193U) >> 12);
}

static bool sums_are_right(const float *values, int ranks, size_t round) {
    for (size_t i = 0; i < VALUES; i++) {
        float sum = 0;
        for (int r = 0; r < ranks; r++)
            sum += check_value(i, r, round);
        if (values[i] != sum)
            return false;
    }
    return true;
}

/* The values are in pinned host memory, so that the result needs no copy back. */
static redop_status_t run_round(gpu_comm_t *comm, size_t round) {
    float *values = comm->check_values;
    for (size_t i = 0; i < VALUES; i++)
        values[i] = check_value(i, comm->base.rank, round);
    const size_t counts[] = {SMALL, MEDIUM, LARGE};
    scratch_layout_t *layout = &comm->peer->layout;
    const scratch_layout_t usual = *layout;
    const double timeout = comm->base.timeout_seconds;
    comm->base.timeout_seconds = CHECK_SECONDS;
    redop_status_t status = REDOP_OK;
    for (size_t k = 0; k < COUNT_OF(counts) && status == REDOP_OK; values += counts[k++]) {
        call_t call = {.comm = &comm->base,
                       .shape = {ALLREDUCE, comm->base.ranks, 0, counts[k], NULL, 4, 4, 0},
                       .send = (char *)values,
                       .recv = (char *)values,
                       .stream = comm->stream,
                       .max_blocks = 2,
                       .op = comm->sum};
        layout->ll_bytes = counts[k] == LARGE ? 0 : usual.ll_bytes;
        layout->allreduce_slot_bytes = PLAN_MIN_SLOT_BYTES; /* so that it takes several steps */
        status = call_run(&call);
    }
    *layout = usual;
    comm->base.timeout_seconds = timeout;
    TRY(await_setup_stream(comm));
    return status;
}

/* A rank whose sum is wrong goes on, since the others wait for it. */
static redop_status_t run_rounds(gpu_comm_t *comm) {
    const char *memory = comm->peer->layout.on_host ? "host" : "peer";
    bool right = true;
    for (size_t round = 0; round < ROUNDS; round++) {
        TRY(run_round(comm, round));
        if (comm_explain(gpu_failure(&comm->base)) != REDOP_OK)
            return FAIL(REDOP_UNSUPPORTED, "a test sum over %s memory failed: %s", memory,
                        redop_last_error());
        right &= sums_are_right(comm->check_values, comm->base.ranks, round);
    }
    return right ? REDOP_OK
                 : FAIL(REDOP_UNSUPPORTED, "a test sum over %s memory came out wrong", memory);
}

static redop_status_t prepare_check(gpu_comm_t *comm) {
    TRY(peer_load(comm, &comm->sum, true));
    return comm->check_values
               ? REDOP_OK
               : CU(MemHostAlloc, &comm->check_values, VALUES * sizeof(float), GPU_HOST_MAPPED);
}

redop_status_t peer_self_check(gpu_comm_t *comm) {
    TRY(agree(comm, prepare_check(comm), NULL, NULL, 0));
    return agree(comm, run_rounds(comm), NULL, NULL, 0);
}
