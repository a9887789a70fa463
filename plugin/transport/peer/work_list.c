#include "transport/peer/work_list.h"

#include "base/util.h"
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
    builder->works = builder->record_count = 0;
    const span_t none = {UINTPTR_MAX, 0};
    builder->hull = (footprint_t){none, none, none};
    if (takes_switch(comm, first))
        builder->list.head.window_at = append(builder, &peer->switch_addresses,
                                              (1 + (size_t)comm->base.ranks) * sizeof(char *));
}

static span_t span_of(const void *start, size_t bytes) {
    return start && bytes ? (span_t){(uintptr_t)start, (uintptr_t)start + bytes}
                          : (span_t){UINTPTR_MAX, 0};
}

static bool spans_meet(span_t a, span_t b) { return a.begin < b.end && b.begin < a.end; }

static void widen(span_t *hull, span_t span) {
    *hull = (span_t){min_size(hull->begin, span.begin), max_size(hull->end, span.end)};
}

static bool writes_into(const footprint_t *writer, const footprint_t *other) {
    return spans_meet(writer->output, other->input) || spans_meet(writer->output, other->args) ||
           spans_meet(writer->output, other->output);
}

static bool conflict(const footprint_t *a, const footprint_t *b) {
    return writes_into(a, b) || writes_into(b, a);
}

/* The calls of one launch run side by side. Most lie outside the hull of the earlier ones. */
static bool claim_memory(list_builder_t *builder, const call_t *call) {
    const footprint_t own = {span_of(call->send, call_input_bytes(call)),
                             span_of(call->op.device, op_device_args_size(&call->op)),
                             span_of(call->recv, call_output_bytes(call))};
    if (conflict(&own, &builder->hull))
        for (size_t i = 0; i < builder->works; i++)
            if (conflict(&own, &builder->footprints[i]))
                return false;
    builder->footprints[builder->works++] = own;
    widen(&builder->hull.input, own.input);
    widen(&builder->hull.args, own.args);
    widen(&builder->hull.output, own.output);
    return true;
}

static bool has_room(const list_builder_t *builder, const call_t *call) {
    const size_t tables = 2 + (call->shape.offsets != NULL); /* Two views, and the bounds. */
    const size_t by_rank = tables * ((size_t)call->shape.ranks + 1) * sizeof(uint64_t);
    const size_t args = round_up(sizeof(kernel_args_t) + op_args_size(&call->op), sizeof(uint64_t));
    const size_t turns = (builder->list.head.turns + call->plan.blocks) * sizeof(turn_t);
    return builder->bytes + sizeof(work_t) + sizeof(work_shape_t) + args + by_rank + turns <=
           WORK_LIST_BYTES;
}

/* This is only our half of the answer: the kernel learns the other ranks' and decides. */
static bool offer_buffers(list_builder_t *builder, work_t *work, const call_t *call,
                          const work_shape_t *shape) {
    const uint32_t ranks = (uint32_t)call->shape.ranks, rank = (uint32_t)call->comm->rank;
    const size_t in_bytes = call_input_bytes(call), out_bytes = call_output_bytes(call);
    const registration_t *in = registration_holding(builder->comm, call->send, in_bytes);
    const registration_t *out =
        out_bytes ? registration_holding(builder->comm, call->recv, out_bytes) : in;
    if (!in || !out)
        return false;
    /* Peers would still be reading the share that the output overwrites. */
    if (call->shape.collective == REDUCE_SCATTER &&
        call->recv != call->send + shard_of(shape, call->shape.offsets, rank, ranks).first *
                                       call->shape.in_size &&
        ranges_overlap(call->send, in_bytes, call->recv, out_bytes))
        return false;
    /* Narrow accesses across a link would cost more than the copy saves. */
    for (uint32_t r = 0; r < ranks; r++) {
        const shard_t shard = shard_of(shape, call->shape.offsets, r, ranks);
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

static uint16_t append_bounds(list_builder_t *builder, const shape_t *shape, size_t unit) {
    uint64_t bounds[MAX_PEERS + 1];
    for (int r = 0; r <= shape->ranks; r++)
        bounds[r] = shape->offsets[r] * unit;
    return append_once(builder, bounds, ((size_t)shape->ranks + 1) * sizeof *bounds);
}

static path_t path_on_host(const call_t *call) {
    if (call->plan.is_ll)
        return call->plan.plan.shares_results ? VIA_PCIE_TWO_SHOT : VIA_PCIE_ONE_SHOT;
    return call->folds_on_cpu ? VIA_PCIE_CPU : VIA_PCIE_STAGED;
}

bool list_add(list_builder_t *builder, call_t *call) {
    if (!has_room(builder, call) || !claim_memory(builder, call))
        return false;
    list_head_t *head = &builder->list.head;
    work_shape_t shape = peer_work_shape(&call->plan);
    call_signature(call, shape.signature);
    shape.compares_args = call_compared_args_size(call) != 0;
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
    if (call->shape.offsets)
        shape.bounds_at = append_bounds(builder, &call->shape, unit);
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
