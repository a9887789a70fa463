/* What a communicator keeps for the NCCL transport. */
#ifndef REDOP_TRANSPORT_NCCL_STATE_H
#define REDOP_TRANSPORT_NCCL_STATE_H

#include <semaphore.h>

#include "cuda/fork.h"
#include "team/siblings.h"
#include "transport/nccl/bounce.h"
#include "transport/peer/peer.h"

/* A message of a short call. */
typedef struct {
    char *at;
    size_t bytes;
    int peer;
} message_t;

typedef struct {
    int *peers;
    uint16_t *levels; /* a bit for each at which this rank meets the peer */
    size_t peer_count, bytes;
    /* On the device. */
    const int *peers_there;
    char *outbox, *inbox;
    /* The step's: received, then sent. */
    message_t messages[2][SHORT_STEP_MESSAGES];
    size_t message_count[2];
    mail_t mail;
    bool are_posted;
    int level;
} letters_t;

/* The team's calls of a step. Both arrays keep their room. */
typedef struct {
    call_t *calls;
    team_part_t *parts;
    size_t count, room;
    op_t bytes; /* what a gather of plain results is compiled for */
    fork_t fork;
} team_work_t;

typedef struct {
    char *buffer;
    size_t bytes;
    call_t call; /* that stands for several */
    uint32_t hash;
    fusion_copy_t copy;
    footprints_t footprints;
} fusion_t;

struct messages {
    nccl_comm_t nccl;     /* private, since sends and receives match by order alone */
    pthread_mutex_t lock; /* keeps an abort from freeing `nccl` under a call */
    pthread_t watchdog;
    sem_t alarm;
    bool watched;
    atomic_bool closing;

    bool posted, in_graphs;
    int launch;             /* what the latest ncclGroupEnd returned */
    size_t step_messages;   /* posted in this step */
    call_record_t *records; /* starts the one allocation on the device */
    letter_head_t
        *heads_seen; /* the watchdog's copies on the host: each peer's, then this rank's */
    guard_state_t *state;
    network_t network;
    bounce_t bounce;
    letters_t letters;
    team_work_t team_work;
    fusion_t fusion;
    exchange_t exchange;  /* the plan of the call that is running */
    siblings_t *siblings; /* the ranks in this process */
};

static inline messages_t *messages_of(const call_t *call) { return gpu_comm(call->comm)->messages; }

/* Of the calls that the running one stands for, or 0. */
static inline uint32_t fusion_hash(const call_t *call) {
    const fusion_t *fusion = &messages_of(call)->fusion;
    return call == &fusion->call ? fusion->hash : 0;
}

#endif
