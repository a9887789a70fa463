// What the LL and Simple kernels do around the data: the handshake, waits with a deadline, and
// failure. docs/protocol.md has the timelines, and kernels/abi.h draws the scratch.
#pragma once

#include "kernels/common/args.cuh"
#include "kernels/common/reduce.cuh"

namespace redop {

constexpr int MOST_RANKS = RANKS ? RANKS : MAX_PEERS;

struct peer_table {
    peer_entry_t of[MOST_RANKS];
};

__device__ __forceinline__ int ranks_of(const peer_params_t &p) { return RANKS ? RANKS : p.ranks; }

constexpr int ARGS_WORDS = op_parts::has_args ? (sizeof(op_args) + 3) / 4 : 0;
constexpr int USED_HANDSHAKE_WORDS = HANDSHAKE_ARGS + ARGS_WORDS;

// A general kernel sends and awaits the same words as one that is compiled for the op.
__device__ __forceinline__ int handshake_words(const peer_params_t &p) {
    return IS_GENERAL ? HANDSHAKE_ARGS + (p.args.bytes + 3) / 4 : USED_HANDSHAKE_WORDS;
}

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

__device__ __forceinline__ uint32_t *failure_of(const peer_entry_t &rank) {
    return &reinterpret_cast<scratch_header_t *>(rank.scratch)->failure;
}

__device__ __forceinline__ block_control_t &control_of(const peer_params_t &p,
                                                       const peer_entry_t &rank) {
    return *reinterpret_cast<block_control_t *>(rank.scratch + sizeof(scratch_header_t) +
                                                uint64_t{blockIdx.x} * p.block_bytes);
}

// The first failure on this rank is the one reported, and it is copied to every other rank.
static __device__ __noinline__ void report_failure(const peer_params_t &p, const peer_table &peers,
                                                   uint32_t failure) {
    if (atomicCAS(failure_of(peers.of[p.rank]), 0, failure) == 0)
        for (int r = 0; r < ranks_of(p); r++)
            if (r != p.rank && !ptx::load_relaxed(failure_of(peers.of[r])))
                ptx::store_relaxed(failure_of(peers.of[r]), failure);
}

static __device__ __noinline__ bool wait_is_over(const peer_params_t &p, const peer_table &peers,
                                                 int awaited, uint64_t waited_ns) {
    if (ptx::load_relaxed(failure_of(peers.of[p.rank])))
        return true;
    // The host's word is across the bus: ask only during a long wait, and for a warp at once.
    constexpr uint64_t long_wait_ns = 1000000;
    if (waited_ns < long_wait_ns)
        return false;
    uint32_t failure = ptx::load_relaxed(&p.status->failure);
    if (!failure && p.timeout_ns && waited_ns > p.timeout_ns)
        failure = failure_word(FAILED_TIMEOUT, p.rank, awaited, 0);
    if (failure)
        report_failure(p, peers, failure);
    return failure != 0;
}

// The first rank whose arguments are not rank 0's, or 0.
__device__ __forceinline__ int rank_with_other_args(const peer_params_t &p,
                                                    const handshake_t *handshakes) {
    int other = 0;
#pragma unroll 1
    for (int w = HANDSHAKE_ARGS; w < handshake_words(p) && !other; w++)
        for (int r = ranks_of(p) - 1; r > 0; r--)
            other = handshakes[r].word[w] != handshakes[0].word[w] ? r : other;
    return other;
}

// Some word of this rank's handshake differs from ours. The first that does is the one to report,
// since another count or type also makes another plan.
static __device__ __noinline__ uint32_t first_difference(const peer_params_t &p,
                                                         const peer_table &peers, uint32_t epoch,
                                                         int from) {
    const uint64_t *handshake = control_of(p, peers.of[p.rank]).handshake[epoch % 2][from];
    const uint64_t start = ptx::nanoseconds();
    for (uint32_t w = 0; w < SIGNATURE_WORDS;) {
        ptx::ll_word x = ptx::peek(&handshake[w]);
        if (x.epoch == epoch && x.word != p.signature[w])
            return failure_of_mismatch(w, p.rank, p.signature[w], from, x.word);
        if (x.epoch == epoch)
            w++;
        else if (wait_is_over(p, peers, from, ptx::nanoseconds() - start))
            break;
    }
    return failure_word(FAILED_MISMATCH, p.rank, from, SIGN_PLAN);
}

// A peer whose handshake offers registered buffers may be reading and writing ours, so a failed
// call lasts until that peer has left it. A peer that has died never says so; hence the deadline.
__device__ __forceinline__ void await_leaving(block_control_t &own, int peer, uint32_t epoch) {
    constexpr uint64_t patience_ns = 5000000000;
    ptx::ll_word registered = ptx::peek(&own.handshake[epoch % 2][peer][HANDSHAKE_REGISTERED]);
    if (registered.epoch != epoch || !registered.word)
        return;
    for (uint64_t start = ptx::nanoseconds();
         ptx::load_acquire(&own.left[peer]) != epoch && ptx::nanoseconds() - start < patience_ns;)
        __nanosleep(10000);
    ptx::store_relaxed(&own.left[peer], epoch); // so that the calls behind this one do not wait too
}

class peer_call {
public:
    const peer_params_t &p;
    const peer_table &peers;
    uint32_t epoch;
    bool failed; // as far as this thread knows

