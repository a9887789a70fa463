// A block's part in one call of a work list: where its data and its channel's scratch are.
#pragma once

// The pointers and packs of more ranks would not fit in registers.
#define REDOP_MOST_UNROLLED 8

#include "kernels/collective/abi.h"
#include "kernels/common/args.cuh"
#include "kernels/common/reduce.cuh"

namespace redop {

constexpr int MOST_RANKS = RANKS ? RANKS : MAX_PEERS;
constexpr bool HAS_FEW_RANKS = RANKS && RANKS <= REDOP_MOST_UNROLLED;
static_assert(MOST_RANKS <= MOST_KERNEL_RANKS);

// A protocol that has no use for registered buffers has a shorter handshake to run.
#ifdef REDOP_NEVER_DIRECT
constexpr bool MAY_BE_DIRECT = false;
#else
constexpr bool MAY_BE_DIRECT = true;
#endif

// The elements that one rank folds, in this rank's buffers.
struct shard {
    const char *in;
    char *out; // NULL if this rank does not receive their result.
    uint64_t count;
};

// The block's current turn, decoded once so that no later step follows the list's offsets.
struct decoded_turn {
    work_shape_t shape;
    kernel_args_t args;
    const uint8_t *args_by_value;
    channel_control_t *own_control;
    char *output;
    uint64_t output_bytes; // to fill after a failure, which a team leaves to its communicator
    uint32_t block;
    bool is_registered, is_first, is_last_of_block, is_last_call;
    struct {
        char *channel;
        shard owned;
        uint64_t remote[2]; // Its shard's input and output as it addresses them, if registered.
    } of[MOST_RANKS];
};

__shared__ decoded_turn current_turn;

class turn {
public:
    const work_list_t &list;

    __device__ __forceinline__ explicit turn(const work_list_t &of) : list(of) {}

    // The whole block calls this. It reads only the kernel's parameters.
    __device__ __forceinline__ void decode(uint32_t index) const {
        const turn_t own = record<turn_t>(head().turns_at)[index];
        const work_t &work = *record<work_t>(own.work_at);
        const work_shape_t &shape = *record<work_shape_t>(work.shape_at);
        if (threadIdx.x < ranks())
            decode_owner(work, shape, threadIdx.x);
        if (threadIdx.x == PEER_THREADS - 1) {
            const bool shares = shape.receiver != NO_RANK;
            const uint64_t count = is_receiver(shape, rank()) ? shape.count
                                   : shares                   ? 0
                                                              : range_of(shape, rank()).count;
            current_turn.shape = shape;
            current_turn.args = *record<kernel_args_t>(work.args_at);
            current_turn.args_by_value = record<uint8_t>(work.args_at + sizeof(kernel_args_t));
            current_turn.own_control = reinterpret_cast<channel_control_t *>(channel_in(
                head().own, on_host() ? sizeof(channel_control_t) : head().channel_bytes));
            current_turn.output = work.recv;
            current_turn.output_bytes = is_in_team() ? 0 : count * OUT_SIZE;
            current_turn.block = own.block;
            current_turn.is_registered = work.views_at[0] != 0;
            current_turn.is_first = index == 0;
            current_turn.is_last_of_block = index + gridDim.x >= head().turns;
            current_turn.is_last_call = index - own.block + shape.blocks == head().turns;
        }
        __syncthreads();
    }

    template <class Record>
    __device__ __forceinline__ const Record *record(uint32_t at) const {
        return reinterpret_cast<const Record *>(list.bytes + at);
    }

    __device__ __forceinline__ const list_head_t &head() const { return list.head; }
    __device__ __forceinline__ int rank() const { return head().rank; }
    __device__ __forceinline__ int ranks() const { return RANKS ? RANKS : head().ranks; }
    __device__ __forceinline__ bool on_host() const { return head().on_host; }
    __device__ __forceinline__ bool is_in_team() const { return head().all_ranks != ranks(); }
    // Failures name ranks as the whole communicator counts them.
    __device__ __forceinline__ uint32_t named(int r) const { return head().first_rank + r; }

