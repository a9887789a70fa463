/* The collective steps that come before served calls: set-up, and adopting windows. A communicator
 * is set up when it is made. It is left to its first served call only if the drop-in did not see
 * that, or if the policy then needed no set-up. */
#ifndef REDOP_DROPIN_NCCL_CONNECT_H
#define REDOP_DROPIN_NCCL_CONNECT_H

#include "dropin/nccl/call.h"

/* Sets up communicators that NCCL has just made, side by side. Each remembers if that failed. */
void connect_new(comm_t *const *comms, size_t count);

/* Whether this call needs connect_all first. */
bool connect_is_due(const comm_t *comm, const nccl_call_t *call);

/* Does what these calls need on each of `comms`, side by side, since one thread may drive every
 * rank. No NCCL group may have work on them. A communicator remembers if its set-up failed. */
redop_status_t connect_all(comm_t *const *comms, size_t comm_count, const nccl_call_t *calls,
                           size_t call_count);

/* Before NCCL unmaps the window. As in NCCL, the calls that use it must have ended. */
void connect_drop_window(comm_t *comm, void *window);

#endif
