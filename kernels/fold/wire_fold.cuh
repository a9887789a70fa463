// fold.cuh for the int8 wire: any stage of it, and up to RANKS sources, or a table of them if that
// is 0.
#pragma once

#include "kernels/fold/sources.cuh"
#include "kernels/wire/block.cuh"

extern "C" __global__ void __launch_bounds__(FOLD_THREADS, 1)
    redop_wire_fold(const __grid_constant__ fold_params_t p,
                    const __grid_constant__ redop::fold_sources sources,
                    const __grid_constant__ redop::fold_args by_value,
                    const __grid_constant__ wire_stage_t stage) {
    using namespace redop;
    if (!stage_args(p, by_value, p.sources))
        return;
    const wire::folder folder(stage, p.ranks, shared_args(p));
    const uint32_t block = threadIdx.x % WIRE_CHUNK_BLOCKS;
    auto bytes = [](uint64_t count, bool coded, bool partials, uint32_t size) {
        return coded ? wire_bytes(count) : count * (partials ? sizeof(float) : size);
    };

    // A short fold has few chunks, so they are dealt to the thread blocks first.
#pragma unroll 1
    for (uint64_t at =
             (threadIdx.x / WIRE_CHUNK_BLOCKS * gridDim.x + blockIdx.x) * uint64_t{WIRE_CHUNK};
         at + block * WIRE_BLOCK < p.count; at += uint64_t{gridDim.x} * FOLD_THREADS * WIRE_BLOCK) {
        const auto count = static_cast<uint32_t>(min(p.count - at, uint64_t{WIRE_CHUNK}));
        auto source = [&, skip = bytes(at, stage.reads_coded, stage.reads_partials, IN_SIZE)](
                          int r) { return (RANKS ? sources.of[r] : p.table[r]) + skip; };
        char *to = p.dst + bytes(at, stage.writes_coded, stage.writes_partials, OUT_SIZE);
        if (stage.reads_coded && !stage.reads_partials) {
            wire::store(to, block, count,
                        wire::decode_result(
                            wire::load_coded<wire::place::scratch>(source(0), block), stage));
            continue;
        }
        const wire::subtotal root =
            folder.tree < RANKS
                ? RANKS
                : WIRE_MOST_SOURCES > (p.sources, stage.per_group, [&](int r) -> wire::subtotal {
                      if (stage.reads_coded)
                          return folder.decode_subtotal(
                              wire::load_coded<wire::place::scratch>(source(r), block));
                      if (stage.reads_partials)
                          return {wire::load<float>(source(r), block, count)};
                      op_args room;
                      return folder.prepare(wire::load<in_element>(source(r), block, count),
                                            args_of_source(p, r, room));
                  });
        folder.deliver<wire::place::scratch>(root, stage.writes_coded ? nullptr : to,
                                             stage.writes_coded ? to : nullptr, block, count);
    }
}
