/* The peer transport's table of functions, and how the host fails a communicator on it. */
#include "transport/peer/peer.h"

#include "transport/peer/register.h"
#include "transport/peer/stages.h"

static path_t actual_path(redop_comm_t comm) {
    const gpu_comm_t *gpu = gpu_comm(comm);
    bool staged = __atomic_load_n(&gpu->status->last_was_staged, __ATOMIC_RELAXED) ==
                  gpu->peer->direct_launches;
    return comm->last_path == VIA_PEER_DIRECT && staged ? VIA_PEER_STAGED : comm->last_path;
}

/* The copy engine carries the failure, because it needs no free multiprocessor. */
static redop_status_t tell_peers(gpu_comm_t *comm) {
    ON_DEVICE(&comm->device);
    for (int r = 0; r < comm->base.ranks; r++)
        cu.MemcpyAsync(heap_part(&comm->peer->heap, r) + offsetof(scratch_header_t, failure),
                       &comm->status->failure, sizeof(uint32_t), comm->stream);
    return REDOP_OK;
}

static void fail(redop_comm_t comm, uint32_t failure) {
    gpu_set_failure(comm, failure);
    tell_peers(gpu_comm(comm));
}

const transport_t peer_transport = {.admit = peer_admit,
                                    .plan = peer_plan,
                                    .advance = peer_advance,
                                    .prepare = peer_prepare,
                                    .failure = gpu_failure,
                                    .fail = fail,
                                    .actual_path = actual_path,
                                    .register_buffer = peer_register,
                                    .deregister_buffer = peer_deregister,
                                    .is_fused = true};
