/* The little that redop needs of MPI. It lives in libredop-bridge.so, the only part of the library
 * that is compiled against an MPI, and is loaded when the first MPI communicator is made. */
#ifndef REDOP_MPI_BRIDGE_H
#define REDOP_MPI_BRIDGE_H

#include <redop/detail/mpi_calls.h>
#include <stdbool.h>
#include <stddef.h>

/* A way to the ranks of a communicator that the program cannot see, and the requests posted there.
 */
typedef struct link link_t;

/* Each returns NULL, or what went wrong. No message is longer than INT_MAX bytes. */
typedef struct {
    /* With a `channel` it is local, and borrows both communicators; without, it makes its own. */
    const char *(*open)(link_t **link, const void *mpi_comm, const void *channel, int *rank,
                        int *ranks);
    /* Collective, before a borrowing link's first message. `addresses`, which must outlive the
     * link, has each rank's. */
    const char *(*connect)(link_t *link, const redop_mpi_address_t *addresses);
    void (*close)(link_t *link);
    const char *(*send)(link_t *link, const void *from, size_t bytes, int peer);
    const char *(*receive)(link_t *link, void *to, size_t bytes, int peer);
    /* In place: this rank's `bytes` are already at their place in `all`. A borrowing link blocks.
     */
    const char *(*all_gather)(link_t *link, void *all, size_t bytes);
    /* Whether all that was posted has completed. */
    const char *(*test)(link_t *link, bool *done);
    /* Cancels what it can of that, and forgets it. */
    void (*abandon)(link_t *link);
    /* Fails once MPI knows that a rank has died. */
    const char *(*progress)(link_t *link);
} bridge_t;

#endif
