/* plan/exchange.h's carrier on the NCCL transport. Its context is the call. */
#ifndef REDOP_TRANSPORT_NCCL_CARRIER_H
#define REDOP_TRANSPORT_NCCL_CARRIER_H

#include "transport/nccl/state.h"

const carrier_t *nccl_carrier(const gpu_comm_t *comm);

#endif
