/* A redop communicator over an NCCL one. setup.c builds it and picks a route; peer.c and messages.c
 * are the two routes that leave the GPU. */
#ifndef REDOP_NCCL_GPU_COMM_H
#define REDOP_NCCL_GPU_COMM_H

#include <semaphore.h>

#include "coll/comm.h"
#include "coll/peer_plan.h"
#include "cuda/kernels.h"
#include "cuda/order.h"
#include "nccl/api.h"
#include "nccl/siblings.h"

/* Memory of ours that every peer has mapped, and the reverse. */
typedef struct {
    char *base;
    size_t bytes;
    uint64_t there[MAX_PEERS]; /* `base` as each rank addresses it */
    void *opened[MAX_PEERS];   /* IPC mappings of the peers' memory */
    void *window;              /* an NCCL window that we must deregister */
} registration_t;

typedef struct {
    window_plan_t layout;
    char *windows[MAX_PEERS];
    void *opened[MAX_PEERS];
    bool same_process[MAX_PEERS];
    registration_t *registrations;
    size_t registration_count;
    uint32_t registered_calls, times_staged_counted;
    /* The self-check's. Kept, because a free waits for the device, where a rank of this process may
     * already be waiting for this one's first call. */
    uint32_t *check_values;
    uint64_t multimem; /* a MULTIMEM_* of core/settings.h */
    switch_params_t through_switch;
    void *switch_window, *switch_memory;
} peer_route_t;

typedef struct {
    nccl_comm_t nccl;     /* private, since sends and receives match by order alone */
    pthread_mutex_t lock; /* keeps an abort from freeing `nccl` under a call */
    pthread_t watchdog;
    sem_t alarm;
    bool watched;
    atomic_bool closing;

    bool posted;
    int launch;     /* what the latest ncclGroupEnd returned */
    uint64_t *vote; /* starts the allocation that holds `args` and the network's scratch too */
    char *args;     /* each rank's */
    network_t network;
} message_route_t;

typedef struct {
    struct redop_comm base;
    nccl_comm_t nccl; /* the caller's; used only to agree on things */
    device_t device;
    redop_stream_t stream; /* for set-up */
    host_status_t *status;
    char *records; /* agree.c's */
    uint32_t agreements;
    bool stuck;           /* an agreement never ended, so nothing that it uses may be freed */
    const int *cancelled; /* the caller's, or NULL */
    siblings_t *siblings;
    order_t order;
    size_t blocks;
    peer_route_t peer;
    message_route_t messages;
} gpu_comm_t;

static inline gpu_comm_t *gpu_comm(redop_comm_t comm) { return (gpu_comm_t *)comm; }

extern const transport_t local_transport, peer_transport, message_transport;

/* What the three transports share. */
redop_status_t gpu_check_buffers(const call_t *call);
uint32_t gpu_failure(redop_comm_t comm);
void gpu_set_failure(redop_comm_t comm, uint32_t failure);
/* Returns `status`, failing the communicator unless it is REDOP_OK. */
redop_status_t gpu_launched(const call_t *call, redop_status_t status);
/* Runs `action` with the communicator's device current. */
redop_status_t gpu_on_device(redop_comm_t comm, redop_status_t (*action)(gpu_comm_t *, void *),
                             void *data);
void gpu_destroy(redop_comm_t comm);

/* What set-up learns of each rank. */
typedef struct {
    uint64_t comm_token, process, node, build, map_files;
    uint64_t settings[MAX_SHARED_SETTINGS];
    char gpu[16];
    uint64_t blocks, multiprocessors;
    gpu_context_t context;
} member_t;

/* Collective. These fail on all ranks or on none; peer_connect fails with REDOP_UNSUPPORTED, and
 * leaves nothing behind, where the nccl path should be tried. */
redop_status_t peer_connect(gpu_comm_t *comm, const member_t *members, int sharing,
                            const settings_t *settings);
redop_status_t message_connect(gpu_comm_t *comm, const member_t *members,
                               const settings_t *settings);
/* Collective: sums known values on the path that a large call would take. */
redop_status_t peer_self_check(gpu_comm_t *comm);
void peer_disconnect(gpu_comm_t *comm);
void message_disconnect(gpu_comm_t *comm);

/* Collective. Each rank offers `address`, which must be from cudaMalloc, and gets every rank's as
 * it can use them here. What it must later close is in `opened`. */
redop_status_t peer_map(gpu_comm_t *comm, redop_status_t so_far, void *address, char **mapped,
                        void **opened);
void peer_unmap(void **opened);

const registration_t *registration_holding(const gpu_comm_t *comm, const void *buffer,
                                           size_t bytes);
/* An NCCL window's start on every rank, as this one addresses it. */
redop_status_t window_addresses(const gpu_comm_t *comm, void *window, char **mapped);
void window_deregister(gpu_comm_t *comm, void *window);
void registration_release(gpu_comm_t *comm, registration_t *registration);

#endif
