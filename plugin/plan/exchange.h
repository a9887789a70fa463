/* A collective carried out by messages: NCCL or MPI moves the bytes, and our fold does the
 * arithmetic. It is a number of steps. In each the caller runs exchange_post, completes those
 * messages, and runs exchange_finish. plan/schemes.h has the ways to fill the steps. */
#ifndef REDOP_PLAN_EXCHANGE_H
#define REDOP_PLAN_EXCHANGE_H

#include "base/error.h"
#include "op/subtree.h"
#include "plan/butterfly.h"
#include "plan/plan.h"

/* The butterfly's first level, up or down, as one call of this rank's team. */
typedef struct {
    range_t shards[MAX_RADIX]; /* each member's, in the input or the output */
    bool gathers;
    /* A scatter folds this rank's shard of all the members' inputs into `to`. */
    subtree_t subtree;
    char *to;
    /* A gather brings every shard to the output of one member, or of all if that is -1. This rank's
     * results are at `from`. Unless they are coded, a receiver has its own in place. */
    const char *from;
    int receiver;
    bool is_coded;
} team_move_t;

/* Messages between two ranks match in the order that they were posted. A fold that exchange_post
 * asks for comes before that step's messages. */
typedef struct {
    redop_status_t (*send)(void *context, const void *from, size_t bytes, int peer);
    redop_status_t (*receive)(void *context, void *to, size_t bytes, int peer);
    /* May be NULL. `part` is this rank's place in `all`. The first step never uses it. */
    redop_status_t (*all_gather)(void *context, const void *part, void *all, size_t bytes);
    redop_status_t (*fold)(void *context, subtree_t subtree, const void *const *src, void *dst,
                           size_t count);
    /* Only if the network has teams. It may run beside its step's messages and folds. */
    redop_status_t (*move_in_team)(void *context, const team_move_t *move);
} carrier_t;

/* What a communicator keeps for its exchanges. */
typedef struct {
    butterfly_t butterfly;
    bool has_teams;
    char *scratch;
    size_t scratch_bytes; /* at least PLAN_MIN_SLOT_BYTES for each rank */
    size_t one_shot_bytes;
} network_t;

typedef enum { BY_FLAT, BY_HALVING, BY_DOUBLING } scheme_t;

/* The most messages that a rank sends, or receives, in a step of a short call. */
enum { SHORT_STEP_MESSAGES = 160 };

typedef struct {
    const carrier_t *carrier;
    void *context;
    const network_t *network;
    const shape_t *shape;
    size_t acc_size;
    const char *send;
    char *recv;

    /* Set by exchange_plan. */
    scheme_t scheme;
    plan_t plan;
    size_t steps;
    /* Step s has only a few small messages, all of level s, and no result travels by message. */
    bool is_short;
} exchange_t;

/* Fails, on all ranks alike, only if the scratch cannot hold even one element of each cell. */
redop_status_t exchange_plan(exchange_t *exchange);
redop_status_t exchange_post(const exchange_t *exchange, size_t step);
redop_status_t exchange_finish(const exchange_t *exchange, size_t step);

/* Calls `visit` for each kind of fold that this rank may run, so that kernels can be loaded. */
redop_status_t exchange_each_fold(const network_t *network,
                                  redop_status_t (*visit)(void *, subtree_t), void *context);

#endif
