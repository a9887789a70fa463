/* The MPI that the drop-in links. The shim loads the drop-in only into a program that has it. */
#ifndef REDOP_DROPIN_RUN_OUR_MPI_H
#define REDOP_DROPIN_RUN_OUR_MPI_H

#include <stdbool.h>

bool is_in_our_mpi(const void *address);

/* It is NULL unless the program has loaded that MPI. */
void *in_our_mpi(const char *name);

#endif
