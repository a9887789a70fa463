/* A group's calls share their network steps by being made as one, on a buffer that they are copied
 * into and out of. An element's result does not depend on where it lies, and on the int8 wire each
 * call starts a block, so the bits are the same. The device must be current for the last two. */
#ifndef REDOP_TRANSPORT_NCCL_FUSION_H
#define REDOP_TRANSPORT_NCCL_FUSION_H

#include "transport/nccl/state.h"

/* Sets `fused_calls` on each call that stands for some after it, and `launched` on those. */
void fusion_plan(call_t *calls, size_t count);

/* Before the first step: makes the call in fusion_t, and fills its buffer. */
redop_status_t fusion_pack(const call_t *first);
/* After the last: copies the results out. */
redop_status_t fusion_unpack(call_t *first);

/* Makes the stream of each of the calls a point in the communicator's order. Before the first's own
 * turn and after it, that puts the fused call behind their earlier work, and ahead of their later.
 */
redop_status_t fusion_visit_streams(const call_t *first);

#endif