    __device__ __forceinline__ peer_call(const peer_params_t &params, const peer_table &table)
        : p(params), peers(table), epoch(control(p.rank).calls + 1), failed(has_failed()) {}

    __device__ __forceinline__ bool has_failed() const {
        return ptx::load_relaxed(failure_of(peers.of[p.rank])) != 0;
    }

    __device__ __forceinline__ block_control_t &control(int rank) const {
        return control_of(p, peers.of[rank]);
    }

    __device__ __forceinline__ int ranks() const { return ranks_of(p); }

    // Where `sender`'s LL data for this call lies in `rank`'s scratch.
    __device__ __forceinline__ char *lines(int rank, int sender) const {
        return reinterpret_cast<char *>(&control(rank) + 1) +
               (epoch % 2 * ranks() + sender) * p.line_bytes;
    }

    __device__ __forceinline__ char *staging(int rank) const {
        return reinterpret_cast<char *>(&control(rank) + 1) + 2 * ranks() * p.line_bytes;
    }

    // The k-th rank after this one. Starting there spreads the ranks over the links.
    __device__ __forceinline__ int neighbour(int k) const {
        return p.rank + k - (p.rank + k >= ranks() ? ranks() : 0);
    }

    // Spins until `missing()`, which names a rank that has not delivered, is negative.
    template <class Missing>
    __device__ __forceinline__ void await(const Missing &missing) {
        uint64_t start = 0;
        for (uint32_t spins = 1; !failed; spins++) {
            int rank = missing();
            if (rank < 0)
                return;
            if (spins % 128 == 0) {
                uint64_t now = ptx::nanoseconds();
                start = start && start <= now ? start : now;
                failed = wait_is_over(p, peers, rank, now - start);
            }
        }
    }

    // Two buffers are enough for handshakes and for LL data. A rank starts call e + 2 only after it
    // has every rank's handshake for call e + 1, and those ranks have then finished call e.
    __device__ __forceinline__ void send_handshake(handshake_t *handshakes,
                                                   const op_args &by_value) {
        const int words = handshake_words(p);
        for (int i = from_the_back(); i < ranks() * words && !failed; i += blockDim.x) {
            int to = i / words, w = i % words;
            ptx::ll_word x = {handshake_word(to, w, by_value), epoch};
            void *slot = &control(to).handshake[epoch % 2][p.rank][w];
            if (to == p.rank)
                handshakes[to].word[w] = x.word;
            else if (p.registered) // pairs with peek_acquire, before which no peer uses our buffers
                ptx::send_release(slot, x);
            else
                ptx::send(slot, x);
            // A peer that has failed either sees this word and waits for us, or is seen here.
            if (p.registered && w == HANDSHAKE_REGISTERED)
                failed = has_failed();
        }
    }

    // The whole block calls this. Afterwards `handshakes` is complete, or every thread has failed.
    __device__ __forceinline__ void await_handshakes(handshake_t *handshakes) {
        receive_handshakes(handshakes);
        check_handshakes(handshakes);
    }

    // The two halves of await_handshakes. A wait for data between them cannot hang on a mismatch,
    // because the first half has already reported it.
    __device__ __forceinline__ void receive_handshakes(handshake_t *handshakes) {
        const int words = handshake_words(p);
        for (int i = from_the_back(); i < ranks() * words; i += blockDim.x) {
            int from = i / words, w = i % words;
            if (from == p.rank)
                continue;
            const void *slot = &control(p.rank).handshake[epoch % 2][from][w];
            ptx::ll_word x;
            await([&] {
                x = p.registered ? ptx::peek_acquire(slot) : ptx::peek(slot);
                return x.epoch == epoch ? -1 : from;
            });
            handshakes[from].word[w] = x.word;
            if (!failed && (w < SIGNATURE_WORDS ? x.word != p.signature[w]
                                                : w == HANDSHAKE_PLAN && x.word != p.plan))
                fail(first_difference(p, peers, epoch, from));
        }
    }

    __device__ __forceinline__ void check_handshakes(const handshake_t *handshakes) {
        failed = __syncthreads_or(failed);
        if (ARGS_WORDS > 0 && p.compares_args && !failed)
            if (int other = rank_with_other_args(p, handshakes))
                fail(failure_word(FAILED_MISMATCH, 0, other, SIGN_SHARED_ARGS));
        if (!failed && is_zero_divisor(p.args, *handshakes[p.rank].args()))
            fail(failure_of_rank(FAILED_ZERO_DIVISOR, p.rank));
    }

