/* This thread's NCCL group. NCCL's own is open alongside, and takes what the drop-in never sees,
 * and the first creation. Every call that enqueues waits here instead: set-up needs communicators
 * that no group has work on, and a served call that comes later must still run before a send. */
#ifndef REDOP_DROPIN_NCCL_GROUP_H
#define REDOP_DROPIN_NCCL_GROUP_H

#include "dropin/nccl/call.h"
#include "dropin/nccl/creation.h"

bool group_is_open(void);

/* The open group's list of creations, or NULL if no group is open. */
creation_t **group_creations(void);

/* Keeps a call for the end of the group; outside one, it is a group of its own. */
int group_add(nccl_call_t *call);

/* Returns `result`. A failure makes an open group run nothing. */
int group_note(int result);

/* Whether a waiting call uses this op. */
bool group_uses_op(nccl_comm_t comm, int op);

/* Drops the waiting calls of a communicator that is being aborted. */
void group_drop(nccl_comm_t comm);

#endif
