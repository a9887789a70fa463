/* What the drop-in keeps for an MPI_Comm. */
#ifndef REDOP_DROPIN_MPI_COMMS_H
#define REDOP_DROPIN_MPI_COMMS_H

#include "dropin/mpi/reduction.h"

/* The redop communicator of an intracommunicator. Collective the first time. */
redop_status_t comm_find(redop_comm_t *found, MPI_Comm comm);

/* Whether an intracommunicator joins ranks of several MPI_COMM_WORLDs. Local; all ranks get the
 * same answer. */
bool comm_spans_jobs(MPI_Comm comm);

/* Whether this thread is inside MPI_Comm_free. */
bool comm_is_being_freed(void);

/* Destroys every redop communicator, while MPI still works. */
void comms_disconnect_all(void);
/* Once MPI has ended. */
void comms_forget(void);

#endif
