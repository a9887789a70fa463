/* Building the peer route: map every rank's window, and prove that it works. */
#include <unistd.h>

#include "base/util.h"
#include "comm/group.h"
#include "transport/gpu/agree.h"
#include "transport/peer/multimem.h"

/* A flag equals the epoch of the call that it vouches for, and a counter that of the last call. So
 * with all equal at the start, no flag passes for the first call's. */
static redop_status_t clear_window(gpu_comm_t *comm, uint32_t first_epoch) {
    char *window = heap_part(&comm->peer.heap, comm->base.rank);
    TRY(CU(MemsetD32Async, window, first_epoch, comm->peer.layout.total_bytes / 4, comm->stream));
    TRY(CU(MemsetD32Async, window, 0, sizeof(window_header_t) / 4, comm->stream));
    return await_setup_stream(comm);
}

static redop_status_t map_peers(gpu_comm_t *comm, const int *descriptors) {
    for (int r = 0; r < comm->base.ranks; r++) {
        if (r != comm->base.rank)
            TRY(heap_map_peer(&comm->peer.heap, r, descriptors[r]));
        comm->peer.windows[r] = heap_part(&comm->peer.heap, r);
    }
    return REDOP_OK;
}

static redop_status_t share_windows(gpu_comm_t *comm, uint32_t first_epoch) {
    int descriptors[MAX_PEERS];
    memset(descriptors, -1, sizeof descriptors);
    redop_status_t status =
        heap_open(&comm->peer.heap, &comm->device, comm->base.rank, comm->base.ranks,
                  comm->peer.layout.total_bytes, &descriptors[comm->base.rank]);
    if (status == REDOP_OK)
        status = clear_window(comm, first_epoch);
    status = agree_on_descriptors(comm, status, descriptors);
    if (status == REDOP_OK)
        status = agree(comm, map_peers(comm, descriptors), NULL, NULL, 0);
    for (int r = 0; r < MAX_PEERS; r++)
        if (descriptors[r] >= 0)
            close(descriptors[r]);
    return status;
}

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

/* Both kernels, on pinned host memory so that the result needs no copy back. */
static redop_status_t run_check(gpu_comm_t *comm, float *values) {
    for (size_t i = 0; i < CHECK_SMALL + CHECK_LARGE; i++)
        values[i] = check_value(i, comm->base.rank);
    const size_t counts[] = {CHECK_SMALL, CHECK_LARGE};
    const size_t flagged_bytes = comm->peer.layout.flagged_bytes;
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
        comm->peer.layout.flagged_bytes = k == 0 ? flagged_bytes : 0;
        status = call_run(&call);
    }
    comm->peer.layout.flagged_bytes = flagged_bytes;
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

redop_status_t peer_connect(gpu_comm_t *comm, const member_t *members, int sharing,
                            const settings_t *settings) {
    peer_route_t *peer = &comm->peer;
    peer->layout = window_plan(comm->base.ranks, sharing, comm->blocks, settings->one_shot_bytes,
                               settings->scratch_bytes);
    for (int r = 0; r < comm->base.ranks; r++)
        if (members[r].process == members[comm->base.rank].process)
            peer->contexts[r] = members[r].context;
    redop_status_t status = share_windows(comm, (uint32_t)settings->first_epoch);
    if (status == REDOP_OK) {
        comm->base.transport = &peer_transport;
        status = peer_self_check(comm);
    }
    if (status != REDOP_OK && !comm->stuck) {
        peer_disconnect(comm);
        comm->base.transport = &local_transport;
        comm->status->failure = 0;
    }
    return status;
}

void peer_disconnect(gpu_comm_t *comm) {
    peer_route_t *peer = &comm->peer;
    while (peer->registration_count)
        registration_release(comm, &peer->registrations[0]);
    free(peer->registrations);
    multimem_disconnect(comm);
    heap_close(&peer->heap);
    *peer = (peer_route_t){0};
}
