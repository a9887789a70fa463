/* What NCCL promises about streams, beyond the order that redop gives a communicator's calls. */
#ifndef REDOP_DROPIN_NCCL_STREAMS_H
#define REDOP_DROPIN_NCCL_STREAMS_H

#include "dropin/nccl/call.h"

redop_status_t stream_mark(nccl_comm_t comm, redop_stream_t stream, struct CUevent_st *event);

/* Whether those of these calls that are on `comm` use more than one stream. */
bool streams_differ(nccl_comm_t comm, const nccl_call_t *calls, size_t count);

/* Makes each of those streams wait for all the others: a group acts as one operation that is on
 * all of them. */
redop_status_t streams_join(nccl_comm_t comm, const nccl_call_t *calls, size_t count);

/* The stream that they are joined at. */
redop_stream_t streams_hub(nccl_comm_t comm, const nccl_call_t *calls, size_t count);

#endif
