/* One collective, as the transports see it. */
#ifndef REDOP_TRANSPORT_CALL_H
#define REDOP_TRANSPORT_CALL_H

#include "plan/exchange.h"
#include "plan/peer.h"
#include "transport/comm.h"

typedef struct team_part team_part_t;

/* A collective that has been checked and may wait in a group. It shares nothing with its caller. */
struct call {
    redop_comm_t comm;
    shape_t shape;
    const char *send;
    char *recv;
    redop_stream_t stream;
    uint64_t group; /* Each group in the process has its own number. It is 0 outside one. */
    size_t max_blocks;
    path_t path;
    size_t step;             /* the transport's, starting at 0 */
    bool refused;            /* on this rank, so it only tells the others; see call_make_refusal */
    bool launched;           /* by a GPU transport, perhaps with an earlier call */
    bool folds_on_cpu;       /* this rank's own choice, on the PCIe transport */
    peer_plan_t plan;        /* the peer transport's */
    const team_part_t *part; /* NULL unless it is a team's part in another call */
    size_t fused_calls; /* On the NCCL transport it stands for so many, from itself on, or is 0. */
    op_t op;
};

/* The transport's admit. If that fails for a reason other than the caller's arguments, the other
 * ranks are about to wait for this one, so it fails a communicator that cannot tell them. */
redop_status_t call_admit(call_t *call);

void call_signature(const call_t *call, uint32_t signature[SIGNATURE_WORDS]);

/* With REDOP_CHECK even an empty call meets the others, whose counts may not be 0. */
static inline bool call_is_idle(const call_t *call) {
    return call->shape.count == 0 && !call->refused &&
           !(call->comm->checks && call->comm->ranks > 1);
}

/* Bytes of arguments that must be equal on all ranks. If `prepare` takes them, they may differ. A
 * user's may hold padding, so only REDOP_CHECK compares those. */
static inline size_t call_compared_args_size(const call_t *call) {
    bool shared = call->shape.count && !call->op.variant->layout.prepare_takes_args;
    return shared && (call->comm->checks || (call->op.named->traits & OP_BUILT_IN))
               ? op_args_size(&call->op)
               : 0;
}

/* Every rank must answer alike, so this asks nothing of streams or buffers. */
static inline bool call_ops_are_alike(const call_t *a, const call_t *b) {
    return a->op.named->signature == b->op.named->signature && a->op.type == b->op.type &&
           a->op.variant->f32_output == b->op.variant->f32_output &&
           a->op.wire.group == b->op.wire.group && a->op.wire.scatters == b->op.wire.scatters &&
           a->max_blocks == b->max_blocks;
}

/* Turns a call into one that moves no data and has no op, but takes the call's turn. If every rank
 * has refused the call, it changes nothing; otherwise it fails the communicator on all. */
static inline void call_make_refusal(call_t *call) {
    call->shape = (shape_t){.ranks = call->comm->ranks, .in_size = 1, .out_size = 1};
    call->send = call->recv = NULL;
    call->op.wire.group = 0;
    call->max_blocks = 1;
    call->refused = true;
}

/* Yet to be planned. The carrier's context is the call. */
static inline exchange_t call_exchange(call_t *call, const carrier_t *carrier,
                                       const network_t *network) {
    return (exchange_t){.carrier = carrier,
                        .context = call,
                        .network = network,
                        .shape = &call->shape,
                        .acc_size = call->op.variant->layout.acc_size,
                        .send = call->send,
                        .recv = call->recv};
}

static inline size_t call_input_bytes(const call_t *call) {
    return shape_input_count(&call->shape) * call->shape.in_size;
}

static inline size_t call_output_bytes(const call_t *call) {
    return shape_output(&call->shape, call->comm->rank).count * call->shape.out_size;
}

#endif