    __device__ __forceinline__ op_functor functor(const handshake_t *handshakes) const {
        return op_functor(p, ranks(),
                          op_parts::has_args && p.args.given ? handshakes[p.rank].args() : nullptr);
    }

    // The next kernel may start only after the handshake, which shows that the other ranks' blocks
    // are running and cannot be kept out. It starts late, because its waiting blocks hold
    // multiprocessors.
    __device__ __forceinline__ void let_next_start() const { ptx::admit_next_kernel(); }

    // The whole block calls this as the kernel's last step.
    __device__ __forceinline__ void end() const {
        if (__syncthreads_or(failed))
            return end_failed(p, peers, epoch);
        if (p.registered && threadIdx.x < ranks()) // the last barrier has ordered our accesses
            ptx::store_relaxed(&control(threadIdx.x).left[p.rank], epoch);
        if (epoch % (1U << 30) < 2)
            refresh_flags();
        if (threadIdx.x == 0)
            control(p.rank).calls = epoch;
    }

private:
    // Handshakes go to the threads that a small message leaves idle.
    static __device__ __forceinline__ int from_the_back() { return blockDim.x - 1 - threadIdx.x; }

    __device__ __forceinline__ void fail(uint32_t failure) {
        report_failure(p, peers, failure);
        failed = true;
    }

    __device__ __forceinline__ uint32_t handshake_word(int to, int w,
                                                       const op_args &by_value) const {
        if (w < SIGNATURE_WORDS)
            return p.signature[w];
        if (w < HANDSHAKE_ADDRESSES)
            return w == HANDSHAKE_PLAN ? p.plan : p.registered;
        if (w < HANDSHAKE_ARGS)
            return reinterpret_cast<const uint32_t *>(peers.of[to].remote)[w - HANDSHAKE_ADDRESSES];
        const uint32_t bytes = IS_GENERAL ? p.args.bytes : sizeof(op_args);
        uint32_t word = 0;
        for (uint32_t b = 0, at = 4 * (w - HANDSHAKE_ARGS); b < 4 && at < bytes; b++, at++)
            word |= uint32_t{p.args.device ? device_args_byte(p.args, p.args.device, at)
                                           : reinterpret_cast<const uint8_t *>(&by_value)[at]}
                    << 8 * b;
        return word;
    }

    // A flag left alone for 2^32 calls would pass for new. So every 2^30 calls, each buffer's flags
    // are set to an epoch that has just gone by. No peer writes this buffer before our next call.
    __device__ __forceinline__ void refresh_flags() const {
        auto *handshake = reinterpret_cast<uint32_t *>(control(p.rank).handshake[epoch % 2]);
        for (uint32_t i = threadIdx.x; i < 2 * MAX_PEERS * HANDSHAKE_WORDS; i += blockDim.x)
            handshake[i] = epoch;
        auto *data = reinterpret_cast<uint32_t *>(lines(p.rank, 0));
        for (uint32_t i = threadIdx.x; i < ranks() * p.line_bytes / 4; i += blockDim.x)
            data[i] = epoch;
        __threadfence_system(); // before the handshake that lets peers write here again
    }

    // Every failed block fills the whole output. A block of ours that has not seen the failure is
    // past its last wait, with one tile left to store: the pause lets that land first, and lets the
    // failure reach the peers.
    static __device__ __noinline__ void end_failed(const peer_params_t &p, const peer_table &peers,
                                                   uint32_t epoch) {
        const int peer = threadIdx.x;
        const bool shares_buffers = p.registered && peer < ranks_of(p) && peer != p.rank;
        if (shares_buffers) // pairs with the acquire in the peer's await_leaving
            ptx::store_release(&control_of(p, peers.of[peer]).left[p.rank], epoch);
        if (threadIdx.x == 0) {
            if (!ptx::load_relaxed(&p.status->failure))
                ptx::store_relaxed(&p.status->failure,
                                   ptx::load_relaxed(failure_of(peers.of[p.rank])));
            constexpr uint64_t pause_ns = 1000000;
            for (uint64_t start = ptx::nanoseconds(); ptx::nanoseconds() - start < pause_ns;)
                __nanosleep(10000);
        }
        __syncthreads();
        if (shares_buffers)
            await_leaving(control_of(p, peers.of[p.rank]), peer, epoch);
        __syncthreads();
        poison(p.output, p.output_bytes, threadIdx.x, blockDim.x);
    }
};

// A kernel calls this before it touches memory, because it may have been launched early.
__device__ __forceinline__ peer_call begin_call(const peer_params_t &p, const peer_table &peers) {
    ptx::await_previous_kernel();
    return peer_call(p, peers);
}

} // namespace redop
