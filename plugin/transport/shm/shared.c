/* Collectives inside a node: ranks fold straight from each other's shared memory. */
#include "base/util.h"
#include "plan/tuning.h"
#include "transport/cpu/comm.h"

static size_t data_offset(const call_t *call) {
    return round_up(op_travelling_size(&call->op), 16);
}

/* The first meeting of a call, which carries the handshakes, the arguments and `data_bytes` of
 * input. */
static redop_status_t meet_and_greet(host_comm_t *comm, const call_t *call, size_t data_bytes,
                                     unsigned buffers, unsigned *heard) {
    node_t *node = &comm->node;
    size_t args_size = op_travelling_size(&call->op);
    mailbox_t *own = node_mailbox(node, node->rank, NEXT);
    handshake_t handshake = handshake_make(call, buffers);
    /* Ranks that have made different numbers of eager reduces are not in the same call. */
    handshake.signature[SIGN_COLLECTIVE] |= (uint32_t)node->reduces << 8;
    /* All at once, since between two stores a waiting rank may take the line away again. */
    if (args_size)
        memcpy(own->payload, call->op.bytes, args_size);
    if (data_bytes)
        memcpy(own->payload + data_offset(call), call->send, data_bytes);
    own->handshake = handshake;
    uint32_t failure = node_meet(node, args_size + data_bytes);
    if (failure)
        return comm_explain(failure);

    /* Our own line has just been taken by the readers, so it is not read back. */
    const handshake_t *first =
        node->rank == 0 ? &handshake : &node_mailbox(node, 0, LAST)->handshake;
    uint32_t objection = 0;
    *heard = 0;
    for (int r = 0; r < node->ranks; r++) {
        const mailbox_t *mail = node_mailbox(node, r, LAST);
        handshake_compare(&objection, r == node->rank ? &handshake : &mail->handshake, r, first, 0,
                          heard);
        if (args_size)
            memcpy(comm->args + (size_t)r * args_size, mail->payload, args_size);
    }
    return handshake_explain(objection);
}

/* Everyone's whole input goes in its mailbox. */
static redop_status_t one_shot(host_comm_t *comm, call_t *call, unsigned *heard) {
    node_t *node = &comm->node;
    call->path = node->ranks == 1 ? VIA_LOCAL : VIA_SHM_ONE_SHOT;
    TRY(meet_and_greet(comm, call, node->ranks > 1 ? call_input_bytes(call) : 0, BUFFERS_READY,
                       heard));
    range_t output = shape_output(&call->shape, node->rank);
    if (*heard != BUFFERS_READY || output.count == 0)
        return REDOP_OK;
    for (int r = 0; r < node->ranks; r++) {
        const char *input =
            r == node->rank ? call->send : node_mailbox(node, r, LAST)->payload + data_offset(call);
        comm->sources[r] = input + output.first * call->shape.in_size;
    }
    host_fold(&call->op, host_call_args(comm, call), comm->sources, node->ranks, call->recv,
              output.count);
    return REDOP_OK;
}

/* Two shots. A rank puts each owner's piece in a slot, the owner replaces it with the result, and
 * the rank takes that and fills the slot again. Whoever writes a cache line has then just read it,
 * so a line crosses between cores twice; results in slots of their own would make it three times.
 */

static void fold_piece(host_comm_t *comm, const call_t *call, const plan_t *plan, size_t round) {
    const node_t *node = &comm->node;
    const size_t in_size = call->shape.in_size, out_size = call->shape.out_size;
    range_t piece = plan_piece(plan, round, node->rank);
    char *own = plan_result(plan, piece, node->rank, node->rank, call->recv);
    char *result = own ? own : node_slot(node, node->rank, LAST, node->rank);
    /* A result larger than its input would overwrite the next stretch before that was read. */
    size_t stretch =
        plan->shares_results && out_size <= in_size ? SHARED_STRETCH_BYTES / in_size : piece.count;
    for (size_t at = 0; at < piece.count; at += stretch) {
        size_t count = min_size(stretch, piece.count - at);
        for (int r = 0; r < node->ranks; r++)
            comm->sources[r] = r == node->rank
                                   ? call->send + (piece.first + at) * in_size
                                   : node_slot(node, r, LAST, node->rank) + at * in_size;
        host_fold(&call->op, host_call_args(comm, call), comm->sources, node->ranks,
                  result + at * out_size, count);
        for (int r = 0; r < node->ranks; r++)
            if (r != node->rank && plan_delivers(plan, node->rank, r))
                memcpy(node_slot(node, r, LAST, node->rank) + at * out_size, result + at * out_size,
                       count * out_size);
    }
}

/* Takes the results of two rounds ago out of this rank's slots, and puts in this round's input. */
static void refill_slots(host_comm_t *comm, const call_t *call, const plan_t *plan, size_t round) {
    const node_t *node = &comm->node;
    const size_t in_size = call->shape.in_size, out_size = call->shape.out_size;
    for (int k = 1; k < node->ranks; k++) {
        int owner = (node->rank + k) % node->ranks;
        char *slot = node_slot(node, node->rank, NEXT, owner);
        range_t done = round >= 2 ? plan_piece(plan, round - 2, owner) : (range_t){0, 0};
        char *result = plan_result(plan, done, owner, node->rank, call->recv);
        if (result)
            memcpy(result, slot, done.count * out_size);
        range_t due = round < plan->rounds ? plan_piece(plan, round, owner) : (range_t){0, 0};
        if (due.count && !plan->shares_results) /* no result comes back to bring the line home */
            fill(&comm->filler, slot, call->send + due.first * in_size, due.count * in_size);
        else if (due.count)
            memcpy(slot, call->send + due.first * in_size, due.count * in_size);
    }
}

/* A three-stage pipeline of cache-sized pieces, with one meeting a step. */
static redop_status_t two_shot(host_comm_t *comm, call_t *call, unsigned *heard) {
    node_t *node = &comm->node;
    plan_t plan = plan_make(&call->shape, false, node->slot_bytes);
    call->path = VIA_SHM_TWO_SHOT;
    refill_slots(comm, call, &plan, 0);
    TRY(meet_and_greet(comm, call, 0, BUFFERS_READY, heard));
    for (size_t step = 1; *heard == BUFFERS_READY; step++) {
        if (step <= plan.rounds)
            fold_piece(comm, call, &plan, step - 1);
        refill_slots(comm, call, &plan, step);
        if (step == plan.rounds + plan.shares_results)
            break;
        TRY(comm_explain(node_meet(node, 0)));
    }
    return REDOP_OK;
}

redop_status_t shared_run(host_comm_t *comm, call_t *call, unsigned buffers, unsigned *heard) {
    if (buffers != BUFFERS_READY || call->shape.count == 0)
        return meet_and_greet(comm, call, 0, buffers, heard);
    bool small = comm->base.ranks == 1 || plan_is_small(&call->shape, SHARED_ONE_SHOT_BYTES);
    return small ? one_shot(comm, call, heard) : two_shot(comm, call, heard);
}
