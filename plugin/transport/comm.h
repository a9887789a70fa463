/* What a communicator is to the collectives, whichever transport is under it. */
#ifndef REDOP_TRANSPORT_COMM_H
#define REDOP_TRANSPORT_COMM_H

#include "base/error.h"
#include "base/settings.h"
#include "kernels/failure.h"
#include "op/op.h"
#include "transport/stats.h"

typedef struct call call_t;

/* A buffer to register. With `adopts`, the caller has made it an NCCL window, which may be NULL. */
typedef struct {
    redop_comm_t comm;
    char *buffer;
    size_t bytes;
    bool adopts;
    void *window;
} buffer_request_t;

typedef struct {
    /* Checks and loads, and starts nothing. May be NULL. */
    redop_status_t (*admit)(call_t *call);
    /* Sees all of a group's calls on the communicator, idle ones too, before any starts. May be
     * NULL. */
    void (*plan)(call_t *calls, size_t count);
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
    /* The path of the latest call, if only the device knows it. May be NULL. */
    path_t (*actual_path)(redop_comm_t comm);
    /* Both are NULL if registered buffers gain nothing. The first is collective, and runs as a
     * set-up job. */
    redop_status_t (*register_buffer)(const buffer_request_t *request);
    redop_status_t (*deregister_buffer)(redop_comm_t comm, void *buffer);
    bool is_fused; /* a call is one kernel */
} transport_t;

struct redop_comm {
    uint32_t magic;
    const transport_t *transport;
    void (*destroy)(redop_comm_t comm); /* its creator's, since set-up may try several transports */
    int rank, ranks;
    double timeout_seconds; /* 0: none */
    size_t block_limit;
    int wire_group; /* of its calls on the int8 wire */
    path_t last_path;
    uint32_t paths_taken;     /* a bit for each */
    bool checks;              /* REDOP_CHECK */
    uint64_t token;           /* equal on all ranks; it orders the communicators of a group */
    const void *context;      /* the CUDA context, whose default stream its calls may name */
    const void *shared_order; /* equal on communicators whose calls run in turn, or NULL */
    bool tells_refusals;      /* other ranks would wait for a call that this one has refused */
    bool checks_pointers;     /* NCCL would refuse a bad buffer too, so the caller may try again */
    bool blocks_the_caller;   /* true of MPI communicators, which alone take uneven scatters */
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

#endif
