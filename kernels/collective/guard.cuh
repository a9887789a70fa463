// What goes before and after the messages of a call on the nccl path. transport/nccl/letters.h says
// why.
#pragma once

#include "kernels/collective/guard_abi.h"
#include "kernels/common/access.cuh"
#include "kernels/common/args.cuh"

namespace redop {

__device__ __forceinline__ void fail_once(host_status_t *status, uint32_t failure) {
    if (!ptx::load_relaxed(&status->failure))
        ptx::store_relaxed(&status->failure, failure);
}

__shared__ letter_head_t head;
__shared__ uint32_t checksum[2];
constexpr uint32_t HEAD_WORDS = sizeof head / 4, CHECKED_WORDS = HEAD_WORDS - 2;

__device__ __forceinline__ uint64_t mixed(uint64_t bits, uint64_t place) {
    uint64_t x = (bits + place * 0x9e3779b97f4a7c15ULL) * 0xd6e8feb86659fd93ULL;
    x = (x ^ x >> 32) * 0xbf58476d1ce4e5b9ULL;
    return x ^ x >> 32;
}

// A thread block's letter.
class letter {
public:
    __device__ __forceinline__ explicit letter(const mail_t &mail)
        : mail_(mail), plan_(mail.is_for_all || !exists()
                                 ? letter_plan_t{static_cast<uint16_t>(blockIdx.x), 0, 0}
                                 : mail.letters[blockIdx.x]) {
        if (threadIdx.x < 2)
            checksum[threadIdx.x] = 0;
    }

    __device__ __forceinline__ bool exists() const { return blockIdx.x < mail_.letter_count; }
    __device__ __forceinline__ uint32_t peer() const { return mail_.peers[plan_.box]; }
    __device__ __forceinline__ uint32_t *words() const {
        return reinterpret_cast<uint32_t *>(mail_.boxes + size_t{plan_.box} * mail_.letter_bytes);
    }

    // Sums `head` and the pieces into `checksum`, and copies those that the letter holds into it or
    // out of it. The whole block calls this.
    __device__ __forceinline__ void sum_and_copy(bool opens) const {
        constexpr int unroll = 4;
        uint64_t sum = threadIdx.x < CHECKED_WORDS
                           ? mixed(reinterpret_cast<uint32_t *>(&head)[threadIdx.x],
                                   ~threadIdx.x + (uint64_t{mail_.step} << 32))
                           : 0;
        for (uint32_t p = plan_.first_piece; p < plan_.end_piece; p++) {
            const piece_t piece = mail_.pieces[p];
            const bool fits = letter_holds_data(&mail_, plan_);
            char *inside = reinterpret_cast<char *>(words()) + sizeof head + piece.offset;
            const char *from = opens && fits ? inside : piece.at;
#pragma unroll 1
            for (uint32_t start = 16 * threadIdx.x; start < piece.bytes;
                 start += 16 * unroll * GUARD_THREADS) {
                pack<uint64_t, 2> x[unroll] = {};
#pragma unroll
                for (uint32_t u = 0, at = start; u < unroll; u++, at += 16 * GUARD_THREADS)
                    if (at < piece.bytes)
                        x[u] = load_any<pack<uint64_t, 2>>(from + at, piece.bytes - at);
#pragma unroll
                for (uint32_t u = 0, at = start; u < unroll && at < piece.bytes;
                     u++, at += 16 * GUARD_THREADS) {
                    sum += mixed(x[u].lane[0], piece.offset + at) +
                           mixed(x[u].lane[1], piece.offset + at + 8);
                    if (fits)
                        store_any((opens ? piece.at : inside) + at, x[u], piece.bytes - at);
                }
            }
        }
        atomicAdd(&checksum[0], static_cast<uint32_t>(sum));
        atomicAdd(&checksum[1], static_cast<uint32_t>(sum >> 32));
        __syncthreads();
    }

