/* Running the calls of a group that has ended, phase by phase across all its communicators. */
#ifndef REDOP_DROPIN_NCCL_BATCH_H
#define REDOP_DROPIN_NCCL_BATCH_H

#include "dropin/nccl/call.h"

/* Takes over `calls`, which are from malloc and kept. No NCCL group may be open. `so_far` is what
 * NCCL's own group returned; if that is a failure, this only tidies up and returns it. Unless
 * `forwards`, NCCL already has the calls that are its own. */
int batch_run(nccl_call_t *calls, size_t count, int so_far, bool forwards);

#endif
