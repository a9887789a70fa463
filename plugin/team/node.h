/* The ranks of one machine, in step through shared memory. Each has a region with two mailboxes,
 * which only it writes, and two sets of slots, one for each owner. Both alternate with every
 * meeting. It also has an outbox, for what it hands over without a meeting. */
#ifndef REDOP_TEAM_NODE_H
#define REDOP_TEAM_NODE_H

#include <stdatomic.h>
#include <stdbool.h>

#include "base/error.h"
#include "base/patience.h"
#include "kernels/failure.h"
#include "team/arena.h"

/* What a rank says when a call starts. With a few bytes of data it fits one cache line. */
typedef struct {
    uint32_t signature[SIGNATURE_WORDS];
    unsigned buffers : 3;      /* a BUFFERS_* of transport/cpu/comm.h */
    unsigned shared_args : 29; /* part of their digest */
} handshake_t;

typedef struct {
    atomic_uint meeting;
    handshake_t handshake;
    _Alignas(16) char payload[];
} mailbox_t;

/* Processors fetch lines in pairs, so what different ranks write is this far apart. */
#define NODE_APART _Alignas(128)

enum { OUTBOX_NOTES = 64, OUTBOX_PARCELS = 8, NOTE_BYTES = 336, PARCEL_BYTES = 8192 };

/* One rank's part in one eager reduce. Data that does not fit is in the parcel of the same number.
 */
typedef struct {
    NODE_APART atomic_uint_fast64_t number;
    handshake_t handshake;
    _Alignas(16) char data[NOTE_BYTES];
} note_t;

typedef struct {
    char reserved[PART_RESERVED_BYTES];
    NODE_APART atomic_uint failure;          /* rank 0's stands for all */
    atomic_int processor;                    /* where the rank last ran */
    NODE_APART atomic_uint_fast64_t reduces; /* the eager ones that it has finished */
    note_t notes[OUTBOX_NOTES];
    char parcels[OUTBOX_PARCELS][PARCEL_BYTES];
} outbox_t;

typedef struct {
    char **regions; /* one for each rank; NULL without shared memory */
    int rank, ranks;
    size_t slot_bytes, mailbox_bytes, region_bytes;
    unsigned meetings, ticks;
    uint64_t reduces;
    const double *timeout_seconds;       /* its communicator's, which may change */
    uint32_t (*progress)(void *context); /* called while waiting; gives 0 or a failure_word */
    void *context;
} node_t;

void node_lay_out(node_t *node, size_t payload_bytes, size_t slot_bytes);

/* Enters each rank's part and clears this one's. No rank may go on until all have done so. */
redop_status_t node_attach(node_t *node, const part_t *parts, unsigned first_meeting);
/* `used` is as for arena_leave. */
void node_detach(node_t *node, bool used);

static inline outbox_t *node_outbox(const node_t *node, int rank) {
    return (outbox_t *)node->regions[rank];
}

static inline atomic_uint *node_failure(const node_t *node) {
    return &node_outbox(node, 0)->failure;
}

/* Before a meeting a rank writes its NEXT half; after it, all read each other's LAST, and an
 * owner may write its own slot there. */
typedef enum { LAST, NEXT } half_t;

static inline mailbox_t *node_mailbox(const node_t *node, int rank, half_t half) {
    return (mailbox_t *)(node->regions[rank] + sizeof(outbox_t) +
                         (node->meetings + half) % 2 * node->mailbox_bytes);
}

static inline char *node_slot(const node_t *node, int rank, half_t half, int owner) {
    size_t index = (node->meetings + half) % 2 * (size_t)node->ranks + (size_t)owner;
    return node->regions[rank] + sizeof(outbox_t) + 2 * node->mailbox_bytes +
           index * node->slot_bytes;
}

/* Whether `rank` has come to the last meeting, or the next. No rank can be two meetings ahead, so
 * equality is the test, and it survives wrap-around. Pairs with the store in node_meet. */
static inline bool node_has_arrived(const node_t *node, int rank, half_t half) {
    return atomic_load_explicit(&node_mailbox(node, rank, half)->meeting, memory_order_acquire) ==
           node->meetings + half;
}

/* The compiler's own emits an ordinary prefetch, unless it is told to build for newer processors.
 * Older ones ignore this. */
static inline void prefetch_to_write(const void *line) {
#ifdef __x86_64__
    __asm__("prefetchw %0" : : "m"(*(const char *)line));
#else
    __builtin_prefetch(line, 1);
#endif
}

/* A barrier, which orders every rank's writes before it ahead of every rank's reads after it.
 * `payload_bytes` of each mailbox are about to be read. Returns 0, or a failure_word. */
uint32_t node_meet(node_t *node, size_t payload_bytes);

/* One turn of a loop that waits for `rank`, once spinning is over. Returns 0, or a failure_word. */
uint32_t node_wait_for(node_t *node, int rank, patience_t *patience);

/* To be called once a step. MPI's other traffic then moves even if this rank never has to wait. */
void node_tick(node_t *node);

/* The first failure stands, and is returned. */
uint32_t node_fail(const node_t *node, uint32_t failure);

/* Fails the node because `rank` is in another kind of call than this rank. */
uint32_t node_fail_out_of_step(const node_t *node, int rank);

#endif
