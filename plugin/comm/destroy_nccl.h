/* Destroying a communicator over an NCCL one, however far its set-up came. */
#ifndef REDOP_COMM_DESTROY_NCCL_H
#define REDOP_COMM_DESTROY_NCCL_H

#include "transport/gpu/comm.h"

void gpu_destroy(redop_comm_t comm);

#endif
