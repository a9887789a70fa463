#include "transport/peer/multimem.h"

#include "base/log.h"
#include "base/util.h"
#include "transport/gpu/agree.h"
#include "transport/peer/register.h"

enum { FIRST_MULTIMEM_SM = 90 };

static redop_status_t allocate(gpu_comm_t *comm, const settings_t *settings) {
    int supported = 0;
    cu.DeviceGetAttribute(&supported, GPU_MULTICAST, comm->device.ordinal);
    if (comm->device.sm < FIRST_MULTIMEM_SM || !supported)
        return FAIL(REDOP_UNSUPPORTED,
                    "the GPU has no multicast; that takes sm_90 or later on an NVSwitch");
    if (!nccl.GetLsaMultimemDevicePointer)
        return FAIL(REDOP_UNSUPPORTED, "NCCL gives no multicast addresses before 2.29.2");
    if (2 * comm->peer->layout.total_bytes > settings->scratch_bytes)
        return FAIL(REDOP_UNSUPPORTED, "REDOP_SCRATCH has no room for the switch's window");
    return NCCL(MemAlloc, &comm->peer->switch_memory, comm->peer->layout.total_bytes);
}

static redop_status_t find_multicast(gpu_comm_t *comm) {
    peer_t *peer = comm->peer;
    int result = nccl.CommWindowRegister(comm->nccl, peer->switch_memory, peer->layout.total_bytes,
                                         &peer->switch_window, NCCL_SYMMETRIC);
    TRY(nccl_status(nccl_settle(comm->nccl, result, comm_deadline(&comm->base)),
                    "ncclCommWindowRegister"));
    /* The address covers only the ranks that the window reaches, so it must reach them all. */
    return window_addresses(comm, peer->switch_window, peer->switch_addresses.copies);
}

static redop_status_t ask_for_multicast(gpu_comm_t *comm) {
    peer_t *peer = comm->peer;
    TRY(NCCL(GetLsaMultimemDevicePointer, peer->switch_window, 0,
             &peer->switch_addresses.multicast));
    return peer->switch_addresses.multicast
               ? REDOP_OK
               : FAIL(REDOP_UNSUPPORTED, "NCCL has no multicast here; is NCCL_NVLS_ENABLE 0?");
}

static redop_status_t try_connect(gpu_comm_t *comm, const settings_t *settings) {
    if (settings->multimem == MULTIMEM_STAND_IN) {
        for (int r = 0; r < comm->base.ranks; r++)
            comm->peer->switch_addresses.copies[r] = heap_part(&comm->peer->heap, r);
    } else {
        TRY(agree(comm, allocate(comm, settings), NULL, NULL, 0));
        TRY(agree(comm, find_multicast(comm), NULL, NULL, 0));
        TRY(agree(comm, ask_for_multicast(comm), NULL, NULL, 0));
    }
    comm->peer->multimem = settings->multimem;
    return peer_self_check(comm);
}

redop_status_t multimem_connect(gpu_comm_t *comm, const settings_t *settings) {
    redop_status_t status = try_connect(comm, settings);
    if (status == REDOP_OK || comm->stuck)
        return status;
    if (comm->base.rank == 0)
        say("not using multimem: %s", redop_last_error());
    multimem_disconnect(comm);
    /* A check that timed out has left the peer scratch unusable too. */
    return agree(comm, comm_explain(gpu_failure(&comm->base)), NULL, NULL, 0);
}

void multimem_disconnect(gpu_comm_t *comm) {
    peer_t *peer = comm->peer;
    window_deregister(comm, peer->switch_window);
    if (peer->switch_memory)
        nccl.MemFree(peer->switch_memory);
    peer->switch_window = peer->switch_memory = NULL;
    peer->multimem = MULTIMEM_OFF;
}
