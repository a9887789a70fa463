/* The team of a node's ranks that does the first level of a larger communicator's calls. */
#ifndef REDOP_COMM_NODE_TEAM_H
#define REDOP_COMM_NODE_TEAM_H

#include "transport/gpu/comm.h"

/* Collective over the whole communicator, whose sockets the teams take over. Gives
 * REDOP_UNSUPPORTED on all ranks unless every team has a fused transport. Either way comm->team
 * stays until the end. */
redop_status_t node_team_connect(gpu_comm_t *comm, const member_t *members, int team_ranks,
                                 const settings_t *settings);

/* The communicator's calls must have ended. Frees CUDA's resources only `with_device`. */
void node_team_disconnect(gpu_comm_t *comm, bool with_device);

#endif
