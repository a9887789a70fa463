// The Simple protocol through host memory, with this rank's CPU folding its shard. The inputs of
// the other ranks then never cross this rank's link. To them it is a rank like any other. The
// kernel only moves bytes, so it is compiled once, as a general one.
#pragma once

#include "kernels/collective/pipeline.cuh"

namespace redop {

class cpu_warp_group : public warp_group {
public:
    __device__ __forceinline__ explicit cpu_warp_group(peer_call &call)
        : warp_group(call), jobs_(call.own_control().cpu_jobs[index()]) {}

    // This takes an earlier step's results too. A read waits behind the writes that the link has
    // queued, so both directions stay busy only if the two alternate closely.
    __device__ __forceinline__ void scatter(uint32_t step) const {
#pragma unroll 1
        for (int k = 0; k < call_.ranks(); k++)
            copy_with<reuse::normal, reuse::normal, 2>([&, owner = call_.neighbour(k)](int down) {
                return !down                                 ? input(owner, step)
                       : step >= 2 && call_.shares_results() ? result(owner, step - 2, filled())
                                                             : transfer{};
            });
    }

    __device__ __forceinline__ void gather(uint32_t step) const {
#pragma unroll 1
        for (int k = 0; k < call_.ranks() && step + 2 >= call_.shape().steps; k += 2)
            copy_with<reuse::normal, reuse::normal, 2>([&](int i) {
                return k + i < call_.ranks() ? result(call_.neighbour(k + i), step, filled())
                                             : transfer{};
            });
    }

    // Every rank's tile has now arrived. The release pairs with the acquire in fold_threads.c.
    __device__ __forceinline__ void barrier() {
        warp_group::barrier();
        const uint32_t bytes = tile_count(call_.shard_of(call_.rank()), steps_++);
        jobs_ += bytes != 0;
        if (thread() == 0 && bytes && !call_.failed) {
            call_.own_control().cpu_jobs[index()] = jobs_;
            ptx::send_release(&mailbox().job,
                              {cpu_job(call_.head().general_op, filled(), bytes), jobs_});
        }
    }

    // The CPU leaves the result in the slot from which every rank takes it.
    __device__ __forceinline__ void fold_staged(uint32_t step) const {
        if (thread() == 0 && tile_count(call_.shard_of(call_.rank()), step))
            call_.await(
                [&] { return ptx::load_acquire(mailbox().done) == jobs_ ? -1 : call_.rank(); });
        call_.failed = ptx::sync_any(1 + index(), WARP_GROUP_THREADS, call_.failed);
        if (!call_.shares_results() && !call_.failed)
            copy_with<reuse::normal, reuse::normal, 1>(
                [&](int) { return result(call_.rank(), step, filling()); });
    }

private:
    uint32_t jobs_, steps_ = 0;

    __device__ __forceinline__ cpu_mailbox_t &mailbox() const {
        return call_.control(call_.rank()).cpu[index()];
    }

    __device__ __forceinline__ transfer input(int owner, uint32_t step) const {
        const shard part = call_.shard_of(owner);
        char *own = call_.staging(owner) + own_input_slot_index(call_.ranks(), index(), filling()) *
                                               call_.head().slot_bytes;
        return {owner == call_.rank() ? own : slot(owner, filling(), call_.rank()),
                part.in + first(step), tile_count(part, step)};
    }

    __device__ __forceinline__ transfer result(int owner, uint32_t step, uint32_t half) const {
        const shard part = call_.shard_of(owner);
        return {part.out + first(step), slot(owner, half, owner),
                part.out ? tile_count(part, step) : 0};
    }
};

__device__ __forceinline__ void run_cpu_fold(peer_call &call) {
    cpu_warp_group group(call);
    call.send_handshake();
    run_pipeline(group, call);
}

} // namespace redop

extern "C" __global__ void __launch_bounds__(PEER_THREADS, 1)
    redop_cpu_fold(const __grid_constant__ work_list_t list) {
    redop::run_list<redop::run_cpu_fold>(list);
}
