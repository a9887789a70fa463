// The body of every peer kernel, and what it does around a protocol's data: the handshake, and
// waits with a deadline. docs/protocol.md has the timelines, and abi.h draws the scratch.
#pragma once

#include "kernels/collective/failure.cuh"

namespace redop {

constexpr int ARGS_WORDS = op_parts::has_args ? (sizeof(op_args) + 3) / 4 : 0;
constexpr int USED_HANDSHAKE_WORDS = HANDSHAKE_ARGS + ARGS_WORDS;

// What a rank tells each other rank at the start of a call, as it lands in shared memory.
struct alignas(16) handshake_t {
    uint32_t word[USED_HANDSHAKE_WORDS];

    __device__ const op_args *args() const {
        return reinterpret_cast<const op_args *>(word + HANDSHAKE_ARGS);
    }
    __device__ char *address(int which) const {
        return reinterpret_cast<char *const *>(word + HANDSHAKE_ADDRESSES)[which];
    }
};

__shared__ handshake_t handshakes[MOST_RANKS];

class peer_call : public turn {
public:
    const uint32_t epoch;
    bool failed; // as far as this thread knows

    __device__ __forceinline__ explicit peer_call(const work_list_t &of)
        : turn(of), epoch(own_control().calls + 1), failed(has_failed()) {}

    __device__ __forceinline__ bool has_failed() const {
        return ptx::load_relaxed(&own_header().failure) != 0;
    }

    __device__ __forceinline__ void fail(uint32_t failure) {
        report_failure(list, failure);
        failed = true;
    }

    // Spins until `missing()`, which names a rank that has not delivered, is negative.
    template <class Missing>
    __device__ __forceinline__ void await(const Missing &missing) {
        uint64_t start = 0;
        for (uint32_t spins = 1; !failed; spins++) {
            int awaited = missing();
            if (awaited < 0)
                return;
            if (spins % 128 == 0) {
                uint64_t now = ptx::nanoseconds();
                start = start && start <= now ? start : now;
                failed = wait_is_over(list, awaited, now - start);
            }
        }
    }

    // Two buffers are enough for handshakes and for LL data. A rank starts call e + 2 only after it
    // has every rank's handshake for call e + 1, and those ranks have then finished call e.
    __device__ __forceinline__ void send_handshake() {
        const int threads = handshake_threads();
        for (int i = from_the_back(); i < ranks() * threads && !failed; i += blockDim.x) {
            int to = i / threads, w = i % threads;
            if (w >= handshake_words())
                continue;
            ptx::ll_word x = {handshake_word(to, w), epoch};
            void *slot = handshake(to, rank(), epoch) + w;
            if (to == rank())
                handshakes[to].word[w] = x.word;
            else if (is_registered()) // pairs with peek_acquire; no peer uses our buffers before
                ptx::send_release(slot, x);
            else
                ptx::send(slot, x);
            // A peer that has failed either sees this word and waits for us, or is seen here.
            if (is_registered() && w == HANDSHAKE_REGISTERED)
                failed = has_failed();
        }
    }

    // The whole block calls this. Afterwards `handshakes` is complete, or every thread has failed.
    __device__ __forceinline__ void await_handshakes() {
        receive_handshakes();
        check_handshakes();
    }

    // The two halves of await_handshakes. A wait for data between them cannot hang on a mismatch,
    // because the first half has already reported it.
    __device__ __forceinline__ void receive_handshakes() {
        const int threads = handshake_threads();
        // A rank that comes late would find all that it waits for, though its peers have given up.
        const bool asks = on_host() && current_turn.is_first && from_the_back() == 0;
        const uint32_t told = asks ? ptx::load_relaxed(failure_of(rank())) : 0;
        for (int i = from_the_back(); i < ranks() * threads; i += blockDim.x) {
            int from = i / threads, w = i % threads;
            if (from == rank() || w >= handshake_words())
                continue;
            const void *slot = handshake(rank(), from, epoch) + w;
            ptx::ll_word x;
            await([&] {
                x = is_registered() ? ptx::peek_acquire(slot) : ptx::peek(slot);
                return x.epoch == epoch ? -1 : from;
            });
            handshakes[from].word[w] = x.word;
            if (!failed && (w < SIGNATURE_WORDS ? x.word != shape().signature[w]
                                                : w == HANDSHAKE_PLAN && x.word != shape().plan))
                fail(first_difference(list, epoch, from));
        }
        if (told)
            fail(told);
    }

    __device__ __forceinline__ void check_handshakes() {
        failed = __syncthreads_or(failed);
        if (ARGS_WORDS > 0 && shape().compares_args && !failed)
            if (int other = rank_with_other_args())
                fail(failure_word(FAILED_MISMATCH, named(0), named(other), SIGN_SHARED_ARGS));
        if (!failed && is_zero_divisor(args(), *handshakes[rank()].args()))
            fail(failure_of_rank(FAILED_ZERO_DIVISOR, named(rank())));
    }

    // This rank's arguments, or NULL if the caller gave none.
    __device__ __forceinline__ const op_args *given_args() const {
        return op_parts::has_args && args().given ? handshakes[rank()].args() : nullptr;
    }

