/* The order in which this process sets up communicators that are made at the same time. Their
 * kernels may share a hardware queue, so two processes that took them in opposite orders could each
 * wait for the other. Every process goes by a key that the ranks share. */
#ifndef REDOP_DROPIN_NCCL_TURNS_H
#define REDOP_DROPIN_NCCL_TURNS_H

#include <stdint.h>

typedef struct turn {
    uint64_t key;
    struct turn *next;
} turn_t;

/* Join before NCCL starts on the communicator. Leaving without having joined does nothing. */
void turn_join(turn_t *turn);
void turn_leave(turn_t *turn);

/* Waits for those with smaller keys, but not for long: one of them may need a rank that comes to it
 * only after this one. */
void turn_await(const turn_t *turn);

#endif
