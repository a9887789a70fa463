/* Packs planned calls into the parameter of one launch. Where a list is cut into launches is each
 * rank's own affair, since it moves no call to another channel. */
#ifndef REDOP_TRANSPORT_PEER_WORK_LIST_H
#define REDOP_TRANSPORT_PEER_WORK_LIST_H

#include "transport/gpu/comm.h"
#include "transport/gpu/footprint.h"

/* What makes a call part of a larger communicator's: a team_move_t, as the kernels take it. */
struct team_part {
    shard_t shards[MAX_RADIX];
    bool gathers;
    uint8_t receiver; /* as in work_shape_t */
    subtree_t subtree;
    uint32_t signature[SIGNATURE_WORDS], plan;
    const uint32_t *spoilt; /* as in list_head_t */
};

typedef struct {
    work_list_t list;
    size_t bytes; /* of `list` that are filled */
    bool has_direct_call;

    const gpu_comm_t *comm;
    size_t record_count;
    footprints_t footprints; /* The calls of one launch run side by side. */
    struct {
        uint16_t at, bytes;
    } records[WORK_LIST_BYTES / 16]; /* those that calls may share; none is smaller */
    turn_t turns[WORK_LIST_BYTES / sizeof(turn_t)];
} list_builder_t;

/* `general_op` is as in kernel_choice_t. */
void list_begin(list_builder_t *builder, const gpu_comm_t *comm, const call_t *first,
                int general_op);

/* Adds a call, and sets its path. Fails if the list is full, or if the call must follow one that is
 * in it. It never fails for the first. */
bool list_add(list_builder_t *builder, call_t *call);

void list_end(list_builder_t *builder);

#endif
