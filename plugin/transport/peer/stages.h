/* The stages of a call on the peer transport, in order. transport_t says what each does. */
#ifndef REDOP_TRANSPORT_PEER_STAGES_H
#define REDOP_TRANSPORT_PEER_STAGES_H

#include "transport/peer/peer.h"

redop_status_t peer_prepare(redop_comm_t base, const op_t *op);
redop_status_t peer_admit(call_t *call);
void peer_plan(call_t *calls, size_t count);
redop_status_t peer_advance(call_t *call, bool *done);

/* The op's own kernel for a protocol, unless `takes_general` and a general one can stand in. */
redop_status_t peer_kernel(kernel_choice_t *kernel, gpu_comm_t *comm, const op_t *op, bool is_ll,
                           bool takes_general);

#endif
