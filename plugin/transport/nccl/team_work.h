/* The first level of a call, as calls of the node's team on its fused transport. The device must be
 * current throughout. */
#ifndef REDOP_TRANSPORT_NCCL_TEAM_WORK_H
#define REDOP_TRANSPORT_NCCL_TEAM_WORK_H

#include "transport/nccl/state.h"

/* Loads the op's own kernels, unless `takes_general` and a general one can stand in. */
redop_status_t team_work_load(const gpu_comm_t *comm, const op_t *op, bool takes_general);

/* Notes a move of the step. A gather of nothing only compares the members' calls. */
redop_status_t team_work_add(const call_t *call, const team_move_t *move);

/* Launches what has been noted: on a side stream, which the caller joins, if it `overlaps`. */
redop_status_t team_work_launch(const call_t *call, bool overlaps);

#endif
