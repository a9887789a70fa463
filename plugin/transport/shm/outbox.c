/* An eager reduce inside a node. Each rank leaves its input in its outbox and goes on; the root
 * folds from there. A rank that is too far ahead for its outbox sends an MPI message instead, as
 * MPI's own reduce would. tests/model/outbox.pml is the model. */
#include "base/util.h"
#include "transport/cpu/comm.h"

/* A root that is merely slower gets this long to make room, since messages would slow it further.
 */
static const double ROOM_WAIT_SECONDS = 200e-6;

/* Pairs with the store in finish_reduce: the rank no longer reads what those reduces left. */
static uint64_t reduces_of(const node_t *node, int rank) {
    return atomic_load_explicit(&node_outbox(node, rank)->reduces, memory_order_acquire);
}

static void finish_reduce(node_t *node) {
    atomic_store_explicit(&node_outbox(node, node->rank)->reduces, ++node->reduces,
                          memory_order_release);
}

/* Each look at a root's count takes that line from the root. So a rank that has to wait does so
 * until the root is `margin` reduces further. */
static bool await_release(host_comm_t *comm, lease_t lease, uint64_t margin) {
    if (lease.number == 0 || lease.root == comm->node.rank ||
        (lease.root == comm->passed.root && lease.number <= comm->passed.number))
        return true;
    for (patience_t patience = {0};; patience.spins = 0) {
        comm->passed = (lease_t){reduces_of(&comm->node, lease.root), lease.root};
        if (comm->passed.number >= lease.number + (patience.last ? margin : margin / 4) ||
            (comm->stuck.root == lease.root && comm->stuck.number == comm->passed.number + 1))
            return comm->passed.number >= lease.number;
        while (patience_spin(&patience))
            continue;
        if (node_wait_for(&comm->node, lease.root, &patience) ||
            patience.waited > ROOM_WAIT_SECONDS)
            comm->stuck = (lease_t){comm->passed.number + 1, lease.root};
    }
}

static const char *data_of(const node_t *node, int rank, uint64_t number, size_t bytes) {
    const outbox_t *outbox = node_outbox(node, rank);
    return bytes <= NOTE_BYTES ? outbox->notes[number % OUTBOX_NOTES].data
                               : outbox->parcels[number % OUTBOX_PARCELS];
}

/* Programs make many such reduces in a row. The writer then gets the lines of a later one ready,
 * and the root those of an earlier one than that, which the writer has most likely finished. */
static void look_ahead(const node_t *node, int rank, size_t bytes) {
    uint64_t number = node->reduces + (rank == node->rank ? 5 : 3);
    const char *note = (const char *)&node_outbox(node, rank)->notes[number % OUTBOX_NOTES];
    size_t used = offsetof(note_t, data) + (bytes <= NOTE_BYTES ? bytes : 0);
    for (size_t at = 0; at < used; at += 64) {
        if (rank == node->rank)
            prefetch_to_write(note + at);
        else
            __builtin_prefetch(note + at);
    }
}

/* False if the outbox is full. */
static bool leave_note(host_comm_t *comm, const call_t *call, const handshake_t *handshake,
                       size_t bytes) {
    node_t *node = &comm->node;
    lease_t lease = {node->reduces + 1, call->shape.root};
    lease_t *note_lease = &comm->notes[lease.number % OUTBOX_NOTES],
            *parcel_lease = &comm->parcels[lease.number % OUTBOX_PARCELS];
    if (!await_release(comm, *note_lease, OUTBOX_NOTES / 2) ||
        (bytes > NOTE_BYTES && !await_release(comm, *parcel_lease, OUTBOX_PARCELS / 4)))
        return false;
    *note_lease = lease;
    if (bytes > NOTE_BYTES)
        *parcel_lease = lease;
    note_t *note = &node_outbox(node, node->rank)->notes[lease.number % OUTBOX_NOTES];
    if (bytes)
        memcpy((char *)data_of(node, node->rank, lease.number, bytes), call->send, bytes);
    note->handshake = *handshake;
    atomic_store_explicit(&note->number, lease.number, memory_order_release);
    look_ahead(node, node->rank, bytes);
    return true;
}

