/* The NCCL transport: NCCL moves the bytes, and our fold does the arithmetic. It needs no peer
 * memory, so it works across nodes. */
#ifndef REDOP_TRANSPORT_NCCL_MESSAGES_H
#define REDOP_TRANSPORT_NCCL_MESSAGES_H

#include <semaphore.h>

#include "team/siblings.h"
#include "transport/gpu/comm.h"
#include "transport/nccl/bounce.h"

struct messages {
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
    bounce_t bounce;
    exchange_t exchange;  /* the plan of the call that is running */
    siblings_t *siblings; /* the ranks in this process */
};

extern const transport_t message_transport;

/* Collective: fails on all ranks or on none. What it has made stays until message_disconnect. */
redop_status_t message_connect(gpu_comm_t *comm, const member_t *members,
                               const settings_t *settings, const redop_comm_options_t *options);

/* The steps of a destroy, which do nothing if the communicator has no such state. The first ends
 * what an unfinished set-up has left running. The second comes once the calls have ended, and
 * frees NCCL's and CUDA's resources only `with_device`. */
void message_abandon(gpu_comm_t *comm);
void message_disconnect(gpu_comm_t *comm, bool with_device);

#endif
