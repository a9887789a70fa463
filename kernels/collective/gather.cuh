// The second shot alone, for a node's team: each rank has its shard's results already, and the
// ranks that want them get them. They are coded if REDOP_GATHERS_CODED, and otherwise bytes.
#pragma once

#if REDOP_GATHERS_CODED
#include "kernels/collective/coded_pipeline.cuh"
#else
#include "kernels/collective/pipeline.cuh"
#endif

namespace redop {

// The first shard starts the input, which here is only this rank's own results.
__device__ __forceinline__ const char *own_results() { return turn::shard_of(0).in; }

#if REDOP_GATHERS_CODED

class gather_warp_group : public coded_warp_group {
public:
    using coded_warp_group::coded_warp_group;

    __device__ __forceinline__ void offer(uint32_t step) const {
        const shard own = call_.shard_of(call_.rank());
        const uint32_t count = tile_count(own, step);
#pragma unroll 1
        for (uint32_t block = thread(); block * WIRE_BLOCK < count; block += WARP_GROUP_THREADS) {
            const wire_block_t x = wire::load_coded<wire::place::scratch>(
                own_results() + wire_bytes(first(step)), block);
            wire::store_coded<wire::place::slot>(own_slot(), block, x);
            if (own.out)
                write_result({call_.rank(), block, count}, step, x);
        }
    }

    __device__ __forceinline__ void take(uint32_t step) const { decode_results(step); }
};

#else

class gather_warp_group : public warp_group {
public:
    using warp_group::warp_group;

    // A rank that wants the results has its own in place.
    __device__ __forceinline__ void offer(uint32_t step) const {
        copy_with<reuse::streaming, reuse::normal, 1>([&](int) {
            return transfer{own_slot(), own_results() + first(step),
                            tile_count(call_.shard_of(call_.rank()), step)};
        });
    }

    __device__ __forceinline__ void take(uint32_t step) const { fetch_results(step); }
};

#endif

__device__ __forceinline__ void run_gather(peer_call &call) {
    gather_warp_group group(call);
    if (threadIdx.x == 0 && *call.head().spoilt)
        call.fail(*call.head().spoilt);
    call.send_handshake();
    group.offer(0);
    call.await_handshakes();
#pragma unroll 1
    for (uint32_t step = 0; step < call.shape().steps; step++) {
        group.barrier();
        if (call.failed)
            return;
        group.offer(step + 1);
        group.take(step);
    }
}

} // namespace redop

extern "C" __global__ void __launch_bounds__(PEER_THREADS, 1)
    redop_gather(const __grid_constant__ work_list_t list) {
    redop::run_list<redop::run_gather>(list);
}
