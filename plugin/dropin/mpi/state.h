/* How far MPI has come in this process. */
#ifndef REDOP_DROPIN_MPI_STATE_H
#define REDOP_DROPIN_MPI_STATE_H

#include <stdatomic.h>

#include "dropin/mpi/reduction.h"

typedef struct {
    atomic_bool tolerates_faults;
    atomic_int sessions;
} job_state_t;

/* Only job.c writes these two. */
extern job_state_t job_state;
extern _Thread_local bool thread_changes_job;

/* For the registration calls, which report as redop does. */
redop_status_t require_mpi_running(const char *function);

/* Whether MPI_COMM_WORLD may be used. */
bool world_is_running(void);

/* True on a thread that is inside MPI_Init, or late in MPI_Finalize. Its calls are left to MPI. */
bool job_is_changing(void);

/* Whether MPI is to survive the death of a rank. */
bool job_tolerates_faults(void);

#endif
