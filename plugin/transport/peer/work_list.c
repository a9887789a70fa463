#include "transport/peer/work_list.h"

#include "base/util.h"
#include "op/wire.h"
#include "transport/peer/multimem.h"
#include "transport/peer/register.h"

typedef struct {
    kernel_args_t head;
    char bytes[REDOP_LIMIT_ARGS];
} args_record_t;

static uint16_t append(list_builder_t *builder, const void *record, size_t bytes) {
    const size_t at = builder->bytes;
    memcpy(builder->list.bytes + at, record, bytes);
    builder->bytes += round_up(bytes, sizeof(uint64_t));
    return (uint16_t)at;
}

static uint16_t append_once(list_builder_t *builder, const void *record, size_t bytes) {
    for (size_t i = builder->record_count; i-- > 0;)
        if (builder->records[i].bytes == bytes &&
            memcmp(builder->list.bytes + builder->records[i].at, record, bytes) == 0)
            return builder->records[i].at;
    builder->records[builder->record_count].bytes = (uint16_t)bytes;
    return builder->records[builder->record_count++].at = append(builder, record, bytes);
}

static bool takes_switch(const gpu_comm_t *comm, const call_t *call) {
    return !call->plan.is_ll && multimem_takes(comm, &call->op);
}

static void describe_fold(list_head_t *head, const call_t *call) {
    const team_part_t *part = call->part;
    const subtree_t subtree = part ? part->subtree : whole_tree(head->ranks);
    head->first_rank = subtree.first_rank;
    head->all_ranks = subtree.ranks;
    head->spoilt = part ? part->spoilt : NULL;
    if (part)
        head->widening = call->op.variant->layout.acc_size / (uint32_t)op_in_size(&call->op);
    if (call->op.wire.group)
        head->wire = wire_stage_of(&call->op, subtree);
}

void list_begin(list_builder_t *builder, const gpu_comm_t *comm, const call_t *first,
                int general_op) {
    const peer_t *peer = comm->peer;
    builder->list.head = (list_head_t){.scratch = peer->scratch.base,
                                       .scratch_stride = peer->scratch.stride,
                                       .own = peer->scratch.own,
                                       .on_host = peer->layout.on_host,
                                       .first_channel = (uint16_t)first->plan.first_channel,
                                       .channels = (uint16_t)first->plan.channels,
                                       .rank = comm->base.rank,
                                       .ranks = comm->base.ranks,
                                       .channel_bytes = (uint32_t)peer->layout.channel_bytes,
                                       .line_bytes = (uint32_t)peer->layout.line_bytes,
                                       .slot_bytes = (uint32_t)peer->layout.slot_bytes,
                                       .general_op = (uint32_t)general_op,
                                       .status = comm->status,
                                       .timeout_ns = (uint64_t)(comm->base.timeout_seconds * 1e9)};
    builder->bytes = sizeof(list_head_t);
    builder->has_direct_call = false;
    builder->comm = comm;
    builder->record_count = 0;
    footprints_clear(&builder->footprints);
    describe_fold(&builder->list.head, first);
    if (takes_switch(comm, first))
        builder->list.head.window_at = append(builder, &peer->switch_addresses,
                                              (1 + (size_t)comm->base.ranks) * sizeof(char *));
}

static bool has_room(const list_builder_t *builder, const call_t *call) {
    const size_t shards = call->shape.offsets || call->part ? sizeof(shard_t) : 0;
    const size_t by_rank =
        (size_t)call->shape.ranks * (2 * sizeof(uint64_t) + shards); /* two views */
    const size_t args = round_up(sizeof(kernel_args_t) + op_args_size(&call->op), sizeof(uint64_t));
    const size_t turns = (builder->list.head.turns + call->plan.blocks) * sizeof(turn_t);
    return builder->bytes + sizeof(work_t) + sizeof(work_shape_t) + args + by_rank + turns <=
           WORK_LIST_BYTES;
}

static shard_t shard_in(const call_t *call, const work_shape_t *shape, uint32_t owner) {
    const size_t *offsets = call->shape.offsets;
    if (call->part)
        return call->part->shards[owner];
    return offsets ? (shard_t){offsets[owner], offsets[owner + 1] - offsets[owner]}
                   : shard_of(shape, owner, (uint32_t)call->shape.ranks);
}

