/* Connecting the ranks of one node through peer memory, or else through host memory. */
#ifndef REDOP_COMM_FUSED_TRANSPORT_H
#define REDOP_COMM_FUSED_TRANSPORT_H

#include "transport/gpu/comm.h"

/* A communicator's ranks, within all those that may share their GPUs. */
typedef struct {
    const member_t *members, *all;
    int all_count;
} roster_t;

/* Collective. After REDOP_UNSUPPORTED another transport may be tried. `flags` are REDOP_COMM_*. */
redop_status_t try_fused(gpu_comm_t *comm, roster_t roster, const settings_t *settings,
                         unsigned flags);

/* A rank's limit, if it has one, takes the place of the usual count. */
size_t blocks_of(const member_t *members, int ranks, size_t usual);

#endif
