/* Choosing and connecting a GPU communicator's transport, from what all its ranks know. */
#ifndef REDOP_COMM_CHOOSE_TRANSPORT_H
#define REDOP_COMM_CHOOSE_TRANSPORT_H

#include "transport/gpu/comm.h"

/* Collective. It takes the first that all ranks can have: peer memory, host memory, or NCCL. */
redop_status_t choose_transport(gpu_comm_t *comm, const member_t *members,
                                const settings_t *settings, const redop_comm_options_t *options);

#endif
