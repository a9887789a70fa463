// What the kernels of the int8 wire add to the pipeline. A tile is whole chunks of the codec's.
#pragma once

#include "kernels/collective/pipeline.cuh"
#include "kernels/wire/block.cuh"

namespace redop {

class coded_warp_group : public warp_group {
public:
    using warp_group::warp_group;

protected:
    // A block of one owner's tile, which has `count` elements in all.
    struct tile_block {
        int owner;
        uint32_t block, count;

        __device__ __forceinline__ bool exists() const { return block * WIRE_BLOCK < count; }
    };

    // The other owners' tiles are spread over the threads, so that short ones keep them busy too. A
    // thread's `Depth` loads are in flight together.
    template <int Depth, class Load, class Use>
    __device__ __forceinline__ void each_block(uint32_t step, const Load &load,
                                               const Use &use) const {
        constexpr uint32_t owners = RANKS - 1;
        const uint32_t blocks = owners * (call_.shape().tile / WIRE_BLOCK);
        auto nth = [&](uint32_t i) {
            const uint32_t chunk = i / WIRE_CHUNK_BLOCKS;
            const int owner = call_.neighbour(1 + chunk % owners);
            return tile_block{owner, chunk / owners * WIRE_CHUNK_BLOCKS + i % WIRE_CHUNK_BLOCKS,
                              tile_count(call_.shard_of(owner), step)};
        };
#pragma unroll 1
        for (uint32_t i = thread(); i < blocks; i += Depth * WARP_GROUP_THREADS) {
            decltype(load(nth(0))) x[Depth] = {};
#pragma unroll
            for (int d = 0; d < Depth; d++)
                if (const tile_block at = nth(i + d * WARP_GROUP_THREADS); at.exists())
                    x[d] = load(at);
#pragma unroll
            for (int d = 0; d < Depth; d++)
                if (const tile_block at = nth(i + d * WARP_GROUP_THREADS); at.exists())
                    use(at, x[d]);
        }
    }

    __device__ __forceinline__ void decode_results(uint32_t step) const {
        if (!call_.receives(call_.rank()))
            return;
        each_block<4>(
            step,
            [&](tile_block at) {
                return wire::load_coded<wire::place::slot>(slot(at.owner, filled(), at.owner),
                                                           at.block);
            },
            [&](tile_block at, const wire_block_t &x) { write_result(at, step, x); });
    }

    __device__ __forceinline__ void write_result(tile_block at, uint32_t step,
                                                 const wire_block_t &x) const {
        wire::store(call_.shard_of(at.owner).out + first(step) * OUT_SIZE, at.block, at.count,
                    wire::decode_result(x, call_.head().wire));
    }
};

} // namespace redop