/* This is only our half of the answer: the kernel learns the other ranks' and decides. */
static bool offer_buffers(list_builder_t *builder, work_t *work, const call_t *call,
                          const work_shape_t *shape) {
    const uint32_t ranks = (uint32_t)call->shape.ranks, rank = (uint32_t)call->comm->rank;
    const size_t in_bytes = call_input_bytes(call), out_bytes = call_output_bytes(call);
    const registration_t *in = registration_holding(builder->comm, call->send, in_bytes);
    const registration_t *out =
        out_bytes ? registration_holding(builder->comm, call->recv, out_bytes) : in;
    if (!in || !out || call->op.wire.group) /* The codec needs the copy. */
        return false;
    /* Peers would still be reading the share that the output overwrites. */
    if (call->shape.collective == REDUCE_SCATTER &&
        call->recv != call->send + shard_in(call, shape, rank).first * call->shape.in_size &&
        ranges_overlap(call->send, in_bytes, call->recv, out_bytes))
        return false;
    /* Narrow accesses across a link would cost more than the copy saves. */
    for (uint32_t r = 0; r < ranks; r++) {
        const shard_t shard = shard_in(call, shape, r);
        const bool shares = shape->receiver != NO_RANK;
        uint64_t addresses =
            (uintptr_t)call->send + shard.first * call->shape.in_size + in->view[r];
        if (out_bytes && (shares || r == rank))
            addresses |= (uintptr_t)call->recv + (shares ? shard.first : 0) * call->shape.out_size +
                         out->view[r];
        if (shard.count && addresses % 16 != 0)
            return false;
    }
    work->views_at[0] = append_once(builder, in->view, ranks * sizeof *in->view);
    work->views_at[1] = append_once(builder, out->view, ranks * sizeof *out->view);
    return builder->has_direct_call = true;
}

static uint16_t append_args(list_builder_t *builder, const op_t *op) {
    args_record_t record;
    const size_t bytes = op->device ? 0 : op_args_size(op);
    record.head = kernel_args_of(op);
    memcpy(record.bytes, op->bytes, bytes);
    return append_once(builder, &record, sizeof record.head + bytes);
}

static void scale_counts(work_shape_t *shape, size_t unit) {
    shape->tile *= (uint32_t)unit;
    shape->count *= unit;
    shape->piece *= unit;
    shape->stride *= unit;
}

static uint16_t append_shards(list_builder_t *builder, const call_t *call,
                              const work_shape_t *shape, size_t unit) {
    shard_t shards[MAX_PEERS];
    for (int r = 0; r < call->shape.ranks; r++) {
        const shard_t shard = shard_in(call, shape, (uint32_t)r);
        shards[r] = (shard_t){shard.first * unit, shard.count * unit};
    }
    return append_once(builder, shards, (size_t)call->shape.ranks * sizeof *shards);
}

/* A team's handshakes compare the communicator's call, of which this is a part. */
static work_shape_t work_shape_of(const call_t *call) {
    work_shape_t shape = peer_work_shape(&call->plan);
    const team_part_t *part = call->part;
    if (part) {
        memcpy(shape.signature, part->signature, sizeof shape.signature);
        shape.plan ^= part->plan;
        shape.receiver = part->receiver;
    } else {
        call_signature(call, shape.signature);
    }
    shape.compares_args = call_compared_args_size(call) != 0;
    return shape;
}

static path_t path_on_host(const call_t *call) {
    if (call->plan.is_ll)
        return call->plan.plan.shares_results ? VIA_PCIE_TWO_SHOT : VIA_PCIE_ONE_SHOT;
    return call->folds_on_cpu ? VIA_PCIE_CPU : VIA_PCIE_STAGED;
}

bool list_add(list_builder_t *builder, call_t *call) {
    if (!has_room(builder, call) ||
        (!call->part && !footprints_claim(&builder->footprints, call, NO_OVERLAP)))
        return false;
    list_head_t *head = &builder->list.head;
    work_shape_t shape = work_shape_of(call);
    work_t work = {.send = call->send, .recv = call->recv};
    if (head->on_host)
        call->path = path_on_host(call);
    else if (call->plan.is_ll)
        call->path = call->plan.plan.shares_results ? VIA_PEER_TWO_SHOT : VIA_PEER_ONE_SHOT;
    else if (head->window_at)
        call->path = VIA_MULTIMEM;
    else
        call->path =
            offer_buffers(builder, &work, call, &shape) ? VIA_PEER_DIRECT : VIA_PEER_STAGED;
    /* A general kernel counts in bytes. */
    const size_t unit = (int)head->general_op >= 0 ? op_in_size(&call->op) : 1;
    scale_counts(&shape, unit);
    if (call->shape.offsets || call->part)
        shape.shards_at = append_shards(builder, call, &shape, unit);
    work.shape_at = append_once(builder, &shape, sizeof shape);
    work.args_at = append_args(builder, &call->op);
    const uint16_t work_at = append(builder, &work, sizeof work);
    for (uint16_t block = 0; block < shape.blocks; block++)
        builder->turns[head->turns++] = (turn_t){work_at, block};
    return true;
}

void list_end(list_builder_t *builder) {
    list_head_t *head = &builder->list.head;
    head->turns_at = append(builder, builder->turns, head->turns * sizeof(turn_t));
}
