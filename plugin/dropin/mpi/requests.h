/* Non-blocking work. The program holds a generalized request, so every way that MPI has to complete
 * or inspect one delivers the result, from any language and through any profiler. */
#ifndef REDOP_DROPIN_MPI_REQUESTS_H
#define REDOP_DROPIN_MPI_REQUESTS_H

#include <stdatomic.h>

#include "dropin/mpi/reduction.h"

/* The first member of a larger struct, and zero at first from `function` on. */
typedef struct pending {
    /* Called whenever all its own requests are complete. The work ends if it adds none. May be
     * NULL. */
    redop_status_t (*advance)(struct pending *pending);
    /* Writes the result. It may not call MPI. */
    redop_status_t (*deliver)(struct pending *pending);
    /* Frees the struct. It may not call MPI. */
    void (*release)(struct pending *pending);

    /* `deliver` then runs as soon as the work ends, when MPI would write too. Otherwise it calls
     * CUDA, and runs when the program first learns of the end, on the thread that asks. */
    bool ends_on_host;

    const char *function;
    MPI_Request outer;
    int open_requests;
    saved_error_t error;
    atomic_bool ended; /* orders the steps, on whichever thread, before the delivery */
    bool concluded;
    atomic_int holders;
    struct pending *next_ready;
} pending_t;

/* Whether `advance` runs inside every MPI call that waits. If not, it runs only when the program
 * waits for or tests some request of ours, and no other rank may depend on it. */
bool requests_advance_by_themselves(void);

/* Takes over `pending`. `started` is what MPI returned for its first request, which is in
 * *call->request; that is then replaced with the program's. */
int pending_start(pending_t *pending, const reduction_t *call, int started);

/* For `advance`: adds a request, if `started` says that there is one. */
redop_status_t pending_add(pending_t *pending, MPI_Request request, int started);

#endif
