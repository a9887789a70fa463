/* What the transports for CPU buffers have of a communicator over an MPI one. They are
 * transport/shm when all ranks are on one node, and transport/mpi otherwise. */
#ifndef REDOP_TRANSPORT_CPU_COMM_H
#define REDOP_TRANSPORT_CPU_COMM_H

#include "cpu/fold.h"
#include "mpi/bridge.h"
#include "team/filler.h"
#include "team/node.h"
#include "team/verdict.h"
#include "transport/call.h"

/* What a rank's handshake says of its buffers. Unless all say BUFFERS_READY, no data has moved. */
enum {
    BUFFERS_READY = 1,
    BUFFERS_ON_DEVICE = 2, /* and it would rather leave them there */
    BUFFERS_FAILED = 4,    /* it cannot take part in this call */
};

/* The most data that travels with a handshake by message. */
enum { LETTER_BYTES = 16384 };

/* The eager reduce whose note or parcel is in a place of the outbox, until its root has read that.
 */
typedef struct {
    uint64_t number;
    int root;
} lease_t;

typedef struct host_comm {
    struct redop_comm base;
    const bridge_t *bridge;
    link_t *link;
    atomic_uint failure;
    bool abandoned; /* MPI may yet write to `records`, `overflow` and the scratch */
    struct host_comm *earlier_abandoned;

    verdict_t *records; /* one for each rank; messages.c gathers into them too */
    uint32_t agreements;
    redop_mpi_address_t *addresses;
    const void **sources;
    char *args; /* each rank's, for the current call */

    bool eager;     /* in a small reduce only the root waits */
    bool counts;    /* REDOP_STATS */
    bool trusts_op; /* redop_comm_trust_op */
    lease_t notes[OUTBOX_NOTES], parcels[OUTBOX_PARCELS];
    lease_t passed; /* a root, and how far it was last seen to have come */
    lease_t
        stuck; /* a root that made no room in good time, and the reduce that it had yet to finish */
    size_t ready_notes;   /* those in a row that this rank, as the root, did not wait for */
    handshake_t overflow; /* on its way by message */

    node_t node;
    filler_t filler;
    network_t network; /* its scratch is there only during a call */

    struct ncclComm *nccl;
    redop_comm_t gpu;
    int gpu_ordinal;
    bool gpu_refused;
} host_comm_t;

_Static_assert(sizeof(verdict_t) >= REDOP_LIMIT_ARGS, "a record holds an op's arguments");

static inline host_comm_t *host_comm(redop_comm_t comm) { return (host_comm_t *)comm; }

/* These two are transport_t's `failure` and `fail`. */
static inline uint32_t host_failure(redop_comm_t base) {
    host_comm_t *comm = host_comm(base);
    uint32_t failure = atomic_load_explicit(&comm->failure, memory_order_relaxed);
    if (!failure && comm->node.regions)
        failure = atomic_load_explicit(node_failure(&comm->node), memory_order_relaxed);
    return failure;
}

void host_set_failure(redop_comm_t base, uint32_t failure);

/* Fails the communicator, and returns the error that says why. */
redop_status_t host_fail(host_comm_t *comm, uint32_t failure);

/* Turns what the bridge returned into a status. */
redop_status_t link_status(host_comm_t *comm, const char *problem);
/* Waits for all that was posted. */
redop_status_t link_await(host_comm_t *comm);
/* Collective. As transport/gpu/agree.h; the payloads are left in comm->records. */
redop_status_t link_agree(host_comm_t *comm, redop_status_t so_far, const void *mine, size_t size);

handshake_t handshake_make(const call_t *call, unsigned buffers);

/* Compares a rank's handshake with the `first` rank's, and adds its BUFFERS_* to `heard`. Sets
 * `objection`, unless that is set already, if the call cannot go on. */
void handshake_compare(uint32_t *objection, const handshake_t *handshake, int rank,
                       const handshake_t *of_first, int first, unsigned *heard);
/* The error for an objection, if any. Nothing has been written, and the communicator stays usable.
 */
redop_status_t handshake_explain(uint32_t objection);

static inline path_t path_by_message(const exchange_t *exchange) {
    return exchange->scheme != BY_FLAT     ? VIA_MPI_NODES
           : exchange->plan.shares_results ? VIA_MPI_TWO_SHOT
                                           : VIA_MPI_ONE_SHOT;
}

/* Whether the ranks other than the root leave this call without waiting. It then has only one
 * handshake, and all buffers must be on the host. */
bool call_is_eager(const host_comm_t *comm, const call_t *call);

/* Each sends its handshake, which says `buffers`, and leaves the union of what all said in `heard`.
 * If that is BUFFERS_READY it carries out the call; otherwise it has written nothing. */
redop_status_t shared_run(host_comm_t *comm, call_t *call, unsigned buffers, unsigned *heard);
redop_status_t outbox_run(host_comm_t *comm, call_t *call, unsigned buffers, unsigned *heard);
redop_status_t messages_run(host_comm_t *comm, call_t *call, unsigned buffers, unsigned *heard);

/* The handshake of messages_run, which also carries out a small call and then sets `done`. */
redop_status_t letters_run(host_comm_t *comm, call_t *call, unsigned buffers, unsigned *heard,
                           bool *done);

/* Scratch belongs to the process, so that it does not grow with the number of communicators. These
 * set and clear comm->network.scratch. What MPI may yet write to is never reused. */
redop_status_t scratch_borrow(host_comm_t *comm);
void scratch_return(host_comm_t *comm);

/* What a network has for calls of any size. */
size_t scratch_bytes_for(int ranks, const settings_t *settings);

/* The gathered arguments if they differ by rank, else the op's own. */
static inline source_args_t host_call_args(const host_comm_t *comm, const call_t *call) {
    size_t size = op_travelling_size(&call->op);
    return size ? (source_args_t){comm->args, size} : own_args(&call->op);
}

#endif
