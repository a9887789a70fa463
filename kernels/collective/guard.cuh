// What goes before and after the messages of a call on the nccl path. transport/nccl/guard.h says
// why.
#pragma once

#include "kernels/common/access.cuh"
#include "kernels/common/args.cuh"

namespace redop {

__device__ __forceinline__ void fail_once(host_status_t *status, uint32_t failure) {
    if (!ptx::load_relaxed(&status->failure))
        ptx::store_relaxed(&status->failure, failure);
}

__device__ __forceinline__ uint32_t count_edge(host_status_t *status) {
    const uint32_t edges = ptx::load_relaxed(&status->call_edges) + 1;
    ptx::store_relaxed(&status->call_edges, edges);
    return edges;
}

// A call's vote is the same on all ranks. It is hashed so that no sum of other calls' votes equals
// it, because an aborted NCCL passes on stale data.
__device__ __forceinline__ uint64_t vote_for(const call_record_t &own) {
    uint64_t x = (own.number + 1ULL) * 0x9e3779b97f4a7c15ULL;
    return (x ^ x >> 29) * 0xbf58476d1ce4e5b9ULL | 1;
}

} // namespace redop

// One thread completes this rank's record with what only the device knows.
extern "C" __global__ void redop_open_call(host_status_t *status, call_record_t *own,
                                           const __grid_constant__ call_record_t record,
                                           const __grid_constant__ kernel_args_t args,
                                           bool compares_args) {
    for (uint32_t i = 0; i < args.bytes; i++)
        own->args[i] = args.device ? redop::device_args_byte(args, args.device, i) : record.args[i];
    for (uint32_t w = 0; w < SIGNATURE_WORDS; w++)
        own->word[w] = record.word[w];
    own->word[SIGN_SHARED_ARGS] = compares_args ? digest_of_args(own->args, args.bytes) : 0;
    own->number = redop::count_edge(status);
}

// One block compares the records that have arrived, and casts this rank's vote.
extern "C" __global__ void redop_vote(host_status_t *status, const call_record_t *records,
                                      uint32_t rank, uint32_t ranks, uint64_t *vote) {
    bool against = threadIdx.x == 0 && redop::ptx::load_relaxed(&status->failure);
    for (uint32_t other = threadIdx.x; other < ranks; other += blockDim.x) {
        if (uint32_t failure = compare_records(records, rank, other)) {
            redop::fail_once(status, failure);
            against = true;
        }
    }
    against = __syncthreads_or(against);
    if (threadIdx.x == 0)
        *vote = against ? 0 : redop::vote_for(records[rank]);
}

// One block, so that all of the output gets the same verdict. Each of the `tallies` is the sum of
// `weight` votes; there are none if the call had no vote.
extern "C" __global__ void redop_close_call(host_status_t *status, const call_record_t *own,
                                            const uint64_t *votes, uint32_t tallies,
                                            uint32_t weight, uint32_t failure, char *output,
                                            uint64_t bytes) {
    bool lost = false;
    for (uint32_t i = threadIdx.x; i < tallies; i += blockDim.x)
        lost |= votes[i] != weight * redop::vote_for(*own);
    bool failed = __syncthreads_or(lost);
    if (threadIdx.x == 0) {
        if (failed)
            redop::fail_once(status, failure);
        redop::count_edge(status);
        failed = redop::ptx::load_relaxed(&status->failure) != 0;
    }
    if (__syncthreads_or(failed))
        redop::poison(output, bytes, threadIdx.x, blockDim.x);
}
