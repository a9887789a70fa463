/* Calls on an MPI communicator: mpi_calls.c takes them, and gives each to mpi_host.c or, if it has
 * anything on a GPU, to mpi_device.c. */
#ifndef REDOP_COMM_MPI_CALLS_H
#define REDOP_COMM_MPI_CALLS_H

#include "transport/cpu/comm.h"

extern const transport_t host_transport;
void host_destroy(redop_comm_t base);

static inline redop_status_t host_run(host_comm_t *comm, call_t *call, unsigned buffers,
                                      unsigned *heard) {
    return (!comm->node.regions         ? messages_run
            : call_is_eager(comm, call) ? outbox_run
                                        : shared_run)(comm, call, buffers, heard);
}

/* Fails this call on every rank, with nothing written. Returns `status`. */
redop_status_t host_decline(host_comm_t *comm, call_t *call, redop_status_t status);

/* Runs a call whose buffers are all on the host, whatever the other ranks' are. */
redop_status_t host_run_ready(host_comm_t *comm, call_t *call);

/* The same for a call with anything on a GPU. */
bool device_involved(const call_t *call);
redop_status_t device_run(host_comm_t *comm, call_t *call);
void device_disconnect(host_comm_t *comm);

/* Collective. */
redop_status_t nccl_from_link(host_comm_t *comm, struct ncclComm **made, int ordinal);

#endif
