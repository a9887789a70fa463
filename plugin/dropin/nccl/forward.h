/* Handing calls to NCCL. Each keeps its place among the served calls of its communicator, on any
 * stream and in any graph, as if NCCL ran them all. */
#ifndef REDOP_DROPIN_NCCL_FORWARD_H
#define REDOP_DROPIN_NCCL_FORWARD_H

#include "dropin/nccl/call.h"

/* Outside any group. `comm` is the call's, and may be NULL. */
int forward_alone(const nccl_call_t *call, comm_t *comm);

/* Passes on those of `calls` that are NCCL's, and ends the NCCL group, which must be open. */
int forward_and_end_group(const nccl_call_t *calls, size_t count);

#endif
