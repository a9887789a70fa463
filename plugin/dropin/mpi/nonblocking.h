/* The two ways to serve a non-blocking call, and what they share. Both work on the host, since
 * ranks cannot first agree where their buffers are. */
#ifndef REDOP_DROPIN_MPI_NONBLOCKING_H
#define REDOP_DROPIN_MPI_NONBLOCKING_H

#include "dropin/mpi/requests.h"
#include "dropin/mpi/staging.h"

/* All that outlives the call that starts it, after which the program may free its op. */
typedef struct {
    pending_t pending;
    staged_t staged;
    redop_t op;
    size_t args_size; /* 0 if it was given none */
    int ranks;
} started_t;

redop_status_t started_init(started_t *started, const served_t *served);
void started_release(const started_t *started);

/* Gives the op each rank's arguments, which are `stride` bytes apart. */
redop_status_t take_args(const started_t *started, const char *first, size_t stride);

int serve_gathered(const served_t *served);
int serve_in_steps(const served_t *served);

#endif
