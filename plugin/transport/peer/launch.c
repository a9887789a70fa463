/* Launching a work list, in as few kernels as it allows. */
#include "base/util.h"
#include "transport/peer/stages.h"

void peer_recount(gpu_comm_t *comm) {
    uint32_t times = __atomic_load_n(&comm->status->times_staged, __ATOMIC_RELAXED);
    if (times != comm->peer->times_staged_counted)
        stats_recount(VIA_PEER_DIRECT, VIA_PEER_STAGED, times - comm->peer->times_staged_counted);
    comm->peer->times_staged_counted = times;
}

static call_t *next_in_list(const call_t *call) {
    return call->plan.next ? (call_t *)((char *)call->plan.next - offsetof(call_t, plan)) : NULL;
}

static bool share_a_launch(const call_t *a, const call_t *b) {
    return a->stream == b->stream && a->op.variant == b->op.variant &&
           a->plan.is_ll == b->plan.is_ll && a->plan.channels == b->plan.channels &&
           a->folds_on_cpu == b->folds_on_cpu;
}

static redop_status_t kernel_of(kernel_choice_t *kernel, gpu_comm_t *comm, const call_t *call) {
    if (call->part) {
        const kernel_key_t key =
            (call->part->gathers ? team_gather_key : team_scatter_key)(&call->op, comm->base.ranks);
        return kernel_choose(kernel, &key, &comm->device);
    }
    if (!call->folds_on_cpu)
        return peer_kernel(kernel, comm, &call->op, call->plan.is_ll, true);
    const kernel_key_t key = cpu_fold_kernel_key();
    kernel->general_op = general_op_index(call->op.variant);
    return kernel_get(&kernel->function, &key, &comm->device);
}

/* Launches this call, and as many of those that follow it in its list as can go with it. */
static redop_status_t launch(gpu_comm_t *comm, call_t *first) {
    ON_DEVICE(&comm->device);
    kernel_choice_t kernel;
    TRY(kernel_of(&kernel, comm, first));
    list_builder_t *builder = &comm->peer->builder;
    list_begin(builder, comm, first, kernel.general_op);
    for (call_t *call = first; call && share_a_launch(first, call) && list_add(builder, call);
         call = next_in_list(call))
        call->launched = true;
    list_end(builder);

    list_head_t *head = &builder->list.head;
    /* A team's call runs in its communicator's turn. */
    TRY(first->part ? REDOP_OK : order_begin(&comm->order, first->stream));
    if (builder->has_direct_call) {
        peer_recount(comm);
        head->number = comm->peer->direct_launches = comm->peer->direct_launches % INT32_MAX + 1;
        /* A graph's replays were not counted as calls, so they must not be recounted. */
        head->counts_staging = !order_is_capturing(&comm->order);
    }
    TRY(kernel_launch_early(&comm->device, kernel.function, min_size(head->turns, head->channels),
                            PEER_THREADS, comm->rules.sync_domain, first->stream, &builder->list,
                            builder->bytes));
    return first->part ? REDOP_OK : order_end(&comm->order, first->stream);
}

redop_status_t peer_advance(call_t *call, bool *done) {
    *done = true;
    return call->launched ? REDOP_OK : gpu_launched(call, launch(gpu_comm(call->comm), call));
}
