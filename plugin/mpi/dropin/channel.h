/* The one MPI_Comm on which all of the drop-in's messages travel: a copy of MPI_COMM_WORLD, made by
 * MPI_Init. To make one later, for each of the program's, would be slow, would halve the number
 * that the program can have, and could hang behind its MPI_Comm_idup. */
#ifndef REDOP_MPI_DROPIN_CHANNEL_H
#define REDOP_MPI_DROPIN_CHANNEL_H

#include "mpi/dropin/reduction.h"

/* Collective over MPI_COMM_WORLD. */
redop_status_t channel_open(void);
void channel_close(void);

/* MPI_COMM_NULL while there is none. */
MPI_Comm channel(void);

/* An address at which only the caller receives, until it is released. Its tag is 0 if there is no
 * channel or no free tag. */
redop_mpi_address_t channel_claim(void);
void channel_release(redop_mpi_address_t address);

#endif
