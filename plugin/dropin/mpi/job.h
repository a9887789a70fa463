/* The life of MPI in this process: what is set up when it starts, and undone when it ends. */
#ifndef REDOP_DROPIN_MPI_JOB_H
#define REDOP_DROPIN_MPI_JOB_H

#include "dropin/mpi/state.h"

/* Collective. The same outcome on every rank. */
redop_status_t settings_agree(MPI_Comm comm);

#endif
