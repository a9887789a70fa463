#include "simulator/under_mpi.h"

#include "transport/comm.h"

void take_uneven_scatters(redop_comm_t comm, bool takes) { comm->blocks_the_caller = takes; }
