/* A redop communicator over an NCCL one. setup.c builds it and picks a route; peer.c and messages.c
 * are the two routes that leave the GPU. */
#ifndef REDOP_TRANSPORT_GPU_COMM_H
#define REDOP_TRANSPORT_GPU_COMM_H

#include <redop/interpose.h>
#include <semaphore.h>

#include "cuda/kernels.h"
#include "cuda/order.h"
#include "nccl/config.h"
#include "plan/peer.h"
#include "team/heap.h"
#include "team/siblings.h"
#include "team/sockets.h"
#include "team/verdict.h"
#include "transport/comm.h"

/* Memory of ours that every peer has mapped, and the reverse. */
typedef struct {
    char *base;
    size_t bytes;
    uint64_t there[MAX_PEERS]; /* `base` as each rank addresses it */
    void *opened[MAX_PEERS];   /* IPC mappings of the peers' memory */
    void *window;              /* an NCCL window that we must deregister */
    bool is_direct;            /* if not, `there` is unknown and its calls are staged */
    bool is_adopted;
} registration_t;

typedef struct {
    window_plan_t layout;
    heap_t heap;
    char *windows[MAX_PEERS];
    gpu_context_t contexts[MAX_PEERS]; /* of the ranks in this process; NULL for the others */
    registration_t *registrations;
    size_t registration_count;
    uint32_t registered_calls, times_staged_counted;
    uint64_t multimem; /* a MULTIMEM_* of base/settings.h */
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

    bool posted, in_graphs;
    int launch; /* what the latest ncclGroupEnd returned */
    int *peers; /* the ranks that this one may exchange messages with */
    size_t peer_count;
    call_record_t *records; /* starts the allocation that holds the votes and the scratch too */
    call_record_t *records_seen; /* the watchdog's copy, on the host */
    uint64_t *votes;
    network_t network;
} message_route_t;

/* Set-up was given up, and NCCL may still use what it was given. */
typedef enum { NOT_STUCK, STUCK_ON_STREAM, STUCK_IN_NCCL } stuck_t;

typedef struct {
    struct redop_comm base;
    nccl_comm_t nccl; /* the caller's; used only to agree on things */
    kept_config_t config;
    nccl_rules_t rules;
    device_t device;
    bool makes_do;         /* with the built-in ops' kernels that earlier communicators loaded */
    redop_stream_t stream; /* for set-up */
    host_status_t *status;
    verdict_t *verdicts; /* agree.c's */
    sockets_t sockets;
    uint32_t agreements;
    stuck_t stuck;
    const int *cancelled; /* the caller's, or NULL */
    siblings_t *siblings;
    order_t order;
    size_t blocks;
    op_t sum; /* for the self-check and for refusals, which need some kernel */
    /* The self-check's. It is kept because a free waits for the device. */
    float *check_values;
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
/* Loads the op's own fold, unless `takes_general` and a general one can stand in. */
redop_status_t gpu_load_fold(const gpu_comm_t *comm, const op_t *op, subtree_t subtree,
                             bool takes_general);
void gpu_destroy(redop_comm_t comm);

/* What set-up learns of each rank. */
typedef struct {
    uint64_t comm_token, process, node, build, map_files;
    uint64_t settings[MAX_SHARED_SETTINGS];
    char gpu[16];
    uint64_t blocks, multiprocessors;
    gpu_context_t context;
    uint64_t socket_name; /* 0 if it has none */
    bool has_fixed_id;    /* NCCL_COMM_ID */
} member_t;

/* Collective. These fail on all ranks or on none; peer_connect fails with REDOP_UNSUPPORTED, and
 * leaves nothing behind, where the nccl path should be tried. */
redop_status_t peer_connect(gpu_comm_t *comm, const member_t *members, int sharing,
                            const settings_t *settings);
redop_status_t message_connect(gpu_comm_t *comm, const member_t *members,
                               const settings_t *settings, const redop_comm_options_t *options);
/* Loads the op's own kernels, unless `takes_general` and general ones can stand in. */
redop_status_t peer_load(gpu_comm_t *comm, const op_t *op, bool takes_general);
/* Collective: sums known values on the path that a large call would take. */
redop_status_t peer_self_check(gpu_comm_t *comm);
void peer_disconnect(gpu_comm_t *comm);
void message_abandon(gpu_comm_t *comm);
void message_disconnect(gpu_comm_t *comm);

const registration_t *registration_holding(const gpu_comm_t *comm, const void *buffer,
                                           size_t bytes);
/* An NCCL window's start on every rank, as this one addresses it. */
redop_status_t window_addresses(const gpu_comm_t *comm, void *window, char **mapped);
void window_deregister(gpu_comm_t *comm, void *window);
void registration_release(gpu_comm_t *comm, registration_t *registration);

#endif
