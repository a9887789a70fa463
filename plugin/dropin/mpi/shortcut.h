/* A thread remembers the routes of its latest blocking calls. To find one again costs more than a
 * small call itself does. */
#ifndef REDOP_DROPIN_MPI_SHORTCUT_H
#define REDOP_DROPIN_MPI_SHORTCUT_H

#include "dropin/mpi/reduction.h"

/* False, having done nothing, if the call must be routed. */
bool shortcut_take(const reduction_t *call, int *result);

/* For a call that was served on the program's own buffers, with an op and a datatype that are
 * predefined. */
void shortcut_remember(const served_t *served, redop_comm_t comm);

/* On every thread. For when a communicator goes, whose handle MPI may give to another. */
void shortcuts_forget(void);

#endif
