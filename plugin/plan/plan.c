#include "plan/plan.h"

#include "base/util.h"
#include "kernels/wire/abi.h"

static range_t scatter_share(const shape_t *shape, int rank) {
    if (shape->offsets)
        return (range_t){shape->offsets[rank], shape->offsets[rank + 1] - shape->offsets[rank]};
    return (range_t){(size_t)rank * shape->count, shape->count};
}

size_t shape_input_count(const shape_t *shape) {
    if (shape->collective != REDUCE_SCATTER)
        return shape->count;
    range_t last = scatter_share(shape, shape->ranks - 1);
    return last.first + last.count;
}

range_t shape_output(const shape_t *shape, int rank) {
    if (shape->collective == REDUCE_SCATTER)
        return scatter_share(shape, rank);
    return (range_t){0, shape->collective == ALLREDUCE || rank == shape->root ? shape->count : 0};
}

/* On the int8 wire a slot holds a coded piece in each half. */
size_t shape_slot_size(const shape_t *shape) {
    return shape->wire_group ? sizeof(float) : max_size(shape->in_size, shape->out_size);
}

int plan_aligned_ranks(const uint64_t *nodes, int ranks) {
    int starts = 0;
    for (int r = 1; r < ranks; r++)
        starts |= nodes[r] != nodes[r - 1] ? r : 0;
    return starts & -starts;
}

int plan_wire_group(const uint64_t *nodes, int ranks) {
    const int aligned_ranks = plan_aligned_ranks(nodes, ranks);
    return aligned_ranks ? (int)min_size((size_t)aligned_ranks, WIRE_MOST_GROUP) : 1;
}

bool plan_is_small(const shape_t *shape, size_t limit) {
    return shape->count <= limit &&
           shape->count * shape->in_size * (size_t)(shape->ranks - 1) <= limit;
}

/* Pieces are multiples of this many elements: whole packs, and whole cache lines of scalars. */
static size_t granule(const shape_t *shape) {
    if (shape->wire_group)
        return WIRE_CHUNK;
    return shape->in_size == 1 ? 128 : shape->in_size == 2 ? 64 : shape->in_size <= 4 ? 32 : 16;
}

plan_t plan_make(const shape_t *shape, bool one_shot, size_t slot_bytes) {
    plan_t plan = {.shape = *shape, .owners = 1, .piece = shape->count, .rounds = 1};
    size_t element = shape_slot_size(shape);
    /* The root of a reduce owns nothing, so that it receives each element once, as in a ring. */
    int owners = shape->collective == REDUCE ? shape->ranks - 1 : shape->ranks;
    plan.shares_results = !one_shot && shape->collective != REDUCE_SCATTER && owners > 1;
    if (!plan.shares_results && shape->count <= slot_bytes && shape->count * element <= slot_bytes)
        return plan; /* the small call, which has no time for divisions */

    plan.owners = plan.shares_results ? owners : 1;
    size_t share = divide_up(shape->count, (size_t)plan.owners), step = granule(shape);
    size_t room = slot_bytes / element;
    plan.piece = min_size(round_up(share, step), room < step ? room : round_down(room, step));
    plan.rounds = share ? divide_up(share, plan.piece) : 1;
    return plan;
}

static range_t part_of(range_t whole, size_t skip, size_t count) {
    skip = min_size(skip, whole.count);
    return (range_t){whole.first + skip, min_size(count, whole.count - skip)};
}

range_t plan_piece(const plan_t *plan, size_t round, int owner) {
    const shape_t *shape = &plan->shape;
    if (!plan->shares_results)
        return part_of(shape_output(shape, owner), round * plan->piece, plan->piece);
    if (shape->collective == REDUCE && owner == shape->root)
        return (range_t){0, 0};

    /* A round covers one stretch of the buffer. The last is shorter, and is split evenly again. */
    size_t stretch = plan->piece * (size_t)plan->owners;
    range_t covered = part_of((range_t){0, shape->count}, round * stretch, stretch);
    size_t piece = plan->piece;
    if (covered.count < stretch && round > 0)
        piece = min_size(piece,
                         round_up(divide_up(covered.count, (size_t)plan->owners), granule(shape)));
    int place = owner - (shape->collective == REDUCE && owner > shape->root);
    return part_of(covered, (size_t)place * piece, piece);
}

bool plan_delivers(const plan_t *plan, int owner, int rank) {
    if (!plan->shares_results)
        return owner == rank;
    return plan->shape.collective == ALLREDUCE || rank == plan->shape.root;
}

char *plan_result(const plan_t *plan, range_t piece, int owner, int rank, char *output) {
    if (piece.count == 0 || !plan_delivers(plan, owner, rank))
        return NULL;
    return output + (piece.first - shape_output(&plan->shape, rank).first) * plan->shape.out_size;
}
