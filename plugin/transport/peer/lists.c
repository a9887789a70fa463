/* Making work lists of a group's calls on one communicator, and having each planned. */
#include "transport/peer/multimem.h"
#include "transport/peer/stages.h"

static bool share_a_list(const call_t *a, const call_t *b) {
    return call_ops_are_alike(a, b) && (!a->part || a->part->gathers == b->part->gathers);
}

/* The switch adds in an order of its own, so a call's neighbours must not decide if it goes there.
 */
static void plan_list(const gpu_comm_t *comm, call_t *first) {
    scratch_layout_t layout = comm->peer->layout;
    const bool has_switch = multimem_takes(comm, &first->op);
    if (first->part)
        layout.ll_bytes = 0; /* A team's kernels are all Simple. */
    if (has_switch)
        layout.slot_bytes /= 2; /* a slot then holds a tile and its result */
    peer_plan_list(&first->plan, &layout, variant_lanes(first->op.variant), first->max_blocks,
                   has_switch    ? SPREAD_NEVER
                   : first->part ? SPREAD_ALWAYS
                                 : SPREAD_UNLESS_TINY);
}

void peer_plan(call_t *calls, size_t count) {
    const gpu_comm_t *comm = gpu_comm(calls->comm);
    call_t *first = NULL, *last = NULL;
    for (call_t *call = calls; call < calls + count; call++) {
        if (call_is_idle(call))
            continue;
        if (call->refused) { /* Any kernel can carry its handshake. */
            call->op = comm->sum;
            call->shape.in_size = call->shape.out_size = op_in_size(&comm->sum);
        }
        call->launched = call->folds_on_cpu = false;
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
