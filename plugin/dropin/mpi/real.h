/* The MPI that the program really uses, behind this library. */
#ifndef REDOP_DROPIN_MPI_REAL_H
#define REDOP_DROPIN_MPI_REAL_H

#include "base/library.h"
#include "dropin/mpi/wrapped.h"

/* Fills in `real`, and says so if that is another MPI than this library was built for. */
void real_bind(void);
/* This is known once real_bind has returned. */
bool mpi_is_foreign(void);

#endif
