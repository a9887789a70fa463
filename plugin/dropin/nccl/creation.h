/* Making a communicator: NCCL's part, and then redop's set-up, so that no later call has to wait
 * for the device.
 *
 * NCCL makes a group's communicators side by side, so another rank may make the same ones one after
 * another, and then waits in the first one's set-up. Hence each creation of a group but the first
 * gets a thread and an NCCL group of its own, and is set up as soon as NCCL has made it. */
#ifndef REDOP_DROPIN_NCCL_CREATION_H
#define REDOP_DROPIN_NCCL_CREATION_H

#include "dropin/nccl/comms.h"

/* One call that makes communicators. */
typedef struct request {
    int (*call)(const struct request *request, nccl_comm_t *made);
    const void *arguments;
    nccl_comm_t *made; /* the program's */
    int count;         /* of those */
    nccl_comm_t parent;
    nccl_config_t *config;
    /* Equal on all ranks that take part, and best different for any other creation. A split or
     * shrink is known by its parent instead, and this tells its children apart. */
    uint64_t key;
    enum { FROM_NOTHING, BY_SPLIT, BY_SHRINK, BY_GROWTH } origin;
} request_t;

/* The calls of this process's ranks for one communicator, or for one split. */
typedef struct creation creation_t;

/* Makes the call now. `group` is the open group's list, or NULL to finish at once. */
int creation_add(creation_t **group, const request_t *request);

/* Around the end of NCCL's own group, whose result is `ended`. Once a call has been `refused`, the
 * group makes nothing. */
void creations_start(creation_t *group, bool refused);
int creations_finish(creation_t *group, int ended);

#endif
