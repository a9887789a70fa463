/* A call on the peer transport: one plan, and one launch of the LL or the Simple kernel. */
#include "transport/peer/peer.h"

#include "base/util.h"
#include "transport/peer/multimem.h"
#include "transport/peer/register.h"

static const op_t *op_of(const gpu_comm_t *comm, const call_t *call) {
    return call->refused ? &comm->sum : &call->op;
}

static redop_status_t get_kernel(kernel_choice_t *kernel, gpu_comm_t *comm, const op_t *op,
                                 bool is_ll, bool takes_general) {
    const kernel_key_t key = {op->variant, is_ll ? KERNEL_LL : KERNEL_SIMPLE, comm->base.ranks};
    kernel->general_op = -1;
    if (!is_ll && multimem_kernel(comm, op))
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

static redop_status_t prepare(redop_comm_t base, const op_t *op) {
    gpu_comm_t *comm = gpu_comm(base);
    ON_DEVICE(&comm->device);
    return peer_load(comm, op, false);
}

redop_status_t peer_plan_call(gpu_comm_t *comm, call_t *call) {
    const op_t *op = op_of(comm, call);
    scratch_layout_t layout = comm->peer->layout;
    if (multimem_kernel(comm, op))
        layout.slot_bytes /= 2; /* a slot then holds a tile and its result */
    shape_t shape = call->shape;
    shape.in_size = op_in_size(op);
    shape.out_size = op_out_size(op);
    call->peer.plan = peer_plan(&layout, &shape, variant_lanes(op->variant), call->max_blocks);
    kernel_choice_t kernel;
    TRY(get_kernel(&kernel, comm, op, call->peer.plan.is_ll, true));
    call->peer.kernel = kernel.function;
    call->peer.general_op = kernel.general_op;
    return REDOP_OK;
}

static redop_status_t admit(call_t *call) {
    gpu_comm_t *comm = gpu_comm(call->comm);
    ON_DEVICE(&comm->device);
    TRY(gpu_check_buffers(call));
    return peer_plan_call(comm, call);
}

static void describe_owners(peer_entry_t *owners, const gpu_comm_t *comm, const call_t *call,
                            const plan_t *plan) {
    for (int r = 0; r < comm->base.ranks; r++) {
        range_t piece = plan_piece(plan, 0, r);
        owners[r] = (peer_entry_t){.scratch = comm->peer->scratch[r],
                                   .in = call->send + piece.first * call->shape.in_size,
                                   .out = plan_result(plan, piece, r, comm->base.rank, call->recv),
                                   .count = piece.count};
    }
}

/* A bit for each rank that gets results from other owners. */
static uint32_t receivers(const plan_t *plan) {
    uint32_t mask = 0;
    for (int r = 0; plan->shares_results && r < plan->shape.ranks; r++)
        mask |= (uint32_t)plan_delivers(plan, (r + 1) % plan->shape.ranks, r) << r;
    return mask;
}

/* This is only our half of the answer: the kernel learns the other ranks' and decides. */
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
        owner->remote[0] = in->remote[r] + (uint64_t)(owner->in - in->base);
        owner->remote[1] = owner->out ? out->remote[r] + (uint64_t)(owner->out - out->base) : 0;
        /* Narrow accesses across a link would cost more than the copy saves. */
        if (owner->count && (owner->remote[0] | owner->remote[1]) % 16 != 0)
            return false;
    }
    return true;
}

void peer_recount(gpu_comm_t *comm) {
    uint32_t times = __atomic_load_n(&comm->status->times_staged, __ATOMIC_RELAXED);
    if (times != comm->peer->times_staged_counted)
        stats_recount(VIA_PEER_DIRECT, VIA_PEER_STAGED, times - comm->peer->times_staged_counted);
    comm->peer->times_staged_counted = times;
}

/* With equal signatures, only the block limit can make two ranks' plans differ. */
static uint32_t plan_hash(const peer_plan_t *plan) {
    uint32_t shape = (uint32_t)(plan->blocks << 2) | plan->is_ll << 1 | plan->plan.shares_results;
    return shape ^ ((uint32_t)plan->tile * 0x9e3779b1U + (uint32_t)plan->steps) << 10;
}

