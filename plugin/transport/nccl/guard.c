#include "transport/nccl/guard.h"

#include "base/util.h"
#include "nccl/gather.h"

/* Few ranks tell each other directly, which is one hop. Many add their votes up, if NCCL may. */
static bool votes_directly(const gpu_comm_t *comm) { return comm->base.ranks <= MAX_FLAT_RANKS; }

static bool sums_votes(const gpu_comm_t *comm) {
    return !votes_directly(comm) && !comm->rules.restricts_collectives;
}

size_t guard_vote_steps(const gpu_comm_t *comm) {
    return votes_directly(comm) || sums_votes(comm) ? 1 : gather_steps(comm->base.ranks);
}

int guard_post_vote(const gpu_comm_t *comm, redop_stream_t stream, size_t step) {
    uint64_t *votes = comm->messages->votes;
    const gather_t gather = {comm->messages->nccl, stream,        comm->base.rank,
                             comm->base.ranks,     (char *)votes, sizeof *votes};
    if (sums_votes(comm))
        return nccl.AllReduce(&votes[gather.rank], votes, 1, NCCL_U64, NCCL_OP_SUM, gather.comm,
                              stream);
    if (!votes_directly(comm))
        return gather_post(&gather, step);
    int result = NCCL_SUCCESS;
    for (int peer = 0; peer < gather.ranks && result == NCCL_SUCCESS; peer++)
        result = peer == gather.rank ? result : gather_swap(&gather, peer);
    return result;
}

redop_status_t guard_decide(gpu_comm_t *comm, const call_t *call) {
    call_record_t *own = &comm->messages->records[comm->base.rank];
    uint64_t *vote = &comm->messages->votes[comm->base.rank];
    gpu_function_t kernel;
    TRY(kernel_get(&kernel, &(kernel_key_t){.kind = &KERNEL_GUARD[GUARD_VOTE]}, &comm->device));
    return kernel_launch(kernel, 1, 1, call->stream, (void *[]){&comm->status, &own, &vote});
}

redop_status_t guard_close(gpu_comm_t *comm, const call_t *call, bool voted) {
    const uint32_t ranks = (uint32_t)comm->base.ranks, weight = sums_votes(comm) ? ranks : 1;
    const messages_t *messages = comm->messages;
    return gpu_close_call(comm, call,
                          (tally_t){messages->state, &messages->records[comm->base.rank],
                                    messages->votes, voted ? ranks / weight : 0, weight});
}
