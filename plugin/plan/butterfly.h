/* Who talks to whom on the nodes path. Pure functions.
 *
 * The contract's tree is cut into levels of up to MAX_RADIX subtrees. At each level the ranks that
 * hold those subtrees split their data, swap parts, and fold: recursive halving, widened. Levels
 * follow rank order, so a subtree that lies inside a node is folded before any of it leaves. The
 * results come back the same way.
 *
 * That needs whole groups, so there may be a few more positions than ranks. The extra ones have no
 * input, and real ranks stand in for them. */
#ifndef REDOP_PLAN_BUTTERFLY_H
#define REDOP_PLAN_BUTTERFLY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "op/subtree.h"

enum {
    MAX_FLAT_RANKS = 16, /* up to here every rank may talk to every other */
    MAX_RADIX = MAX_SUBTREES,
    MAX_LEVELS = 12,
    MAX_HOSTED = MAX_RADIX + 1,
    MAX_EDGES = 2 * MAX_HOSTED * MAX_RADIX,
};

/* Positions. Data goes this way, and results the other. */
typedef struct {
    int from, to;
} edge_t;

typedef struct {
    int ranks, rank;
    int levels; /* 0: this layout is better served by the flat exchange */
    int team;   /* span[1], if each first-level group is whole and inside a node; or 0 */
    int span[MAX_LEVELS + 1]; /* positions under one subtree before each level; the last is all */
    int hosted[MAX_HOSTED], hosted_count, most_hosted; /* the positions that this rank plays */
    /* Between this rank and others, in an order that both ends share. */
    edge_t edges[MAX_LEVELS][MAX_EDGES];
    int edge_count[MAX_LEVELS];
} butterfly_t;

/* `nodes` has a value for each rank, equal for those on one node. */
void butterfly_make(butterfly_t *butterfly, const uint64_t *nodes, int ranks, int rank);

static inline int butterfly_positions(const butterfly_t *b) { return b->span[b->levels]; }
static inline int butterfly_radix(const butterfly_t *b, int level) {
    return b->span[level + 1] / b->span[level];
}

/* Which child of its parent at a level this position's subtree is. */
static inline int butterfly_digit(const butterfly_t *b, int position, int level) {
    return position / b->span[level] % butterfly_radix(b, level);
}

/* Where a position that this rank plays is in `hosted`. */
static inline int butterfly_hosted_index(const butterfly_t *b, int position) {
    int index = 0;
    while (b->hosted[index] != position)
        index++;
    return index;
}

int butterfly_host(const butterfly_t *b, int position);

/* The position that differs from this one only in being the `child`-th at this level. */
int butterfly_partner(const butterfly_t *b, int position, int level, int child);

/* How many subtrees this position folds at a level: those that have real ranks. */
int butterfly_children(const butterfly_t *b, int position, int level);

/* The data is cut into one cell for each position, ordered so that what a position holds once
 * `levels` levels are done is `butterfly_width` cells in a row, from `butterfly_first_cell`. */
int butterfly_first_cell(const butterfly_t *b, int position, int levels);
static inline int butterfly_width(const butterfly_t *b, int levels) {
    return butterfly_positions(b) / b->span[levels];
}
/* The position that ends up with a cell. */
int butterfly_owner(const butterfly_t *b, int cell);

/* Whether this rank has an edge with `peer` at a level. */
bool butterfly_meets(const butterfly_t *b, int level, int peer);

#endif
