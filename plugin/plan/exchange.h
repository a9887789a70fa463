/* A collective carried out by messages: NCCL or MPI moves the bytes, and our fold does the
 * arithmetic. It is a number of steps. In each the caller runs exchange_post, completes those
 * messages, and runs exchange_finish. flat.c and nodes.c are the two ways to fill the steps. */
#ifndef REDOP_PLAN_EXCHANGE_H
#define REDOP_PLAN_EXCHANGE_H

#include "base/error.h"
#include "op/subtree.h"
#include "plan/butterfly.h"
#include "plan/plan.h"

/* Messages between two ranks match in the order that they were posted. */
typedef struct {
    redop_status_t (*send)(void *context, const void *from, size_t bytes, int peer);
    redop_status_t (*receive)(void *context, void *to, size_t bytes, int peer);
    /* May be NULL. `part` is this rank's place in `all`. The first step never uses it. */
    redop_status_t (*all_gather)(void *context, const void *part, void *all, size_t bytes);
    redop_status_t (*fold)(void *context, subtree_t subtree, const void *const *src, void *dst,
                           size_t count);
} carrier_t;

/* What a communicator keeps for its exchanges. */
typedef struct {
    butterfly_t butterfly;
    char *scratch;
    size_t scratch_bytes; /* at least PLAN_MIN_SLOT_BYTES for each rank */
    size_t one_shot_bytes;
} network_t;

typedef struct {
    const carrier_t *carrier;
    void *context;
    const network_t *network;
    const shape_t *shape;
    size_t acc_size;
    const char *send;
    char *recv;

    /* Set by exchange_plan. */
    bool by_nodes;
    plan_t plan;
    size_t steps;
} exchange_t;

/* Fails, on all ranks alike, only if the scratch cannot hold even one element of each cell. */
redop_status_t exchange_plan(exchange_t *exchange);
redop_status_t exchange_post(const exchange_t *exchange, size_t step);
redop_status_t exchange_finish(const exchange_t *exchange, size_t step);

/* Calls `visit` for each kind of fold that this rank may run, so that kernels can be loaded. */
redop_status_t exchange_each_fold(const network_t *network,
                                  redop_status_t (*visit)(void *, subtree_t), void *context);

void flat_plan(exchange_t *exchange, bool one_shot);
redop_status_t flat_post(const exchange_t *exchange, size_t step);
redop_status_t flat_finish(const exchange_t *exchange, size_t step);

redop_status_t nodes_plan(exchange_t *exchange);
redop_status_t nodes_post(const exchange_t *exchange, size_t step);
redop_status_t nodes_finish(const exchange_t *exchange, size_t step);
subtree_t nodes_subtree(const butterfly_t *butterfly, int position, int level);

#endif