    // The same before the handshakes are complete, if they fit one word.
    __device__ __forceinline__ op_args own_args() const {
        const uint32_t word =
            op_parts::prepare_takes_args ? handshake_word(rank(), HANDSHAKE_ARGS) : 0;
        op_args args = {};
        memcpy(&args, &word, min(sizeof args, sizeof word));
        return args;
    }

    __device__ __forceinline__ op_functor functor() const {
#if REDOP_GENERAL
        return op_functor(head().general_op, head().all_ranks, given_args());
#else
        return IS_SUBTREE ? op_functor(head().all_ranks, given_args(), head().first_rank)
                          : op_functor(ranks(), given_args());
#endif
    }

    // The next kernel may start only after the handshake, which shows that the other ranks' blocks
    // are running and cannot be kept out. It starts late, because its waiting blocks hold
    // multiprocessors.
    __device__ __forceinline__ void let_next_start() const {
        if (current_turn.is_last_of_block)
            ptx::admit_next_kernel();
    }

    // The whole block calls this as the call's last step.
    __device__ __forceinline__ void end() const {
        if (__syncthreads_or(failed))
            return end_failed(list, epoch);
        if (is_registered() && threadIdx.x < ranks()) // the last barrier has ordered our accesses
            ptx::store_relaxed(&control(threadIdx.x).left[rank()], epoch);
        if (epoch % (1U << 30) < 2)
            refresh_flags(list, epoch);
        if (threadIdx.x == 0)
            own_control().calls = epoch;
    }

private:
    // Handshakes go to the threads that a small message leaves idle.
    static __device__ __forceinline__ int from_the_back() { return blockDim.x - 1 - threadIdx.x; }

    // A general kernel sends and awaits the same words as one that is compiled for the op.
    __device__ __forceinline__ int handshake_words() const {
        return IS_GENERAL ? HANDSHAKE_ARGS + (args().bytes + 3) / 4 : USED_HANDSHAKE_WORDS;
    }

    // The words of one cache line go to one warp, which reads them at once.
    __device__ __forceinline__ int handshake_threads() const {
        return (handshake_words() + 15) / 16 * 16;
    }

    __device__ __forceinline__ uint32_t handshake_word(int to, int w) const {
        if (w < SIGNATURE_WORDS)
            return shape().signature[w];
        if (w < HANDSHAKE_ADDRESSES)
            return w == HANDSHAKE_PLAN ? shape().plan : is_registered();
        if (w < HANDSHAKE_ARGS)
            return MAY_BE_DIRECT
                       ? current_turn.of[to].remote[(w - HANDSHAKE_ADDRESSES) / 2] >> w % 2 * 32
                       : 0;
        const uint32_t bytes = IS_GENERAL ? args().bytes : sizeof(op_args);
        uint32_t word = 0;
        for (uint32_t b = 0, at = 4 * (w - HANDSHAKE_ARGS); b < 4 && at < bytes; b++, at++)
            word |= uint32_t{args().device ? device_args_byte(args(), args().device, at)
                                           : current_turn.args_by_value[at]}
                    << 8 * b;
        return word;
    }

    // The first rank whose arguments are not rank 0's, or 0.
    __device__ __forceinline__ int rank_with_other_args() const {
        int other = 0;
#pragma unroll 1
        for (int w = HANDSHAKE_ARGS; w < handshake_words() && !other; w++)
            for (int r = ranks() - 1; r > 0; r--)
                other = handshakes[r].word[w] != handshakes[0].word[w] ? r : other;
        return other;
    }

    // A flag left alone for 2^32 calls would pass for new. So every 2^30 calls, each buffer's flags
    // are set to an epoch that has just gone by. No peer writes this buffer before our next call.
    static __device__ __noinline__ void refresh_flags(const work_list_t &list, uint32_t epoch) {
        const turn call(list);
        auto *words = reinterpret_cast<uint32_t *>(call.handshake(call.rank(), 0, epoch));
        for (uint32_t i = threadIdx.x; i < 2 * call.ranks() * HANDSHAKE_WORDS; i += blockDim.x)
            words[i] = epoch;
        auto *data = reinterpret_cast<uint32_t *>(call.lines(call.rank(), 0, epoch));
        for (uint32_t i = threadIdx.x; i < call.ranks() * list.head.line_bytes / 4; i += blockDim.x)
            data[i] = epoch;
        __threadfence_system(); // before the handshake that lets peers write here again
    }
};

template <auto Protocol, class... Preloaded>
__device__ __forceinline__ void run_turn(const work_list_t &list, const Preloaded &...preloaded) {
    peer_call call(list);
    Protocol(call, preloaded...);
    call.end();
}

// A block takes its channel's turns one after another, and each is a whole call of the protocol.
// After a failure the later ones only fill their outputs. What is `Preloaded` is made before the
// epoch is read, so that its loads do not wait for that one.
template <auto Protocol, class... Preloaded>
__device__ __forceinline__ void run_list(const work_list_t &list) {
    const turn current(list);
    current.decode(blockIdx.x);
    ptx::await_previous_kernel(); // The kernel may have been launched early.
#pragma unroll 1
    for (uint32_t next = blockIdx.x + gridDim.x;; next += gridDim.x) {
        run_turn<Protocol>(list, Preloaded(current)...);
        if (next >= list.head.turns)
            return;
        __syncthreads(); // The next turn replaces this one, and reads the epoch that it has stored.
        current.decode(next);
    }
}

} // namespace redop
