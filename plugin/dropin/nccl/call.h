/* One call of the program's as data, so that it can wait for the end of its group. */
#ifndef REDOP_DROPIN_NCCL_CALL_H
#define REDOP_DROPIN_NCCL_CALL_H

#include "dropin/nccl/comms.h"

typedef enum {
    CALL_ALLREDUCE,
    CALL_REDUCE,
    CALL_REDUCE_SCATTER,
    CALL_BROADCAST,
    CALL_ALLGATHER,
    CALL_ALLTOALL,
    CALL_GATHER,
    CALL_SCATTER,
    CALL_SEND,
    CALL_RECV,
    CALL_PUT,
    CALL_SIGNAL,
    CALL_WAIT,
    /* The rest put nothing on a stream. */
    CALL_REFUSED, /* a reduction that this rank has no op for, while the others may be making it */
    CALL_DESTROY_OP,
    CALL_FINALIZE,
    CALL_DESTROY,
    CALL_ADOPT_WINDOW, /* what is left to do once NCCL has registered a window */
    CALL_DISPOSE       /* and once it has aborted a communicator */
} call_kind_t;

typedef struct {
    void *window;
    size_t offset;
    int signal, context;
    unsigned flags;
} remote_t;

typedef struct {
    call_kind_t kind;
    nccl_comm_t comm;
    redop_stream_t stream;
    const void *send;
    void *recv;
    size_t count;
    int type, op, root; /* `root` is also the peer */
    const call_config_t *config;
    union {
        remote_t *remote;
        signal_wait_t *waits; /* `count` of them */
        void **window;
        comm_t *aborted;
    };

    redop_t served;      /* the op that redop runs, or NULL if the call is NCCL's */
    bool nccl_knows;     /* see handle_t */
    bool only_if_fused;  /* and otherwise it goes to NCCL after all */
    bool window_is_made; /* so the program need not keep the variable that holds it */
    bool owns_op;
    void *copies; /* of what the pointers above named */
} nccl_call_t;

static inline bool call_reduces(const nccl_call_t *call) {
    return call->kind <= CALL_REDUCE_SCATTER;
}
static inline bool call_enqueues(const nccl_call_t *call) { return call->kind <= CALL_WAIT; }

/* What NCCL would refuse at a glance, on a communicator of this size. */
redop_status_t call_check(const nccl_call_t *call, int ranks);

/* Copies all that the program may change or free once the call has returned. */
redop_status_t call_keep(nccl_call_t *call);
void call_drop(nccl_call_t *call);

/* Makes a served call NCCL's after all. */
void call_give_to_nccl(nccl_call_t *call);

/* Hands a call that enqueues to NCCL. The second also counts it, for REDOP_STATS. */
int call_pass(const nccl_call_t *call);
int call_forward(const nccl_call_t *call);

/* Whether a call that would be served is NCCL's on this communicator. */
static inline bool call_falls_to_nccl(const nccl_call_t *call, const comm_t *comm) {
    return call->nccl_knows &&
           (comm->falls_back || (call->only_if_fused && comm->lacks_fused_path));
}

/* Says why the communicator can serve nothing. It must pass before call_serve. */
redop_status_t call_check_comm(const comm_t *comm);
redop_status_t call_serve(const nccl_call_t *call, const comm_t *comm, redop_stream_t stream);

#endif
