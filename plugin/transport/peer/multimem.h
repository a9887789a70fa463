/* The multimem path: the peer transport for the ops and types that a switch can reduce. */
#ifndef REDOP_TRANSPORT_PEER_MULTIMEM_H
#define REDOP_TRANSPORT_PEER_MULTIMEM_H

#include "transport/peer/peer.h"

/* Collective. Where it cannot be had, rank 0 says why and all ranks carry on without it. */
redop_status_t multimem_connect(gpu_comm_t *comm, const settings_t *settings);
void multimem_disconnect(gpu_comm_t *comm);

/* Whether large calls of this op go through the switch. */
bool multimem_takes(const gpu_comm_t *comm, const op_t *op);
redop_status_t multimem_get(gpu_function_t *kernel, const gpu_comm_t *comm, const op_t *op);

#endif
