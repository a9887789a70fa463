/* An MPI communicator hands uneven scatters of device buffers to the GPU communicator under it. The
 * simulator has no MPI, so this lets a test make such a call directly. */
#pragma once

#include <redop/redop.h>
#include <stdbool.h>

void take_uneven_scatters(redop_comm_t comm, bool takes);