static void count_in_bytes(peer_params_t *params, peer_entry_t *owners, size_t element_size) {
    params->tile *= (uint32_t)element_size;
    for (int r = 0; r < params->ranks; r++)
        owners[r].count *= element_size;
}

static redop_status_t launch(gpu_comm_t *comm, call_t *call) {
    ON_DEVICE(&comm->device);
    TRY(call->refused ? peer_plan_call(comm, call) : REDOP_OK); /* Nothing admits a refusal. */
    peer_t *peer = comm->peer;
    const op_t *op = op_of(comm, call);
    const peer_plan_t *plan = &call->peer.plan;
    peer_entry_t owners[MAX_PEERS] = {{0}};
    describe_owners(owners, comm, call, &plan->plan);
    peer_params_t params = {.status = comm->status,
                            .output = call->recv,
                            .output_bytes = call_output_bytes(call),
                            .timeout_ns = (uint64_t)(comm->base.timeout_seconds * 1e9),
                            .args = kernel_args_of(op),
                            .block_bytes = (uint32_t)peer->layout.block_bytes,
                            .line_bytes = (uint32_t)peer->layout.line_bytes,
                            .slot_bytes = (uint32_t)peer->layout.slot_bytes,
                            .tile = (uint32_t)plan->tile,
                            .steps = (uint32_t)plan->steps,
                            .receivers = receivers(&plan->plan),
                            .compares_args = call_compared_args_size(call) != 0,
                            .plan = plan_hash(plan),
                            .rank = comm->base.rank,
                            .ranks = comm->base.ranks};
    call_signature(call, params.signature);
    call->path = !plan->is_ll                ? VIA_PEER_STAGED
                 : plan->plan.shares_results ? VIA_PEER_TWO_SHOT
                                             : VIA_PEER_ONE_SHOT;

    TRY(order_begin(&comm->order, call->stream));
    if (!plan->is_ll && multimem_kernel(comm, op)) {
        call->path = VIA_MULTIMEM;
    } else if (!plan->is_ll && offer_buffers(owners, comm, call)) {
        peer_recount(comm);
        call->path = VIA_PEER_DIRECT;
        peer->registered_calls = peer->registered_calls % INT32_MAX + 1;
        params.registered = peer->registered_calls;
        /* A graph's replays were not counted as calls, so they must not be recounted. */
        params.counts_staging = !order_is_capturing(&comm->order);
    }
    params.general_op = (uint32_t)call->peer.general_op;
    if (call->peer.general_op >= 0)
        count_in_bytes(&params, owners, op_in_size(op));
    TRY(kernel_launch_early(&comm->device, call->peer.kernel, plan->blocks, PEER_THREADS,
                            comm->rules.sync_domain, call->stream,
                            (void *[]){&params, owners, call->op.bytes, &peer->through_switch}));
    return order_end(&comm->order, call->stream);
}

static redop_status_t advance(call_t *call, bool *done) {
    *done = true;
    return gpu_launched(call, launch(gpu_comm(call->comm), call));
}

static path_t actual_path(redop_comm_t comm) {
    const gpu_comm_t *gpu = gpu_comm(comm);
    bool staged = __atomic_load_n(&gpu->status->last_was_staged, __ATOMIC_RELAXED) ==
                  gpu->peer->registered_calls;
    return comm->last_path == VIA_PEER_DIRECT && staged ? VIA_PEER_STAGED : comm->last_path;
}

/* The copy engine carries the failure, because it needs no free multiprocessor. */
static redop_status_t tell_peers(gpu_comm_t *comm) {
    ON_DEVICE(&comm->device);
    for (int r = 0; r < comm->base.ranks; r++)
        cu.MemcpyAsync(comm->peer->scratch[r] + offsetof(scratch_header_t, failure),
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
                                    .advance = advance,
                                    .prepare = prepare,
                                    .failure = gpu_failure,
                                    .fail = fail,
                                    .actual_path = actual_path,
                                    .register_buffer = peer_register,
                                    .deregister_buffer = peer_deregister,
                                    .is_fused = true};
