/* What a communicator is to the collectives, whichever transport is under it. */
#ifndef REDOP_TRANSPORT_COMM_H
#define REDOP_TRANSPORT_COMM_H

#include "base/error.h"
#include "base/settings.h"
#include "kernels/abi.h"
#include "op/op.h"
#include "plan/exchange.h"
#include "transport/stats.h"

/* A collective that has been checked and may wait in a group. It shares nothing with its caller. */
typedef struct {
    redop_comm_t comm;
    shape_t shape;
    const char *send;
    char *recv;
    redop_stream_t stream;
    size_t max_blocks;
    path_t path;
    size_t step;  /* the transport's, starting at 0 */
    bool refused; /* on this rank, so it only tells the others; see call_make_refusal */
    op_t op;
} call_t;

typedef struct {
    /* Checks and loads, and starts nothing. May be NULL. */
    redop_status_t (*admit)(call_t *call);
    /* A step of a call is post, flush, advance. A group takes each across all its communicators
     * before the next, since one thread may drive every rank. The first two may be NULL. */
    redop_status_t (*post)(call_t *call);
    redop_status_t (*flush)(call_t *call);
    redop_status_t (*advance)(call_t *call, bool *done);

    redop_status_t (*prepare)(redop_comm_t comm, const op_t *op);
    /* A failure_word, or 0. */
    uint32_t (*failure)(redop_comm_t comm);
    /* Fails the communicator and tells the other ranks, from any thread. */
    void (*fail)(redop_comm_t comm, uint32_t failure);
    void (*destroy)(redop_comm_t comm);
    /* May be NULL. */
    path_t (*actual_path)(redop_comm_t comm);
} transport_t;

struct redop_comm {
    uint32_t magic;
    const transport_t *transport;
    int rank, ranks;
    double timeout_seconds; /* 0: none */
    size_t block_limit;
    path_t last_path;
    uint32_t paths_taken;   /* a bit for each */
    bool checks;            /* REDOP_CHECK */
    uint64_t token;         /* equal on all ranks; it orders the communicators of a group */
    const void *context;    /* the CUDA context, whose default stream its calls may name */
    bool tells_refusals;    /* other ranks would wait for a call that this one has refused */
    bool checks_pointers;   /* NCCL would refuse a bad buffer too, so the caller may try again */
    bool blocks_the_caller; /* true of MPI communicators, which alone take uneven scatters */
};

enum { COMM_MAGIC = 0x6d6f6372 };

void comm_init(redop_comm_t comm, const transport_t *transport, const settings_t *settings,
               unsigned flags);
redop_status_t comm_check(redop_comm_t comm, const char *function);

/* The error that a failure_word stands for. */
redop_status_t comm_explain(uint32_t failure);

/* Infinite if the communicator has no timeout. */
double comm_deadline(redop_comm_t comm);

/* Equal on ranks that run on one machine. */
uint64_t node_identity(const settings_t *settings);

/* Differs from any other process's, and from call to call. */
uint64_t random_token(void);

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

/* Turns a call into one that moves no data and has no op, but takes the call's turn. If every rank
 * has refused the call, it changes nothing; otherwise it fails the communicator on all. */
static inline void call_make_refusal(call_t *call) {
    call->shape = (shape_t){.ranks = call->comm->ranks, .in_size = 1, .out_size = 1};
    call->send = call->recv = NULL;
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
