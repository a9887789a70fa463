/* A thread for each communicator of the NCCL transport. Only an abort ends an NCCL kernel whose
 * peer is gone, and the caller may be waiting for the stream. The abort also takes long, and waits
 * for the graphs that use the communicator, so no caller's thread does it. */
#ifndef REDOP_TRANSPORT_NCCL_WATCHDOG_H
#define REDOP_TRANSPORT_NCCL_WATCHDOG_H

#include "transport/nccl/state.h"

redop_status_t watchdog_start(gpu_comm_t *comm);
/* To have it act on a failure at once. */
void watchdog_wake(gpu_comm_t *comm);
/* If the communicator has failed, its private NCCL one is gone afterwards. */
void watchdog_stop(gpu_comm_t *comm);

#endif
