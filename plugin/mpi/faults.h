/* What MPI's fault tolerance (ULFM) knows of a communicator. Open MPI 5 has it. */
#ifndef REDOP_MPI_FAULTS_H
#define REDOP_MPI_FAULTS_H

#include <mpi.h>
#include <stdbool.h>

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

#ifdef OMPI_HAVE_MPI_EXT_FTMPI

static inline bool faults_are_tolerated(void) {
    int started = 0, finished = 0, found = 0, *enabled = NULL;
    PMPI_Initialized(&started);
    PMPI_Finalized(&finished);
    if (started && !finished)
        PMPI_Comm_get_attr(MPI_COMM_WORLD, MPI_FT, (void *)&enabled, &found);
    return found && *enabled;
}

/* The error that a collective on `comm` has to give, or MPI_SUCCESS. */
static inline int fault_on(MPI_Comm comm) {
    int revoked = 0, dead = 0;
    MPI_Group failed;
    PMPIX_Comm_is_revoked(comm, &revoked);
    if (!revoked && PMPIX_Comm_get_failed(comm, &failed) == MPI_SUCCESS) {
        PMPI_Group_size(failed, &dead);
        PMPI_Group_free(&failed);
    }
    return revoked ? MPIX_ERR_REVOKED : dead ? MPIX_ERR_PROC_FAILED : MPI_SUCCESS;
}

/* For a failure that another rank saw before this rank's MPI did. */
#define FAULT_ELSEWHERE MPIX_ERR_PROC_FAILED

#else

static inline bool faults_are_tolerated(void) { return false; }

static inline int fault_on(MPI_Comm comm) {
    (void)comm;
    return MPI_SUCCESS;
}

#define FAULT_ELSEWHERE MPI_ERR_OTHER

#endif
#endif
