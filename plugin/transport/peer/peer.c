/* The peer route: a call is one launch of kernels/collective/ll.cuh or
 * kernels/collective/simple.cuh. */
#include "transport/gpu/comm.h"

#include "base/util.h"
#include "transport/peer/multimem.h"

static const op_t *op_of(const gpu_comm_t *comm, const call_t *call) {
    return call->refused ? &comm->sum : &call->op;
}

static peer_plan_t plan_call(const gpu_comm_t *comm, const call_t *call) {
    const op_t *op = op_of(comm, call);
    window_plan_t window = comm->peer.layout;
    if (multimem_kernel(comm, op))
        window.slot_bytes /= 2; /* a slot then holds a tile and its result */
    shape_t shape = call->shape;
    shape.in_size = op_in_size(op);
    shape.out_size = op_out_size(op);
    return peer_plan(&window, &shape, variant_lanes(op->variant), call->max_blocks);
}

static redop_status_t get_kernel(kernel_choice_t *kernel, gpu_comm_t *comm, const op_t *op,
                                 bool flagged, bool takes_general) {
    const kernel_key_t key = {op->variant, flagged ? KERNEL_FLAGGED : KERNEL_FENCED,
                              comm->base.ranks};
    kernel->general_op = -1;
    if (!flagged && multimem_kernel(comm, op))
        return multimem_get(&kernel->function, comm, op);
    return takes_general
               ? kernel_choose(kernel, &key, &comm->device)
               : kernel_get(&kernel->function, key.variant, key.kind, key.ranks, &comm->device);
}

redop_status_t peer_load(gpu_comm_t *comm, const op_t *op, bool takes_general) {
    kernel_choice_t kernel;
    if (variant_fits_lines(op->variant))
        TRY(get_kernel(&kernel, comm, op, true, takes_general));
    return get_kernel(&kernel, comm, op, false, takes_general);
}

static redop_status_t load_both(gpu_comm_t *comm, void *op) { return peer_load(comm, op, false); }

static redop_status_t prepare(redop_comm_t comm, const op_t *op) {
    return gpu_on_device(comm, load_both, (void *)op);
}

static redop_status_t check_and_load(gpu_comm_t *comm, void *data) {
    const call_t *call = data;
    kernel_choice_t kernel;
    TRY(gpu_check_buffers(call));
    return get_kernel(&kernel, comm, &call->op, plan_call(comm, call).flagged, true);
}

static redop_status_t admit(call_t *call) {
    return gpu_on_device(call->comm, check_and_load, call);
}

static void describe_owners(peer_entry_t *owners, const gpu_comm_t *comm, const call_t *call,
                            const plan_t *plan) {
    for (int r = 0; r < comm->base.ranks; r++) {
        range_t piece = plan_piece(plan, 0, r);
        owners[r] = (peer_entry_t){.window = comm->peer.windows[r],
                                   .in = call->send + piece.first * call->shape.in_size,
                                   .out = plan_result(plan, piece, r, comm->base.rank, call->recv),
                                   .count = piece.count};
    }
}

static uint32_t result_takers(const plan_t *plan) {
    uint32_t takers = 0;
    for (int r = 0; plan->shares_results && r < plan->shape.ranks; r++)
        takers |= (uint32_t)plan_delivers(plan, (r + 1) % plan->shape.ranks, r) << r;
    return takers;
}

/* This is only our half of the answer: the kernel hears the other ranks' and decides. */
static bool offer_buffers(peer_entry_t *owners, const gpu_comm_t *comm, const call_t *call) {
    size_t out_bytes = call_output_bytes(call);
    const registration_t *in = registration_holding(comm, call->send, call_input_bytes(call));
    const registration_t *out = out_bytes ? registration_holding(comm, call->recv, out_bytes) : in;
    /* Peers would still be reading the share that the output overwrites. */
    if (!in || !out ||
        (call->shape.collective == REDUCE_SCATTER && call->recv != owners[comm->base.rank].in &&
         ranges_overlap(call->send, call_input_bytes(call), call->recv, out_bytes)))
        return false;
    for (int r = 0; r < comm->base.ranks; r++) {
        peer_entry_t *owner = &owners[r];
        owner->there[0] = in->there[r] + (uint64_t)(owner->in - in->base);
        owner->there[1] = owner->out ? out->there[r] + (uint64_t)(owner->out - out->base) : 0;
        /* Narrow accesses across a link would cost more than the copy saves. */
        if (owner->count && (owner->there[0] | owner->there[1]) % 16 != 0)
            return false;
    }
    return true;
}

static void recount_staged(gpu_comm_t *comm) {
    uint32_t times = __atomic_load_n(&comm->status->times_staged, __ATOMIC_RELAXED);
    if (times != comm->peer.times_staged_counted)
        stats_recount(VIA_PEER_DIRECT, VIA_PEER_STAGED, times - comm->peer.times_staged_counted);
    comm->peer.times_staged_counted = times;
}

