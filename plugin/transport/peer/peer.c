/* Calls on the peer transport: each is admitted, a group's are planned as work lists, and a list
 * takes as few launches as it can. */
#include "transport/peer/peer.h"

#include "base/util.h"
#include "transport/peer/multimem.h"
#include "transport/peer/register.h"
#include "transport/peer/work_list.h"

static redop_status_t get_kernel(kernel_choice_t *kernel, gpu_comm_t *comm, const op_t *op,
                                 bool is_ll, bool takes_general) {
    const kernel_key_t key = peer_kernel_key(op->variant, is_ll, comm->base.ranks);
    kernel->general_op = -1;
    if (!is_ll && multimem_takes(comm, op))
        return multimem_get(&kernel->function, comm, op);
    return takes_general ? kernel_choose(kernel, &key, &comm->device)
                         : kernel_get(&kernel->function, &key, &comm->device);
}

redop_status_t peer_load(gpu_comm_t *comm, const op_t *op, bool takes_general) {
    kernel_choice_t kernel;
    if (variant_fits_lines(op->variant))
        TRY(get_kernel(&kernel, comm, op, true, takes_general));
    return get_kernel(&kernel, comm, op, false, takes_general);
}

static redop_status_t prepare(redop_comm_t base, const op_t *op) {
    gpu_comm_t *comm = gpu_comm(base);
    ON_DEVICE(&comm->device);
    return peer_load(comm, op, false);
}

/* Both protocols are loaded, because the rest of the group decides between them. */
static redop_status_t admit(call_t *call) {
    gpu_comm_t *comm = gpu_comm(call->comm);
    ON_DEVICE(&comm->device);
    TRY(gpu_check_buffers(call));
    return peer_load(comm, &call->op, true);
}

static call_t *call_of(peer_plan_t *plan) {
    return plan ? (call_t *)((char *)plan - offsetof(call_t, plan)) : NULL;
}

/* Every rank must answer alike, so this asks nothing of streams or buffers. */
static bool share_a_list(const call_t *a, const call_t *b) {
    return a->op.named->signature == b->op.named->signature && a->op.type == b->op.type &&
           a->op.variant->f32_output == b->op.variant->f32_output && a->max_blocks == b->max_blocks;
}

/* The switch adds in an order of its own, so a call's neighbours must not decide if it goes there.
 */
static void plan_list(const gpu_comm_t *comm, call_t *first) {
    scratch_layout_t layout = comm->peer->layout;
    const bool has_switch = multimem_takes(comm, &first->op);
    if (has_switch)
        layout.slot_bytes /= 2; /* a slot then holds a tile and its result */
    peer_plan_list(&first->plan, &layout, variant_lanes(first->op.variant), first->max_blocks,
                   !has_switch);
}

static void plan(call_t *calls, size_t count) {
    const gpu_comm_t *comm = gpu_comm(calls->comm);
    call_t *first = NULL, *last = NULL;
    for (call_t *call = calls; call < calls + count; call++) {
        if (call_is_idle(call))
            continue;
        if (call->refused) { /* Any kernel can carry its handshake. */
            call->op = comm->sum;
            call->shape.in_size = call->shape.out_size = op_in_size(&comm->sum);
        }
        call->launched = false;
        call->plan.next = NULL;
        call->plan.plan.shape = call->shape;
        if (first && share_a_list(first, call)) {
            last->plan.next = &call->plan;
        } else {
            if (first)
                plan_list(comm, first);
            first = call;
        }
        last = call;
    }
    if (first)
        plan_list(comm, first);
}

void peer_recount(gpu_comm_t *comm) {
    uint32_t times = __atomic_load_n(&comm->status->times_staged, __ATOMIC_RELAXED);
    if (times != comm->peer->times_staged_counted)
        stats_recount(VIA_PEER_DIRECT, VIA_PEER_STAGED, times - comm->peer->times_staged_counted);
    comm->peer->times_staged_counted = times;
}

static bool share_a_launch(const call_t *a, const call_t *b) {
    return a->stream == b->stream && a->op.variant == b->op.variant &&
           a->plan.is_ll == b->plan.is_ll && a->plan.channels == b->plan.channels;
}

/* Launches this call, and as many of those that follow it in its list as can go with it. */
static redop_status_t launch(gpu_comm_t *comm, call_t *first) {
    ON_DEVICE(&comm->device);
    kernel_choice_t kernel;
    TRY(get_kernel(&kernel, comm, &first->op, first->plan.is_ll, true));
    list_builder_t builder;
    list_begin(&builder, comm, first, kernel.general_op);
    for (call_t *call = first; call && share_a_launch(first, call) && list_add(&builder, call);
         call = call_of(call->plan.next))
        call->launched = true;
    list_end(&builder);

    list_head_t *head = &builder.list.head;
    TRY(order_begin(&comm->order, first->stream));
    if (builder.has_direct_call) {
        peer_recount(comm);
        head->number = comm->peer->direct_launches = comm->peer->direct_launches % INT32_MAX + 1;
        /* A graph's replays were not counted as calls, so they must not be recounted. */
        head->counts_staging = !order_is_capturing(&comm->order);
    }
    TRY(kernel_launch_early(&comm->device, kernel.function, min_size(head->turns, head->channels),
                            PEER_THREADS, comm->rules.sync_domain, first->stream, &builder.list,
                            builder.bytes));
    return order_end(&comm->order, first->stream);
}

static redop_status_t advance(call_t *call, bool *done) {
    *done = true;
    return call->launched ? REDOP_OK : gpu_launched(call, launch(gpu_comm(call->comm), call));
}

static path_t actual_path(redop_comm_t comm) {
    const gpu_comm_t *gpu = gpu_comm(comm);
    bool staged = __atomic_load_n(&gpu->status->last_was_staged, __ATOMIC_RELAXED) ==
                  gpu->peer->direct_launches;
    return comm->last_path == VIA_PEER_DIRECT && staged ? VIA_PEER_STAGED : comm->last_path;
}

/* The copy engine carries the failure, because it needs no free multiprocessor. */
static redop_status_t tell_peers(gpu_comm_t *comm) {
    ON_DEVICE(&comm->device);
    for (int r = 0; r < comm->base.ranks; r++)
        cu.MemcpyAsync(heap_part(&comm->peer->heap, r) + offsetof(scratch_header_t, failure),
                       &comm->status->failure, sizeof(uint32_t), comm->stream);
    return REDOP_OK;
}

static void fail(redop_comm_t comm, uint32_t failure) {
    bool first = gpu_failure(comm) == 0;
    gpu_set_failure(comm, failure);
    if (first)
        tell_peers(gpu_comm(comm));
}

const transport_t peer_transport = {.admit = admit,
                                    .plan = plan,
                                    .advance = advance,
                                    .prepare = prepare,
                                    .failure = gpu_failure,
                                    .fail = fail,
                                    .actual_path = actual_path,
                                    .register_buffer = peer_register,
                                    .deregister_buffer = peer_deregister,
                                    .is_fused = true};