static redop_status_t hand_over(host_comm_t *comm, const call_t *call,
                                const handshake_t *handshake) {
    size_t bytes = handshake->buffers == BUFFERS_READY ? call_input_bytes(call) : 0;
    bool left = leave_note(comm, call, handshake, bytes);
    finish_reduce(&comm->node); /* with no note, this tells the root to expect messages */
    if (left)
        return REDOP_OK;
    comm->overflow = *handshake;
    TRY(link_status(comm, comm->bridge->send(comm->link, &comm->overflow, sizeof *handshake,
                                             call->shape.root)));
    TRY(link_status(comm, comm->bridge->send(comm->link, call->send, bytes, call->shape.root)));
    return link_await(comm);
}

/* Sets *note to NULL if the rank had no room for one. */
static redop_status_t await_note(host_comm_t *comm, const call_t *call, const handshake_t *own,
                                 int rank, const note_t **note) {
    node_t *node = &comm->node;
    uint64_t number = node->reduces + 1;
    patience_t patience = {.timeout_seconds = *node->timeout_seconds};
    *note = &node_outbox(node, rank)->notes[number % OUTBOX_NOTES];
    for (bool finished = false;;) {
        /* Pairs with the store in leave_note. */
        if (atomic_load_explicit(&(*note)->number, memory_order_acquire) == number)
            return REDOP_OK;
        comm->ready_notes = 0;
        if (finished) {
            *note = NULL;
            return REDOP_OK;
        }
        if (patience_spin(&patience))
            continue;
        if (comm->notes[number % OUTBOX_NOTES].number != number)
            leave_note(comm, call, own,
                       0); /* the rank may take itself for the root, and be waiting too */
        bool waits_for_us = node_has_arrived(node, rank, NEXT);
        if (!(finished = reduces_of(node, rank) >= number))
            TRY(comm_explain(waits_for_us ? node_fail_out_of_step(node, rank)
                                          : node_wait_for(node, rank, &patience)));
    }
}

static redop_status_t receive_input(host_comm_t *comm, int rank) {
    if (!comm->network.scratch && scratch_borrow(comm) != REDOP_OK)
        return host_fail(comm, failure_of_rank(FAILED_LOCALLY, (uint32_t)comm->base.rank));
    char *data = comm->network.scratch + (size_t)rank * PARCEL_BYTES;
    comm->sources[rank] = data;
    TRY(link_status(comm,
                    comm->bridge->receive(comm->link, &comm->overflow, sizeof(handshake_t), rank)));
    TRY(link_status(comm, comm->bridge->receive(comm->link, data, PARCEL_BYTES, rank)));
    return link_await(comm);
}

/* It hears every rank, even after a mismatch, so that the communicator stays usable. */
static redop_status_t collect(host_comm_t *comm, const call_t *call, const handshake_t *own,
                              unsigned *heard) {
    node_t *node = &comm->node;
    uint64_t number = node->reduces + 1;
    size_t bytes = call_input_bytes(call);
    uint32_t objection = 0;
    for (int r = 0; r < node->ranks; r++)
        __builtin_prefetch(&node_outbox(node, r)->notes[number % OUTBOX_NOTES]);
    for (int r = 0; r < node->ranks; r++) {
        const note_t *note;
        comm->sources[r] = r == node->rank ? call->send : data_of(node, r, number, bytes);
        if (r == node->rank)
            continue;
        TRY(await_note(comm, call, own, r, &note));
        if (!note)
            TRY(receive_input(comm, r));
        if (++comm->ready_notes >
            8 * (size_t)node->ranks) /* or it would take lines that are being written */
            look_ahead(node, r, bytes);
        handshake_compare(&objection, note ? &note->handshake : &comm->overflow, r, own, node->rank,
                          heard);
    }
    if (!objection && *heard == BUFFERS_READY)
        host_fold(&call->op, own_args(&call->op), comm->sources, node->ranks, call->recv,
                  call->shape.count);
    return handshake_explain(objection);
}

redop_status_t outbox_run(host_comm_t *comm, call_t *call, unsigned buffers, unsigned *heard) {
    handshake_t handshake = handshake_make(call, buffers);
    call->path = VIA_SHM_ONE_SHOT;
    *heard = buffers;
    node_tick(&comm->node);
    if (comm->node.rank != call->shape.root)
        return hand_over(comm, call, &handshake);
    redop_status_t status = collect(comm, call, &handshake, heard);
    finish_reduce(&comm->node);
    if (comm->network.scratch)
        scratch_return(comm);
    return status;
}
