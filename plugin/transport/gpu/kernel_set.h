/* Which kernels a communicator loads when it is made, so that no call has to wait for the device.
 * The device must be current. */
#ifndef REDOP_TRANSPORT_GPU_KERNEL_SET_H
#define REDOP_TRANSPORT_GPU_KERNEL_SET_H

#include <redop/interpose.h>

#include "transport/gpu/comm.h"

/* Before this rank launches anything: the kernels that any transport needs, and the peer
 * transport's if it `may_be_fused`. Fails only without those that have no stand-in. */
redop_status_t load_first_kernels(gpu_comm_t *comm, const redop_comm_options_t *options,
                                  bool may_be_fused);

/* The NCCL transport's folds, which depend on where the ranks are. */
void load_message_kernels(gpu_comm_t *comm, const network_t *network,
                          const redop_comm_options_t *options);

#endif
