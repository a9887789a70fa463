/* Packs planned calls into the parameter of one launch. Where a list is cut into launches is each
 * rank's own affair, since it moves no call to another channel. */
#ifndef REDOP_TRANSPORT_PEER_WORK_LIST_H
#define REDOP_TRANSPORT_PEER_WORK_LIST_H

#include "transport/gpu/comm.h"

enum { MOST_WORKS = WORK_LIST_BYTES / (sizeof(work_t) + sizeof(turn_t)) };

typedef struct {
    uintptr_t begin, end;
} span_t;

typedef struct {
    span_t input, args, output;
} footprint_t;

typedef struct {
    work_list_t list;
    size_t bytes; /* of `list` that are filled */
    bool has_direct_call;

    const gpu_comm_t *comm;
    size_t works, record_count;
    footprint_t footprints[MOST_WORKS], hull;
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
