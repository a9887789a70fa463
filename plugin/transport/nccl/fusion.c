#include "transport/nccl/fusion.h"

#include "base/util.h"
#include "plan/tuning.h"

/* On the int8 wire each call starts a block. */
static size_t padded_count(const call_t *call) {
    return round_up(call->shape.count, call->op.wire.group ? WIRE_BLOCK : 1);
}

static size_t rows_of(const call_t *call) {
    return call->shape.collective == REDUCE_SCATTER ? (size_t)call->shape.ranks : 1;
}

/* Every rank must answer alike. So calls with arguments are left alone, which may be equal on only
 * some ranks, and so are reduces, whose outputs may conflict only on the root. */
static bool can_be_fused(const call_t *call) {
    const shape_t *shape = &call->shape;
    return shape->count && shape->collective != REDUCE && !shape->offsets &&
           shape->in_size == shape->out_size && (!op_args_size(&call->op) || call->op.fixed_args) &&
           call_input_bytes(call) <= FUSED_CALL_BYTES;
}

static bool are_alike(const call_t *a, const call_t *b) {
    return a->shape.collective == b->shape.collective && call_ops_are_alike(a, b);
}

/* How many of the calls, idle ones among them, go with the first. */
static size_t run_length(const call_t *calls, size_t count) {
    fusion_t *fusion = &messages_of(calls)->fusion;
    size_t length = 1, input = 0, room = fusion->bytes;
    footprints_clear(&fusion->footprints);
    for (size_t i = 0; i < count && fusion->footprints.count < MOST_FUSED_CALLS; i++) {
        const call_t *call = &calls[i];
        if (i > 0 && call_is_idle(call))
            continue;
        const size_t bytes = padded_count(call) * rows_of(call) * call->shape.in_size;
        if (!can_be_fused(call) || !are_alike(calls, call) || bytes > room ||
            !footprints_claim(&fusion->footprints, call, MAY_OVERWRITE))
            break;
        room -= bytes;
        input += call_input_bytes(call);
        length = i + 1;
    }
    return input > LIST_UNSPREAD_BYTES ? length : 1;
}

void fusion_plan(call_t *calls, size_t count) {
    for (size_t first = 0, length; first < count; first += length) {
        length = first + 1 < count ? run_length(&calls[first], count - first) : 1;
        for (size_t i = 0; i < length; i++) {
            calls[first + i].fused_calls = i == 0 && length > 1 ? length : 0;
            calls[first + i].launched = i > 0;
        }
    }
}

static void list_call(fusion_copy_t *copy, const call_t *call, size_t first_element) {
    const size_t size = call->shape.in_size;
    copy->pieces[copy->calls++] =
        (piece_t){copy->unpacks ? call->recv : (char *)call->send,
                  (uint32_t)(call->shape.count * size), (uint32_t)(first_element * size)};
}

static redop_status_t launch_copy(const call_t *first) {
    gpu_comm_t *comm = gpu_comm(first->comm);
    fusion_copy_t *copy = &comm->messages->fusion.copy;
    return gpu_launch_guard(comm, GUARD_COPY_FUSED, min_size(comm->blocks, first->max_blocks),
                            first->stream, copy,
                            offsetof(fusion_copy_t, pieces) + copy->calls * sizeof(piece_t));
}

redop_status_t fusion_pack(const call_t *first) {
    fusion_t *fusion = &messages_of(first)->fusion;
    fusion_copy_t *copy = &fusion->copy;
    call_t *fused = &fusion->call;
    *fused = *first;
    fused->shape.count = copy->calls = fusion->hash = 0;
    copy->unpacks = false;
    for (const call_t *call = first; call < first + first->fused_calls; call++) {
        if (call_is_idle(call))
            continue;
        list_call(copy, call, fused->shape.count);
        fused->shape.count += padded_count(call);
        fusion->hash =
            (fusion->hash ^ fusion->hash >> 15 ^ (uint32_t)call->shape.count) * 0x85ebca6bU | 1;
    }
    copy->fused = fusion->buffer;
    copy->rows = (uint32_t)rows_of(first);
    copy->row_bytes = (uint32_t)(fused->shape.count * fused->shape.in_size);
    fused->send = fusion->buffer;
    fused->recv = fusion->buffer +
                  shape_output(&fused->shape, first->comm->rank).first * fused->shape.in_size;
    if (fused->op.wire.group) /* A call's last block is filled up with zeros. */
        TRY(CU(MemsetD32Async, fusion->buffer, 0, call_input_bytes(fused) / 4, first->stream));
    return launch_copy(first);
}

/* Results that overlap take a launch each, so that the last one stays. */
redop_status_t fusion_unpack(call_t *first) {
    fusion_t *fusion = &messages_of(first)->fusion;
    fusion_copy_t *copy = &fusion->copy;
    copy->fused = fusion->call.recv;
    copy->rows = 1;
    copy->calls = 0;
    copy->unpacks = true;
    footprints_clear(&fusion->footprints);
    size_t count = 0;
    for (call_t *call = first; call < first + first->fused_calls; call++) {
        call->path = call_is_idle(call) ? VIA_NONE : fusion->call.path;
        if (call_is_idle(call))
            continue;
        while (!footprints_claim(&fusion->footprints, call, NO_OVERLAP)) {
            TRY(launch_copy(first));
            copy->calls = 0;
            footprints_clear(&fusion->footprints);
        }
        list_call(copy, call, count);
        count += padded_count(call);
    }
    return launch_copy(first);
}

redop_status_t fusion_visit_streams(const call_t *first) {
    order_t *order = &gpu_comm(first->comm)->order;
    redop_stream_t latest = first->stream;
    for (const call_t *call = first; call < first + first->fused_calls; call++) {
        if (call->stream == first->stream || call->stream == latest || call_is_idle(call))
            continue;
        latest = call->stream;
        TRY(order_begin(order, latest));
        TRY(order_end(order, latest));
    }
    return REDOP_OK;
}
