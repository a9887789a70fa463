/* One of MPI's reduction calls, and the ways to carry it out. route.c chooses among them from facts
 * that all ranks share; where a rank's buffers are is not one. A function here that returns an MPI
 * error code has already raised it. */
#ifndef REDOP_DROPIN_MPI_REDUCTION_H
#define REDOP_DROPIN_MPI_REDUCTION_H

#include <redop/interpose.h>
#include <redop/mpi.h>

#include "base/error.h"
#include "base/util.h"
#include "dropin/mpi/wrapped.h"

typedef enum { TO_ALL, TO_ROOT, SCATTER, SCATTER_BLOCK, SCAN, EXSCAN, LOCAL } kind_t;
typedef enum { BLOCKING, NONBLOCKING, PERSISTENT } timing_t;

/* A parameter that the function lacks is not set, but for `count` and `root`. */
typedef struct reduction {
    const char *function;
    int (*pass_on)(const struct reduction *call); /* to MPI's own function */
    kind_t kind;
    timing_t timing;
    const void *send;
    void *recv;
    MPI_Count count;
    const void *counts;
    size_t count_size; /* of one of those */
    MPI_Datatype type;
    MPI_Op op;
    int root;
    MPI_Comm comm;
    MPI_Info info;
    MPI_Request *request;
} reduction_t;

int reduction_route(const reduction_t *call);

/* What `rank` gets of a scatter. */
static inline MPI_Count count_for(const reduction_t *call, int rank) {
    if (call->kind != SCATTER)
        return call->count;
    return call->count_size == sizeof(int) ? ((const int *)call->counts)[rank]
                                           : ((const MPI_Count *)call->counts)[rank];
}

/* This rank's part in a call, in elements. */
typedef struct {
    int rank, ranks;
    bool in_place;
    const char *input; /* `send`, or `recv` if in place */
    size_t inputs, outputs;
    size_t first; /* the input whose result is the first output */
} share_t;

/* Checks the arguments as MPI would. */
int share_find(share_t *share, const reduction_t *call);

/* An op on one element type. */
typedef struct {
    redop_t op;
    redop_info_t info;
    redop_args_t args;
    bool ours; /* it is part of this library, and so cannot fail to load on one rank alone */
} bound_t;

/* A call that redop has checked, and is to carry out. */
typedef struct {
    const reduction_t *call;
    share_t share;
    const struct element *element;
    const bound_t *bound;
    bool predefined; /* its op and its datatype are, so their handles never change meaning */
} served_t;

int serve_blocking(const served_t *served);
/* It forwards a call that would have to gather more than `gather_limit` bytes. */
int serve_nonblocking(const served_t *served, size_t gather_limit);

/* A fold of one or two sources, with each buffer on the host or on any GPU. */
redop_status_t fold_anywhere(const bound_t *bound, const void *const *src, int nsrc, void *dst,
                             size_t count);

/* Gives the call to MPI, with host copies in place of device buffers. */
int forward(const reduction_t *call);

/* Says why on standard error, and calls the communicator's error handler. */
int refuse(const reduction_t *call, int error_class, const char *format, ...)
    __attribute__((format(printf, 3, 4), cold));
/* The same for a failure of redop's; MPI_SUCCESS if there was none. */
int conclude(const reduction_t *call, redop_status_t status);

/* The parts of those. `report` prints this thread's latest failure as one of `function`. */
void report(const char *function);
int error_class_of(redop_status_t status);
int raise_error(const reduction_t *call, int error_class);

/* Turns what an MPI function returned into a status. */
redop_status_t mpi_status(int result, const char *function);

#endif
