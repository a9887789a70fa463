/* Runs a group's calls a step at a time across communicators. Finishing one rank's calls before
 * starting the next's would block, once the launch queue is full, on ranks yet to be launched. */
#ifndef REDOP_TRANSPORT_LOCKSTEP_H
#define REDOP_TRANSPORT_LOCKSTEP_H

#include "transport/call.h"

/* Runs one admitted call to its end. */
redop_status_t call_run(call_t *call);

/* Calls on one communicator keep their order. As in NCCL, calls that share a stream or an order go
 * communicator by communicator, in an order that all ranks share, however each rank has listed
 * them. */
redop_status_t lockstep_run(call_t *calls, size_t count);

#endif
