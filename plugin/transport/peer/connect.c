/* Building the peer transport: every rank maps every rank's scratch. */
#include <unistd.h>

#include "base/util.h"
#include "transport/gpu/agree.h"
#include "transport/peer/multimem.h"
#include "transport/peer/register.h"

/* A flag equals the epoch of the call that it vouches for, and a counter that of the last call. So
 * with all equal at the start, no flag passes for the first call's. */
redop_status_t peer_clear(gpu_comm_t *comm, char *scratch, size_t bytes, uint32_t first_epoch) {
    TRY(CU(MemsetD32Async, scratch, first_epoch, bytes / 4, comm->stream));
    TRY(CU(MemsetD32Async, scratch, 0, sizeof(scratch_header_t) / 4, comm->stream));
    return await_setup_stream(comm);
}

redop_status_t peer_open(gpu_comm_t *comm, scratch_layout_t layout) {
    if (!(comm->peer = calloc(1, sizeof *comm->peer)))
        return FAIL_NO_MEMORY();
    comm->peer->layout = layout;
    return REDOP_OK;
}

static redop_status_t map_peers(gpu_comm_t *comm, const int *descriptors) {
    for (int r = 0; r < comm->base.ranks; r++)
        if (r != comm->base.rank)
            TRY(heap_map_peer(&comm->peer->heap, r, descriptors[r]));
    return REDOP_OK;
}

static redop_status_t open_scratch(gpu_comm_t *comm, const member_t *members, int sharing,
                                   const settings_t *settings, int *descriptor) {
    TRY(peer_open(comm, scratch_layout(comm->base.ranks, sharing, comm->blocks,
                                       settings->one_shot_bytes, settings->scratch_bytes)));
    peer_t *peer = comm->peer;
    for (int r = 0; r < comm->base.ranks; r++)
        if (members[r].process == members[comm->base.rank].process)
            peer->contexts[r] = members[r].context;
    TRY(heap_open(&peer->heap, &comm->device, comm->base.rank, comm->base.ranks,
                  peer->layout.total_bytes, descriptor));
    peer->scratch =
        (scratch_t){peer->heap.base, heap_part(&peer->heap, comm->base.rank), peer->heap.stride};
    return peer_clear(comm, peer->scratch.own, peer->layout.total_bytes,
                      (uint32_t)settings->first_epoch);
}

static redop_status_t share_scratch(gpu_comm_t *comm, const member_t *members, int sharing,
                                    const settings_t *settings) {
    int descriptors[MAX_PEERS];
    memset(descriptors, -1, sizeof descriptors);
    redop_status_t status =
        open_scratch(comm, members, sharing, settings, &descriptors[comm->base.rank]);
    status = agree_on_descriptors(comm, status, descriptors);
    if (status == REDOP_OK)
        status = agree(comm, map_peers(comm, descriptors), NULL, NULL, 0);
    for (int r = 0; r < MAX_PEERS; r++)
        if (descriptors[r] >= 0)
            close(descriptors[r]);
    return status;
}

redop_status_t peer_connect(gpu_comm_t *comm, const member_t *members, int sharing,
                            const settings_t *settings) {
    redop_status_t status = share_scratch(comm, members, sharing, settings);
    if (status == REDOP_OK) {
        comm->base.transport = &peer_transport;
        status = peer_self_check(comm);
    }
    return peer_end_connecting(comm, status);
}

redop_status_t peer_end_connecting(gpu_comm_t *comm, redop_status_t status) {
    if (status != REDOP_OK && !comm->stuck) {
        peer_disconnect(comm);
        comm->base.transport = &local_transport;
        comm->status->failure = 0;
    }
    return status;
}

void peer_disconnect(gpu_comm_t *comm) {
    peer_t *peer = comm->peer;
    if (!peer)
        return;
    peer_recount(comm);
    while (peer->registration_count)
        registration_release(comm, &peer->registrations[0]);
    free(peer->registrations);
    multimem_disconnect(comm);
    heap_close(&peer->heap);
    free(peer);
    comm->peer = NULL;
}
