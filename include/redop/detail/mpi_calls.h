/* The functions behind <redop/mpi.h> and libredop-mpi.so. They take an MPI_Comm by address, so that
 * libredop.so depends on no MPI's handle type. */
#ifndef REDOP_DETAIL_MPI_CALLS_H
#define REDOP_DETAIL_MPI_CALLS_H

#include <redop/redop.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* `flags` are those of <redop/interpose.h>. */
REDOP_API redop_status_t redop_comm_create_mpi_at(redop_comm_t *comm, const void *mpi_comm,
                                                  unsigned flags);
REDOP_API redop_status_t redop_nccl_comm_from_mpi_at(struct ncclComm **result, const void *mpi_comm,
                                                     int device);

/* ---- For libredop-mpi.so alone ----------------------------------------------------------------
 */

/* Where a rank receives on a channel, which is an MPI_Comm that many communicators share. All zeros
 * is no address. */
typedef struct {
    uint32_t channel; /* its name */
    int rank, tag;
} redop_mpi_address_t;

/* A communicator that makes no MPI_Comm of its own if every rank has an address on one channel.
 * Set-up uses only blocking collectives on `mpi_comm`, which must outlive the result. Calls wait
 * without limit unless REDOP_TIMEOUT is set, and in a small reduce only the root waits. */
REDOP_API redop_status_t redop_comm_borrow_mpi(redop_comm_t *comm, const void *mpi_comm,
                                               const void *channel, redop_mpi_address_t address);

/* Says whether the op of the next reduce, like a built-in one, cannot fail to load on any rank.
 * Only then may the other ranks leave the call before they have heard the root. */
REDOP_API void redop_comm_trust_op(redop_comm_t comm, int trusted);

/* A shorter way to redop_reduce, or to redop_allreduce if `root` is -1, for a small and plainly
 * valid call on host buffers inside a node. Returns 0, having done nothing, for any other; else
 * sets *status. */
REDOP_API int redop_comm_try_small(redop_comm_t comm, redop_t op, const void *send, void *recv,
                                   size_t count, int root, redop_status_t *status);

/* An all-reduce or reduce on host buffers, as steps whose messages the caller carries. */
typedef struct redop_steps *redop_steps_t;

typedef struct {
    const void *send;
    void *recv;
    size_t count;
    int rank, ranks, root; /* -1 for an all-reduce */
    /* Messages between two ranks must match in the order that they were posted. */
    redop_status_t (*post)(void *context, int sends, void *buffer, size_t bytes, int peer);
    void *context;
} redop_steps_call_t;

/* Local. Takes all the memory that the call needs, and sets *node to the name of this rank's node.
 * `op` must outlive the result, and may be given each rank's arguments until the start. */
REDOP_API redop_status_t redop_steps_create(redop_steps_t *steps, redop_t op,
                                            const redop_steps_call_t *call, uint64_t *node);
/* `nodes` has every rank's. */
REDOP_API redop_status_t redop_steps_start(redop_steps_t steps, const uint64_t *nodes);
/* Once all messages so far are complete: folds them, and posts the next or sets *done. */
REDOP_API redop_status_t redop_steps_advance(redop_steps_t steps, int *done);
REDOP_API void redop_steps_destroy(redop_steps_t steps);

#ifdef __cplusplus
}
#endif
#endif
