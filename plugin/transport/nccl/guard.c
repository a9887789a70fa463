#include "transport/nccl/guard.h"

#include "base/util.h"
#include "nccl/gather.h"

static redop_status_t launch(const gpu_comm_t *comm, const call_t *call, int which, size_t threads,
                             void **parameters) {
    gpu_function_t kernel;
    TRY(kernel_get(&kernel, &(kernel_key_t){.kind = &KERNEL_GUARD[which]}, &comm->device));
    return kernel_launch(kernel, 1, threads, call->stream, parameters);
}

static gather_t gather_of(const gpu_comm_t *comm, redop_stream_t stream, void *records,
                          size_t record_bytes) {
    return (gather_t){comm->messages->nccl, stream,  comm->base.rank,
                      comm->base.ranks,     records, record_bytes};
}

static int swap_with_peers(const gpu_comm_t *comm, gather_t gather) {
    int result = NCCL_SUCCESS;
    for (size_t i = 0; i < comm->messages->peer_count && result == NCCL_SUCCESS; i++)
        result = gather_swap(&gather, comm->messages->peers[i]);
    return result;
}

int guard_post_handshake(const gpu_comm_t *comm, redop_stream_t stream) {
    return swap_with_peers(comm,
                           gather_of(comm, stream, comm->messages->records, sizeof(call_record_t)));
}

redop_status_t guard_open(gpu_comm_t *comm, const call_t *call) {
    call_record_t record = {.number = 0}, *own = &comm->messages->records[comm->base.rank];
    kernel_args_t args = call->shape.count ? kernel_args_of(&call->op) : (kernel_args_t){0};
    bool compares_args = call_compared_args_size(call) != 0;
    call_signature(call, record.word);
    memcpy(record.args, call->op.bytes, args.bytes);
    TRY(launch(comm, call, GUARD_OPEN, 1,
               (void *[]){&comm->status, &own, &record, &args, &compares_args}));
    return nccl_status(guard_post_handshake(comm, call->stream), "the handshake");
}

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
    const gather_t gather = gather_of(comm, stream, votes, sizeof *votes);
    if (sums_votes(comm))
        return nccl.AllReduce(&votes[gather.rank], votes, 1, NCCL_U64, NCCL_OP_SUM, gather.comm,
                              stream);
    return votes_directly(comm) ? swap_with_peers(comm, gather) : gather_post(&gather, step);
}

redop_status_t guard_decide(gpu_comm_t *comm, const call_t *call) {
    enum { WARP = 32 };
    uint64_t *vote = &comm->messages->votes[comm->base.rank];
    return launch(comm, call, GUARD_VOTE,
                  min_size(round_up((size_t)comm->base.ranks, WARP), FOLD_THREADS),
                  (void *[]){&comm->status, &comm->messages->records, &comm->base.rank,
                             &comm->base.ranks, &vote});
}

redop_status_t guard_close(gpu_comm_t *comm, const call_t *call, bool voted) {
    const uint32_t ranks = (uint32_t)comm->base.ranks, weight = sums_votes(comm) ? ranks : 1;
    const tally_t tally = {&comm->messages->records[comm->base.rank], comm->messages->votes,
                           ranks / weight, weight};
    return gpu_close_call(comm, call, voted ? tally : (tally_t){0});
}
