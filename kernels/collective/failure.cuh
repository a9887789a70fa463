// How a peer kernel finds a failure, tells the other ranks, and ends a failed call. None of this is
// inlined, so that it costs a working call nothing.
#pragma once

#include "kernels/collective/turn.cuh"

namespace redop {

// The first failure on this rank is the one reported, and it is copied to every other rank.
static __device__ __noinline__ void report_failure(const work_list_t &list, uint32_t failure) {
    const turn call(list);
    if (atomicCAS(&call.own_header().failure, 0, failure) != 0)
        return;
#pragma unroll 1
    for (int r = 0; r < call.ranks(); r++)
        if (r != call.rank() && !ptx::load_relaxed(call.failure_of(r)))
            ptx::store_relaxed(call.failure_of(r), failure);
}

// A GPU reads one line of host memory for one warp at a time, which takes over a microsecond. So
// only a long wait asks there, and only one of the rank's threads in each millisecond.
static __device__ __noinline__ bool wait_is_over(const work_list_t &list, int awaited,
                                                 uint64_t waited_ns) {
    constexpr uint64_t period_ns = 1 << 20;
    const list_head_t &head = list.head;
    const turn call(list);
    if (ptx::load_relaxed(&call.own_header().failure))
        return true;
    if (waited_ns < period_ns)
        return false;
    uint32_t failure = 0, *asked_at = &call.own_header().asked_at;
    const uint32_t last = ptx::load_relaxed(asked_at), now = ptx::nanoseconds() / period_ns;
    if (last != now && atomicCAS(asked_at, last, now) == last) {
        failure = ptx::load_relaxed(call.failure_of(head.rank));
        failure = failure ? failure : ptx::load_relaxed(&head.status->failure);
    }
    if (!failure && head.timeout_ns && waited_ns > head.timeout_ns)
        failure = failure_word(FAILED_TIMEOUT, call.named(head.rank), call.named(awaited), 0);
    if (failure)
        report_failure(list, failure);
    return failure != 0;
}

// Some word of the handshake of rank `from` differs from ours. The first that does is the one to
// report, since another count or type also makes another plan.
static __device__ __noinline__ uint32_t first_difference(const work_list_t &list, uint32_t epoch,
                                                         int from) {
    const turn call(list);
    const uint32_t *signature = call.shape().signature;
    const uint64_t *handshake = call.handshake(call.rank(), from, epoch);
    const uint64_t start = ptx::nanoseconds();
    for (uint32_t w = 0; w < SIGNATURE_WORDS;) {
        ptx::ll_word x = ptx::peek(&handshake[w]);
        if (x.epoch == epoch && x.word != signature[w])
            return failure_of_mismatch(w, call.named(call.rank()), signature[w], call.named(from),
                                       x.word);
        if (x.epoch == epoch)
            w++;
        else if (wait_is_over(list, from, ptx::nanoseconds() - start))
            break;
    }
    return failure_word(FAILED_MISMATCH, call.named(call.rank()), call.named(from), SIGN_PLAN);
}

// A peer whose handshake offers registered buffers may be reading and writing ours, so a failed
// call lasts until that peer has left it. A peer that has died never says so; hence the deadline.
// One that finished this call may have failed in the next, and then gives that one's epoch.
__device__ __forceinline__ void await_leaving(const turn &call, int peer, uint32_t epoch) {
    constexpr uint64_t patience_ns = 5000000000;
    uint32_t *left = &call.control(call.rank()).left[peer];
    ptx::ll_word registered =
        ptx::peek(call.handshake(call.rank(), peer, epoch) + HANDSHAKE_REGISTERED);
    if (registered.epoch != epoch || !registered.word)
        return;
    for (uint64_t start = ptx::nanoseconds();
         ptx::load_acquire(left) - epoch > 1 && ptx::nanoseconds() - start < patience_ns;)
        __nanosleep(10000);
    ptx::store_relaxed(left, epoch); // so that the calls behind this one do not wait too
}

// Every failed block fills the call's whole output. A block of ours that has not seen the failure
// is past its last wait, with one tile left to store: the pause lets that land first, and lets the
// failure reach the peers. The whole block calls this.
static __device__ __noinline__ void end_failed(const work_list_t &list, uint32_t epoch) {
    const turn call(list);
    const int peer = threadIdx.x;
    const bool shares_buffers = call.is_registered() && peer < call.ranks() && peer != call.rank();
    if (shares_buffers) // pairs with the acquire in the peer's await_leaving
        ptx::store_release(&call.control(peer).left[call.rank()], epoch);
    if (threadIdx.x == 0) {
        uint32_t *told = &list.head.status->failure;
        if (!ptx::load_relaxed(told))
            ptx::store_relaxed(told, ptx::load_relaxed(&call.own_header().failure));
        constexpr uint64_t pause_ns = 1000000;
        for (uint64_t start = ptx::nanoseconds(); ptx::nanoseconds() - start < pause_ns;)
            __nanosleep(10000);
    }
    __syncthreads();
    if (shares_buffers)
        await_leaving(call, peer, epoch);
    __syncthreads();
    poison(current_turn.output, current_turn.output_bytes, threadIdx.x, blockDim.x);
}

} // namespace redop
