/* Running calls, at once or at the end of this thread's group. */
#ifndef REDOP_COMM_GROUP_H
#define REDOP_COMM_GROUP_H

#include "transport/call.h"

/* Takes over call->shape.offsets. */
redop_status_t group_submit(call_t *call);

/* Returns `status`, which makes an open group fail. */
redop_status_t group_refuse(redop_status_t status);

/* The same, for a call that the other ranks may be making: it takes that call's turn to tell them.
 */
redop_status_t group_submit_refusal(redop_comm_t comm, redop_stream_t stream,
                                    redop_status_t status);

/* Set-up that blocks until the other ranks join in. Each `key` gets a thread of its own, clear of
 * the caller's NCCL group and stream capture. Takes over `data`, which is from malloc or NULL. */
redop_status_t group_submit_job(const void *key, redop_status_t (*run)(void *data), void *data);

bool group_is_open(void);
uint64_t group_number(void); /* as in call_t */
bool group_holds(redop_comm_t comm);

#endif