    static __device__ __forceinline__ const work_shape_t &shape() { return current_turn.shape; }
    static __device__ __forceinline__ const kernel_args_t &args() { return current_turn.args; }
    static __device__ __forceinline__ uint32_t block() { return current_turn.block; }
    static __device__ __forceinline__ bool is_registered() {
        return MAY_BE_DIRECT && current_turn.is_registered;
    }
    static __device__ __forceinline__ bool shares_results() { return shape().receiver != NO_RANK; }
    static __device__ __forceinline__ bool receives(int r) { return is_receiver(shape(), r); }
    static __device__ __forceinline__ shard shard_of(int r) { return current_turn.of[r].owned; }

    // The k-th rank after this one. Starting there spreads the ranks over the links.
    __device__ __forceinline__ int neighbour(int k) const {
        return rank() + k - (rank() + k >= ranks() ? ranks() : 0);
    }

    __device__ __forceinline__ char *scratch(int r) const {
        return head().scratch + r * head().scratch_stride;
    }

    // Where rank r is told of a failure. In peer memory, this rank's is the one in own_header.
    __device__ __forceinline__ uint32_t *failure_of(int r) const {
        return &reinterpret_cast<scratch_header_t *>(scratch(r))->failure;
    }

    __device__ __forceinline__ scratch_header_t &own_header() const {
        return *reinterpret_cast<scratch_header_t *>(head().own);
    }

    static __device__ __forceinline__ channel_control_t &own_control() {
        return *current_turn.own_control;
    }

    static __device__ __forceinline__ channel_control_t &control(int r) {
        return *reinterpret_cast<channel_control_t *>(current_turn.of[r].channel);
    }

    // The next two are where `sender`'s words for the call of this epoch lie in rank r's scratch.
    __device__ __forceinline__ uint64_t *handshake(int r, int sender, uint32_t epoch) const {
        return reinterpret_cast<uint64_t *>(&control(r) + 1) +
               (epoch % 2 * ranks() + sender) * HANDSHAKE_WORDS;
    }

    __device__ __forceinline__ char *lines(int r, int sender, uint32_t epoch) const {
        return past_lines(r, epoch % 2 * ranks() + sender);
    }

    __device__ __forceinline__ char *staging(int r) const { return past_lines(r, 2 * ranks()); }

private:
    static __device__ __forceinline__ bool is_receiver(const work_shape_t &shape, int r) {
        return shape.receiver == EVERY_RANK || shape.receiver == r;
    }

    __device__ __forceinline__ shard_t range_of(const work_shape_t &shape, int owner) const {
        return shape.shards_at ? record<shard_t>(shape.shards_at)[owner]
                               : ::shard_of(&shape, owner, ranks());
    }

    __device__ __forceinline__ char *channel_in(char *scratch, uint32_t channel_bytes) const {
        uint32_t channel = head().first_channel + blockIdx.x;
        channel -= channel >= head().channels ? head().channels : 0;
        return scratch + sizeof(scratch_header_t) + uint64_t{channel} * channel_bytes;
    }

    __device__ __forceinline__ char *past_lines(int r, uint32_t buffers) const {
        return current_turn.of[r].channel +
               (bytes_before_lines(ranks()) + buffers * head().line_bytes);
    }

    __device__ __forceinline__ void decode_owner(const work_t &work, const work_shape_t &shape,
                                                 int owner) const {
        const shard_t range = range_of(shape, owner);
        const bool keeps_own = shape.receiver == NO_RANK && owner == rank();
        const char *in = work.send + range.first * IN_SIZE;
        char *out = range.count == 0             ? nullptr
                    : is_receiver(shape, rank()) ? work.recv + range.first * OUT_SIZE
                    : keeps_own                  ? work.recv
                                                 : nullptr;
        auto remote = [&](const char *ours, uint32_t view_at) {
            return MAY_BE_DIRECT && ours && view_at
                       ? reinterpret_cast<uint64_t>(ours) + record<uint64_t>(view_at)[owner]
                       : 0;
        };
        current_turn.of[owner] = {channel_in(scratch(owner), head().channel_bytes),
                                  {in, out, range.count},
                                  {remote(in, work.views_at[0]), remote(out, work.views_at[1])}};
    }
};

} // namespace redop