    __device__ __forceinline__ void fail(uint32_t failure) const {
        if (failure && atomicCAS(&mail_.state->failure, 0, failure) == 0)
            fail_once(mail_.status, failure);
    }

private:
    const mail_t &mail_;
    const letter_plan_t plan_;
};

// Completes the host's record with what only the device knows. The whole block calls this.
__device__ __forceinline__ void write_head(const mail_t &mail) {
    const kernel_args_t &args = mail.args;
    if (const uint32_t i = threadIdx.x; i < sizeof head.record)
        reinterpret_cast<char *>(&head)[i] = args.device && i < args.bytes
                                                 ? device_args_byte(args, args.device, i)
                                                 : reinterpret_cast<const char *>(&mail.record)[i];
    __syncthreads();
    if (threadIdx.x == 0) {
        const uint32_t edges = mail.state->call_edges, known = mail.state->failure;
        // The team's word may only tell of a member that aborted when it was done. A kernel of ours
        // that fails also tells the host, which is slower to ask.
        const bool asks =
            mail.is_vote || (mail.team_failure && ptx::load_relaxed(mail.team_failure));
        const uint32_t on_host = asks ? ptx::load_relaxed(&mail.status->failure) : 0;
        uint64_t divisor;
        memcpy(&divisor, head.record.args, sizeof divisor);
        const bool is_zero = args.required_bits && !(divisor & args.required_bits);
        head.record.word[SIGN_SHARED_ARGS] =
            mail.compares_args ? digest_of_args(head.record.args, args.bytes) : 0;
        head.record.number = edges + 1;
        head.failure = known     ? known
                       : on_host ? on_host
                       : is_zero ? failure_of_rank(FAILED_ZERO_DIVISOR, mail.rank)
                                 : 0;
    }
    __syncthreads();
}

__device__ __forceinline__ void keep_record(const mail_t &mail, uint32_t rank) {
    if (threadIdx.x < sizeof head.record / 4)
        reinterpret_cast<uint32_t *>(&mail.records[rank])[threadIdx.x] =
            reinterpret_cast<uint32_t *>(&head)[threadIdx.x];
}

} // namespace redop

extern "C" __global__ void __launch_bounds__(GUARD_THREADS)
    redop_seal_letters(const __grid_constant__ mail_t mail) {
    using namespace redop;
    const letter own(mail);
    ptx::await_previous_kernel();
    write_head(mail);
    if (blockIdx.x == 0)
        keep_record(mail, mail.rank);
    if (blockIdx.x == 0 && threadIdx.x == 0) {
        ptx::store_relaxed(&mail.status->call_edges, head.record.number);
        own.fail(head.failure);
    }
    if (!own.exists())
        return;
    own.sum_and_copy(false);
    if (const uint32_t i = threadIdx.x; i < HEAD_WORDS)
        own.words()[i] = i < CHECKED_WORDS ? reinterpret_cast<uint32_t *>(&head)[i]
                                           : checksum[i - CHECKED_WORDS];
}

extern "C" __global__ void __launch_bounds__(GUARD_THREADS)
    redop_open_letters(const __grid_constant__ mail_t mail) {
    using namespace redop;
    const letter own(mail);
    ptx::await_previous_kernel();
    if (threadIdx.x < HEAD_WORDS)
        reinterpret_cast<uint32_t *>(&head)[threadIdx.x] = own.words()[threadIdx.x];
    __syncthreads();
    keep_record(mail, own.peer());
    own.sum_and_copy(true);
    if (threadIdx.x == 0) {
        const call_record_t *record = &mail.records[mail.rank];
        const bool is_whole = head.record.number == record->number &&
                              head.checksum[0] == checksum[0] && head.checksum[1] == checksum[1];
        own.fail(failure_in_letter(record, mail.rank, &head, own.peer()));
        own.fail(is_whole ? 0 : failure_of_rank(FAILED_ELSEWHERE, mail.rank));
    }
}

// One block, so that all of the output gets the same verdict.
extern "C" __global__ void __launch_bounds__(GUARD_THREADS)
    redop_close_call(const __grid_constant__ closing_t call) {
    using namespace redop;
    ptx::await_previous_kernel();
    const bool failed = threadIdx.x == 0 && ptx::load_relaxed(&call.status->failure);
    if (threadIdx.x == 0 && call.state)
        ptx::store_relaxed(&call.status->call_edges, call.state->call_edges += 2);
    if (__syncthreads_or(failed))
        poison(call.output, call.bytes, threadIdx.x, blockDim.x);
}

// Slices of the calls' rows are dealt to the blocks' quarters, so that short ones keep all busy.
extern "C" __global__ void __launch_bounds__(GUARD_THREADS)
    redop_copy_fused(const __grid_constant__ fusion_copy_t copy) {
    constexpr uint32_t threads = GUARD_THREADS / 4, slice = 8192;
    const uint32_t quarters = 4 * gridDim.x;
    redop::ptx::await_previous_kernel();
    for (uint32_t call = 0, i = 4 * blockIdx.x + threadIdx.x / threads; call < copy.calls; call++) {
        const piece_t piece = copy.pieces[call];
        const uint32_t slices = (piece.bytes + slice - 1) / slice;
        for (; i < slices * copy.rows; i += quarters) {
            const uint32_t row = i / slices, at = i % slices * slice;
            char *own = piece.at + row * piece.bytes + at;
            char *fused = copy.fused + row * copy.row_bytes + piece.offset + at;
            redop::copy_loose(copy.unpacks ? own : fused, copy.unpacks ? fused : own,
                              min(piece.bytes - at, slice), threadIdx.x % threads, threads);
        }
        i -= slices * copy.rows;
    }
}
