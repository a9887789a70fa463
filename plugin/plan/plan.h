/* Who folds which elements, and when. Every path takes its shards from here. Pure functions of
 * facts that all ranks share. */
#ifndef REDOP_PLAN_PLAN_H
#define REDOP_PLAN_PLAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What joins the GPUs of a team. */
typedef enum { LINK_SAME_GPU, LINK_NVLINK, LINK_PCIE, LINK_HOST_MEMORY } gpu_link_t;

typedef enum { ALLREDUCE, REDUCE, REDUCE_SCATTER } collective_t;
enum { COLLECTIVES = REDUCE_SCATTER + 1 };

typedef struct {
    collective_t collective;
    int ranks, root;
    size_t count;    /* NCCL's argument; with `offsets`, the largest share */
    size_t *offsets; /* an uneven scatter's ranks + 1 boundaries, or NULL */
    size_t in_size, out_size;
    int wire_group; /* 0 unless the op takes the int8 wire */
} shape_t;

typedef struct {
    size_t first, count;
} range_t;

size_t shape_input_count(const shape_t *shape);
/* The input elements whose results `rank` receives. */
range_t shape_output(const shape_t *shape, int rank);

/* The room that a slot needs for each element of a piece. */
size_t shape_slot_size(const shape_t *shape);

/* The most ranks, a power of two, such that each aligned group of them lies inside a node. That is
 * 0 if all are on one. `nodes` has a value for each rank, equal for those on one node. */
int plan_aligned_ranks(const uint64_t *nodes, int ranks);
/* The int8 wire's group size, unless it is pinned. */
int plan_wire_group(const uint64_t *nodes, int ranks);

/* In each round every owner folds one piece. In one shot, whoever wants a result owns all of it; in
 * two, the owners split the work and then share their results. */
typedef struct {
    shape_t shape;
    bool shares_results;
    int owners;   /* of an all-reduce or reduce that shares results */
    size_t piece; /* the most elements in one */
    size_t rounds;
} plan_t;

/* Whether one shot would send at most `limit` bytes from a rank to all the others. */
bool plan_is_small(const shape_t *shape, size_t limit);

/* A piece, as input or as output, fits `slot_bytes`. That must hold PLAN_MIN_SLOT_BYTES. */
plan_t plan_make(const shape_t *shape, bool one_shot, size_t slot_bytes);
enum { PLAN_MIN_SLOT_BYTES = 4096 };

/* The input elements that `owner` folds in a round. */
range_t plan_piece(const plan_t *plan, size_t round, int owner);

/* Whether `rank` receives what `owner` folds. */
bool plan_delivers(const plan_t *plan, int owner, int rank);

/* Where the result of `owner`'s piece goes in `rank`'s output, or NULL. */
char *plan_result(const plan_t *plan, range_t piece, int owner, int rank, char *output);

#endif
