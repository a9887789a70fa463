/* The peer transport: ranks map each other's scratch, and one kernel runs a list of calls.
 * The PCIe transport runs the same kernels on a scratch of its own. */
#ifndef REDOP_TRANSPORT_PEER_PEER_H
#define REDOP_TRANSPORT_PEER_PEER_H

#include "team/heap.h"
#include "transport/peer/work_list.h"

/* Memory of ours that every peer has mapped, and the reverse. */
typedef struct {
    char *base;
    size_t bytes;
    uint64_t view[MAX_PEERS]; /* what each rank adds to our address to get its own */
    void *opened[MAX_PEERS];  /* IPC mappings of the peers' memory */
    void *window;             /* an NCCL window that we must deregister */
    bool is_direct;           /* if not, `view` is unknown and its calls are staged */
    bool is_adopted;
} registration_t;

/* As the GPU addresses it; list_head_t says what each is. */
typedef struct {
    char *base, *own;
    size_t stride;
} scratch_t;

struct peer {
    scratch_layout_t layout;
    scratch_t scratch;
    heap_t heap;
    gpu_context_t contexts[MAX_PEERS]; /* of the ranks in this process; NULL for the others */
    registration_t *registrations;
    size_t registration_count;
    uint32_t direct_launches, times_staged_counted;
    uint64_t multimem; /* a MULTIMEM_* of base/settings.h */
    struct {
        char *multicast, *copies[MAX_PEERS];
    } switch_addresses; /* the record at list_head_t::window_at */
    void *switch_window, *switch_memory;
    list_builder_t builder; /* It is too large for a thread with a small stack. */
};

/* Where this rank's kernels note a failure, in its GPU's memory. */
static inline const uint32_t *peer_failure_word(const gpu_comm_t *comm) {
    return &((const scratch_header_t *)comm->peer->scratch.own)->failure;
}

extern const transport_t peer_transport;

/* Collective: fails on all ranks or on none. With REDOP_UNSUPPORTED it leaves nothing behind, and
 * another transport may be tried. `sharing` is the most ranks on any one GPU. */
redop_status_t peer_connect(gpu_comm_t *comm, const member_t *members, int sharing,
                            const settings_t *settings);
/* The communicator's calls must have ended. Does nothing if it has no peer state. */
void peer_disconnect(gpu_comm_t *comm);

/* Gives the communicator its peer state, with no scratch yet. */
redop_status_t peer_open(gpu_comm_t *comm, scratch_layout_t layout);
/* Returns `status`. After a failure, the communicator is as it was before peer_open. */
redop_status_t peer_end_connecting(gpu_comm_t *comm, redop_status_t status);

/* Readies a scratch in GPU memory for its first call. */
redop_status_t peer_clear(gpu_comm_t *comm, char *scratch, size_t bytes, uint32_t first_epoch);

/* Collective: sums known values on every path of the communicator's transport. */
redop_status_t peer_self_check(gpu_comm_t *comm);

/* Loads the op's own kernels, unless `takes_general` and general ones can stand in. The device must
 * be current. */
redop_status_t peer_load(gpu_comm_t *comm, const op_t *op, bool takes_general);

/* Corrects the counts of calls that were taken for direct, and that the device then staged. */
void peer_recount(gpu_comm_t *comm);

#endif
