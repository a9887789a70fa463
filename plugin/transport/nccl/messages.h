/* The NCCL transport: NCCL moves the bytes, and our fold does the arithmetic. It needs no peer
 * memory, so it works across nodes. */
#ifndef REDOP_TRANSPORT_NCCL_MESSAGES_H
#define REDOP_TRANSPORT_NCCL_MESSAGES_H

#include "transport/gpu/comm.h"

extern const transport_t message_transport;

/* The scratch that is left for a node's team. */
static inline size_t message_team_scratch(const settings_t *settings) {
    return settings->scratch_bytes / 4;
}

/* Collective: fails on all ranks or on none. What it has made stays until message_disconnect. With
 * `has_teams`, every rank's comm->team is connected. */
redop_status_t message_connect(gpu_comm_t *comm, const member_t *members,
                               const butterfly_t *butterfly, bool has_teams,
                               const settings_t *settings, const redop_comm_options_t *options);

/* The steps of a destroy, which do nothing if the communicator has no such state. The first ends
 * what an unfinished set-up has left running. The second comes once the calls have ended, and
 * frees NCCL's and CUDA's resources only `with_device`. */
void message_abandon(gpu_comm_t *comm);
void message_disconnect(gpu_comm_t *comm, bool with_device);

#endif