/* With equal signatures, only the block limit can make two ranks' plans differ. */
static uint32_t plan_hash(const peer_plan_t *plan) {
    uint32_t shape = (uint32_t)(plan->blocks << 2) | plan->flagged << 1 | plan->plan.shares_results;
    return shape ^ ((uint32_t)plan->tile * 0x9e3779b1U + (uint32_t)plan->steps) << 10;
}

static void count_in_bytes(peer_params_t *params, peer_entry_t *owners, size_t element_size) {
    params->tile *= (uint32_t)element_size;
    for (int r = 0; r < params->ranks; r++)
        owners[r].count *= element_size;
}

static redop_status_t launch(gpu_comm_t *comm, void *data) {
    call_t *call = data;
    peer_route_t *peer = &comm->peer;
    const op_t *op = op_of(comm, call);
    peer_plan_t plan = plan_call(comm, call);
    peer_entry_t owners[MAX_PEERS] = {{0}};
    describe_owners(owners, comm, call, &plan.plan);
    peer_params_t params = {.status = comm->status,
                            .output = call->recv,
                            .output_bytes = call_output_bytes(call),
                            .timeout_ns = (uint64_t)(comm->base.timeout_seconds * 1e9),
                            .args = kernel_args_of(op),
                            .block_bytes = (uint32_t)peer->layout.block_bytes,
                            .line_bytes = (uint32_t)peer->layout.line_bytes,
                            .slot_bytes = (uint32_t)peer->layout.slot_bytes,
                            .tile = (uint32_t)plan.tile,
                            .steps = (uint32_t)plan.steps,
                            .result_takers = result_takers(&plan.plan),
                            .compares_args = call_compared_args_size(call) != 0,
                            .plan = plan_hash(&plan),
                            .rank = comm->base.rank,
                            .ranks = comm->base.ranks};
    call_signature(call, params.signature);
    call->path = !plan.flagged              ? VIA_PEER_STAGED
                 : plan.plan.shares_results ? VIA_PEER_TWO_SHOT
                                            : VIA_PEER_ONE_SHOT;

    kernel_choice_t kernel;
    TRY(get_kernel(&kernel, comm, op, plan.flagged, true));
    TRY(order_begin(&comm->order, call->stream));
    if (!plan.flagged && multimem_kernel(comm, op)) {
        call->path = VIA_MULTIMEM;
    } else if (!plan.flagged && offer_buffers(owners, comm, call)) {
        recount_staged(comm);
        call->path = VIA_PEER_DIRECT;
        peer->registered_calls = peer->registered_calls % INT32_MAX + 1;
        params.registered = peer->registered_calls;
        /* A graph's replays were not counted as calls, so they must not be recounted. */
        params.counts_staging = !order_is_capturing(&comm->order);
    }
    params.general_op = (uint32_t)kernel.general_op;
    if (kernel.general_op >= 0)
        count_in_bytes(&params, owners, op_in_size(op));
    TRY(kernel_launch_early(&comm->device, kernel.function, plan.blocks, PEER_THREADS,
                            comm->rules.sync_domain, call->stream,
                            (void *[]){&params, owners, call->op.bytes, &peer->through_switch}));
    return order_end(&comm->order, call->stream);
}

static redop_status_t advance(call_t *call, bool *done) {
    *done = true;
    return gpu_launched(call, gpu_on_device(call->comm, launch, call));
}

static path_t actual_path(redop_comm_t comm) {
    const gpu_comm_t *gpu = gpu_comm(comm);
    bool staged = __atomic_load_n(&gpu->status->last_was_staged, __ATOMIC_RELAXED) ==
                  gpu->peer.registered_calls;
    return comm->last_path == VIA_PEER_DIRECT && staged ? VIA_PEER_STAGED : comm->last_path;
}

/* By the copy engine, which needs no free multiprocessor. */
static redop_status_t tell_windows(gpu_comm_t *comm, void *unused) {
    (void)unused;
    for (int r = 0; r < comm->base.ranks; r++)
        cu.MemcpyAsync(comm->peer.windows[r] + offsetof(window_header_t, failure),
                       &comm->status->failure, sizeof(uint32_t), comm->stream);
    return REDOP_OK;
}

static void fail(redop_comm_t comm, uint32_t failure) {
    bool first = gpu_failure(comm) == 0;
    gpu_set_failure(comm, failure);
    if (first)
        gpu_on_device(comm, tell_windows, NULL);
}

static redop_status_t settle_counts(gpu_comm_t *comm, void *unused) {
    (void)unused;
    int mode = relaxed_capture_enter();
    order_drain(&comm->order);
    relaxed_capture_leave(mode);
    recount_staged(comm);
    return REDOP_OK;
}

static void destroy(redop_comm_t comm) {
    if (!gpu_comm(comm)->stuck)
        gpu_on_device(comm, settle_counts, NULL);
    gpu_destroy(comm);
}

const transport_t peer_transport = {.admit = admit,
                                    .advance = advance,
                                    .prepare = prepare,
                                    .failure = gpu_failure,
                                    .fail = fail,
                                    .destroy = destroy,
                                    .actual_path = actual_path};
