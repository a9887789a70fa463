/* What the drop-in keeps for each communicator. The ncclComm_t stays NCCL's own, and is the key. */
#ifndef REDOP_DROPIN_NCCL_COMMS_H
#define REDOP_DROPIN_NCCL_COMMS_H

#include <stdatomic.h>

#include "dropin/nccl/real.h"
#include "nccl/config.h"

/* An ncclRedOp_t that the program has made. */
typedef struct {
    int value, type;
    redop_t op;      /* NULL if its calls are NCCL's */
    bool nccl_knows; /* NCCL would compute the same thing, if not the same bits */
} handle_t;

typedef struct {
    void *window, *buffer;
} window_t;

/* forward.c's list of the communicators in a group. */
typedef struct {
    bool is_listed;
    redop_stream_t stream;
    struct comm *next;
} forwarding_t;

/* As in NCCL, one thread at a time makes calls, while others may ask for errors or abort. */
typedef struct comm {
    nccl_comm_t nccl;
    int ranks;                   /* 0 until a call is served */
    _Atomic(redop_comm_t) redop; /* NULL until set-up */
    bool fused, lacks_fused_path, finalized;
    bool falls_back; /* set-up has failed for want of something, so NCCL runs all that it can */
    saved_error_t set_up;
    int stopped;           /* by an abort, a revoke or a shrink; accessed atomically */
    atomic_bool aborted;   /* so NCCL may free it at any moment */
    atomic_int busy;       /* the background threads that are working on it */
    atomic_int late_error; /* what such a thread could not return */
    atomic_bool owes_mark; /* see comm_owe_mark */
    redop_stream_t owed_stream;
    forwarding_t forwarding;
    handle_t *handles;
    size_t handle_count;
    window_t *windows;
    size_t window_count;

    /* The rest is known only if the drop-in saw it being made; see creation.h. */
    bool has_config;
    kept_config_t config;
    uint64_t key;
    unsigned splits, children_asked;
    atomic_uint children_made;
    nccl_comm_t child; /* where NCCL puts one, which the program gets once it is set up */
    struct comm *child_in_set_up;
} comm_t;

/* A call that has not left by then is stuck inside NCCL, and only NCCL's abort will free it. */
#define ABORT_GRACE_SECONDS 0.2

/* Both keep the result alive until comm_release. The first returns NULL for a communicator that has
 * nothing yet; the second then adds it, and returns NULL only if there is no memory. */
comm_t *comm_find(nccl_comm_t key);
comm_t *comm_get(nccl_comm_t key);
void comm_release(comm_t *comm);
/* As comm_get, for one that NCCL has just made, perhaps where an unseen destroy freed another. */
comm_t *comm_get_new(nccl_comm_t key);

/* Takes a held communicator out of the table, before NCCL can reuse its address. */
void comm_retire(comm_t *comm);
/* Whether the caller has become its only holder within `seconds`. */
bool comm_await_alone(comm_t *comm, double seconds);
/* Frees and releases a retired communicator that nobody else holds. Waits for its calls. */
void comm_dispose(comm_t *comm);

/* Ends its kernels and any set-up, for good. From any thread. */
void comm_stop(comm_t *comm);
/* The same, and gives a call in another thread a moment to leave. */
void comm_stop_and_wait(nccl_comm_t key);
/* These go before and after NCCL's abort of a held communicator. The second releases it, or leaks
 * it if a call in another thread stays stuck. */
void comm_abort(comm_t *comm);
void comm_dispose_aborted(comm_t *comm);
/* Until this is called with NULL, stopping the parent stops the child too. */
void comm_adopt_child(comm_t *parent, comm_t *child);
bool comm_is_stopped(const comm_t *comm);

/* False if it cannot be known. */
bool comm_is_non_blocking(const comm_t *comm);

/* Waits for what NCCL is doing in the background, or for an abort. Returns NCCL's state. */
int comm_settle(const comm_t *comm);

/* NCCL is launching a forwarded call in the background, so redop_comm_after_nccl has to wait. The
 * program must see the launch end before it goes on, and comm_pay_mark is called then. */
void comm_owe_mark(comm_t *comm, redop_stream_t stream);
/* Returns false while NCCL is still at it. */
bool comm_pay_mark(comm_t *comm);

void comm_set_busy(comm_t *comm, bool busy);
/* How most wrappers begin: binds NCCL, and lets a background thread finish with `key`. */
int comm_enter(nccl_comm_t key);

#endif
