/* One message on the private communicator, inside NCCL's group. */
#ifndef REDOP_TRANSPORT_NCCL_POST_H
#define REDOP_TRANSPORT_NCCL_POST_H

#include "transport/nccl/state.h"

static inline redop_status_t post_message(const call_t *call, bool sends, void *at, size_t bytes,
                                          int peer) {
    messages_t *messages = messages_of(call);
    if (order_is_capturing(&gpu_comm(call->comm)->order))
        TRY(sends ? bounce_send(&messages->bounce, (const void **)&at, bytes, call->stream)
                  : bounce_receive(&messages->bounce, &at, bytes));
    messages->step_messages++;
    return sends ? NCCL(Send, at, bytes, NCCL_BYTE, peer, messages->nccl, call->stream)
                 : NCCL(Recv, at, bytes, NCCL_BYTE, peer, messages->nccl, call->stream);
}

#endif
