/* The MPI_Comm on which the drop-in's messages travel: a copy of MPI_COMM_WORLD, made by MPI_Init.
 * To make one later, for each of the program's, would be slow, would halve the number that the
 * program can have, and in Open MPI could hang behind its MPI_Comm_idup. For that last reason, a
 * program that uses Open MPI's sessions gets one for each group that no earlier channel covers. */
#ifndef REDOP_DROPIN_MPI_CHANNEL_H
#define REDOP_DROPIN_MPI_CHANNEL_H

#include "dropin/mpi/reduction.h"

/* `name` is the same on all its ranks, and 0 for no channel. */
typedef struct {
    MPI_Comm comm;
    uint32_t name;
} channel_t;

/* Collective over MPI_COMM_WORLD. */
redop_status_t channel_open_world(void);
void channel_close_world(void);
channel_t channel_of_world(void);

/* Whether every rank has the world's channel whenever it starts a call. On a communicator that is
 * older than MPI_Init, one rank may start a call before that and another after it. */
bool channel_is_common(void);

/* Collective, over a communicator that a session has just made. */
redop_status_t channel_cover(MPI_Comm comm);
void channels_close_sessions(void);

/* Local. The world's if that is open, and else one of sessions that has all the ranks of `comm`. */
channel_t channel_for(MPI_Comm comm);

/* An address at which only the caller receives, until it is released. It is no address if there is
 * no channel or no free tag. */
redop_mpi_address_t channel_claim(channel_t channel);
void channel_release(redop_mpi_address_t address);

/* Whether `outer` has every rank of `inner`. */
bool ranks_lie_within(MPI_Comm inner, MPI_Comm outer);

#endif
