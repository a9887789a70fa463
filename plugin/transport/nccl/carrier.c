#include "transport/nccl/carrier.h"

#include "base/util.h"
#include "cuda/fold.h"
#include "transport/nccl/letters.h"
#include "transport/nccl/post.h"
#include "transport/nccl/team_work.h"

static redop_status_t move_bytes(const call_t *call, bool sends, const void *at, size_t bytes,
                                 int peer) {
    if (!messages_of(call)->exchange.is_short)
        return post_message(call, sends, (void *)at, bytes, peer);
    letters_add(messages_of(call), sends, at, bytes, peer);
    return REDOP_OK;
}

static redop_status_t send_bytes(void *context, const void *from, size_t bytes, int peer) {
    return move_bytes(context, true, from, bytes, peer);
}

static redop_status_t receive_bytes(void *context, void *to, size_t bytes, int peer) {
    return move_bytes(context, false, to, bytes, peer);
}

static redop_status_t gather_bytes(void *context, const void *part, void *all, size_t bytes) {
    const call_t *call = context;
    return NCCL(AllGather, part, all, bytes, NCCL_BYTE, messages_of(call)->nccl, call->stream);
}

/* Other ranks' arguments come in their letters, and so too late for this rank's own input. */
static redop_status_t fold(void *context, subtree_t subtree, const void *const *src, void *dst,
                           size_t count) {
    const call_t *call = context;
    gpu_comm_t *comm = gpu_comm(call->comm);
    const bool is_own = subtree.sources == 1 && subtree.first_rank == comm->base.rank;
    fold_launch_t launch = {
        .device = &comm->device,
        .stream = call->stream,
        .max_blocks = min_size(comm->blocks, call->max_blocks),
        .takes_general = true,
        .records = op_travelling_size(&call->op) && !is_own ? comm->messages->records : NULL,
        .status = comm->status,
        .failure = failure_of_rank(FAILED_ZERO_DIVISOR, (uint32_t)comm->base.rank)};
    return gpu_fold(&launch, &call->op, subtree, src, dst, count);
}

static redop_status_t move_in_team(void *context, const team_move_t *move) {
    return team_work_add(context, move);
}

const carrier_t *nccl_carrier(const gpu_comm_t *comm) {
    static const carrier_t with = {send_bytes, receive_bytes, gather_bytes, fold, move_in_team};
    static const carrier_t without = {send_bytes, receive_bytes, NULL, fold, move_in_team};
    return comm->rules.restricts_collectives ? &without : &with;
}
