/* The life of MPI in this process: what is set up when it starts, and undone when it ends. */
#ifndef REDOP_DROPIN_MPI_JOB_H
#define REDOP_DROPIN_MPI_JOB_H

#include "dropin/mpi/reduction.h"

/* For the registration calls, which report as redop does. */
redop_status_t require_mpi_running(const char *function);

/* Whether MPI_COMM_WORLD may be used. */
bool world_is_running(void);

/* True on a thread that is inside MPI_Init, or late in MPI_Finalize. Its calls are left to MPI. */
bool job_is_changing(void);

/* Whether MPI is to survive the death of a rank. */
bool job_tolerates_faults(void);

/* Collective. The same outcome on every rank. */
redop_status_t settings_agree(MPI_Comm comm);

#endif
