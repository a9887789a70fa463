/* The ways to fill an exchange's steps, and what they share. */
#ifndef REDOP_PLAN_SCHEMES_H
#define REDOP_PLAN_SCHEMES_H

#include "kernels/wire/abi.h"
#include "plan/exchange.h"

void flat_plan(exchange_t *exchange, bool one_shot);
redop_status_t flat_post(const exchange_t *exchange, size_t step);
redop_status_t flat_finish(const exchange_t *exchange, size_t step);

redop_status_t halving_plan(exchange_t *exchange);
redop_status_t halving_post(const exchange_t *exchange, size_t step);
redop_status_t halving_finish(const exchange_t *exchange, size_t step);

/* Fails if the call is too large for it. */
bool doubling_plan(exchange_t *exchange);
redop_status_t doubling_post(const exchange_t *exchange, size_t step);
redop_status_t doubling_finish(const exchange_t *exchange, size_t step);

static inline const butterfly_t *butterfly_of(const exchange_t *x) {
    return &x->network->butterfly;
}

/* Messages start here, since a team moves the first level's data itself. */
static inline int first_message_level(const network_t *network) { return network->has_teams; }

/* On the int8 wire, data goes up a level coded if each child there is exactly a group. */
static inline bool level_is_coded(const exchange_t *x, int level) {
    const butterfly_t *b = butterfly_of(x);
    return level >= first_message_level(x->network) && level < b->levels &&
           b->span[level] == x->shape->wire_group;
}

/* What `count` elements take on their way up a level. */
static inline size_t level_bytes(const exchange_t *x, int level, size_t count) {
    return level_is_coded(x, level) ? wire_bytes(count)
                                    : count * (level ? x->acc_size : x->shape->in_size);
}

/* The fold of a position at a level, as on the exact wire. */
static inline subtree_t butterfly_subtree(const butterfly_t *b, int position, int level) {
    const subtree_t subtree = {butterfly_children(b, position, level),
                               position / b->span[level + 1] * b->span[level + 1],
                               b->ranks,
                               level > 0,
                               level + 1 < b->levels,
                               b->span[level],
                               b->span[level + 1],
                               false,
                               false};
    return subtree;
}

static inline subtree_t level_subtree(const exchange_t *x, int position, int level) {
    subtree_t subtree = butterfly_subtree(butterfly_of(x), position, level);
    subtree.reads_coded = level_is_coded(x, level);
    subtree.reads_partials |= subtree.reads_coded;
    subtree.writes_coded = level_is_coded(x, level + 1);
    return subtree;
}

/* Where each rank is a group, its input is coded before it leaves. */
static inline redop_status_t encode_input(const exchange_t *x, range_t range, char *to) {
    const subtree_t own = {1,   butterfly_of(x)->rank, x->shape->ranks, false, true, 1, 1, false,
                           true};
    const void *from = x->send + range.first * x->shape->in_size;
    return x->carrier->fold(x->context, own, &from, to, range.count);
}

static inline redop_status_t decode_results(const exchange_t *x, const void *from, char *to,
                                            size_t count) {
    subtree_t one = whole_tree(1);
    one.reads_coded = true;
    return x->carrier->fold(x->context, one, &from, to, count);
}

/* The member that a team's gather is for: -1 for all, and -2 if none of this team wants it. */
enum { EVERY_MEMBER = -1, NO_MEMBER = -2 };
static inline int team_receiver(const exchange_t *x) {
    const butterfly_t *b = butterfly_of(x);
    return x->shape->collective == ALLREDUCE               ? EVERY_MEMBER
           : x->shape->root / b->team == b->rank / b->team ? x->shape->root % b->team
                                                           : NO_MEMBER;
}

#endif
