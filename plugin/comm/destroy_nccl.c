#include "comm/destroy_nccl.h"

#include "base/util.h"
#include "comm/node_team.h"
#include "transport/nccl/messages.h"
#include "transport/pcie/pcie.h"

static redop_status_t release(gpu_comm_t *comm) {
    ON_DEVICE(&comm->device);
    int mode = relaxed_capture_enter();
    message_abandon(comm);
    if (comm->order.device)
        order_drain(&comm->order);
    if (comm->stream)
        cu.StreamSynchronize(comm->stream);
    order_destroy(&comm->order);
    peer_disconnect(comm);
    pcie_disconnect(comm);
    message_disconnect(comm, true); /* only now, since the waits above may need its watchdog */
    node_team_disconnect(comm, true);
    /* Nothing tells when NCCL's thread has given up a launch, so that keeps these two. */
    if (comm->stream && comm->stuck != STUCK_IN_NCCL)
        cu.StreamDestroy(comm->stream);
    if (comm->status && comm->stuck != STUCK_IN_NCCL)
        cu.MemFreeHost(comm->status);
    if (comm->check_values)
        cu.MemFreeHost(comm->check_values);
    relaxed_capture_leave(mode);
    return REDOP_OK;
}

static void *destroy(gpu_comm_t *comm) {
    if (comm->device.context && release(comm) != REDOP_OK) {
        message_disconnect(comm, false); /* CUDA has shut down, and taken the rest with it. */
        node_team_disconnect(comm, false);
        pcie_disconnect(comm);
        order_destroy(&comm->order);
    }
    sockets_close(&comm->sockets);
    free(comm->peer);
    free(comm);
    return NULL;
}

/* A kernel of a set-up that was given up runs until the caller aborts its communicator. */
static void *destroy_when_idle(void *data) {
    gpu_comm_t *comm = data;
    int result = cu.CtxSetCurrent(comm->device.context);
    relaxed_capture_enter();
    message_abandon(comm);
    while (result == 0 && (result = cu.StreamQuery(comm->stream)) == GPU_NOT_READY) {
        sleep_microseconds(10000);
        result = 0;
    }
    return result == 0 ? destroy(comm) : NULL;
}

void gpu_destroy(redop_comm_t comm) {
    pthread_t thread;
    if (!gpu_comm(comm)->stuck)
        destroy(gpu_comm(comm));
    else if (pthread_create(&thread, NULL, destroy_when_idle, comm) == 0)
        pthread_detach(thread);
}
