// The Simple protocol on the int8 wire. Inputs travel coded if REDOP_CODES_INPUTS, which is when
// each rank is a group. Otherwise the owner needs them as they are, to make the groups' subtotals.
#pragma once

#include "kernels/collective/coded_pipeline.cuh"

namespace redop {

constexpr uint32_t SHORT_CALL_STEPS = 4;

class wire_warp_group : public coded_warp_group {
public:
    using coded_warp_group::coded_warp_group;

    __device__ __forceinline__ void scatter(uint32_t step) const {
        if (!REDOP_CODES_INPUTS)
            return send_tiles(step);
        const wire::folder folder(call_.head().wire, call_.head().all_ranks, nullptr);
        const op_args args = call_.own_args();
        each_block<sizeof(in_element) < 4 ? 2 : 1>(
            step,
            [&](tile_block at) {
                return wire::load<in_element>(call_.shard_of(at.owner).in + first(step) * IN_SIZE,
                                              at.block, at.count);
            },
            [&](tile_block at, const wire::input &x) {
                wire::store_coded<wire::place::slot>(slot(at.owner, filling(), call_.rank()),
                                                     at.block,
                                                     wire::encode(folder.prepare(x, &args).of));
            });
    }

    __device__ __forceinline__ void fold_staged(uint32_t step) const {
        const wire_stage_t &stage = call_.head().wire;
        const wire::folder folder(stage, call_.head().all_ranks, call_.given_args());
        const shard own = call_.shard_of(call_.rank());
        const uint32_t count = tile_count(own, step);
        char *out =
            own.out ? own.out + first(step) * (stage.writes_partials ? 4 : OUT_SIZE) : nullptr;
        char *coded = stage.writes_coded       ? own.out + wire_bytes(first(step))
                      : call_.shares_results() ? own_slot()
                                               : nullptr;
#pragma unroll 1
        for (uint32_t block = thread(); block * WIRE_BLOCK < count; block += WARP_GROUP_THREADS) {
            auto prepared = [&](int r) {
                return folder.prepare(wire::load<in_element>(source(r, step), block, count),
                                      handshakes[r].args());
            };
            if constexpr (REDOP_CODES_INPUTS)
                folder.deliver_result<wire::place::slot, false>(fold_coded(folder, block, prepared),
                                                                out, coded, block, count);
            else
                folder.deliver<wire::place::slot>(
                    folder.tree<RANKS>(RANKS, stage.per_group, prepared), out, coded, block, count);
        }
    }

    __device__ __forceinline__ void gather(uint32_t step) const { decode_results(step); }

private:
    // This rank's own input goes through the codec too, or ranks would differ in their results.
    template <class Prepared>
    __device__ __forceinline__ wire::subtotal fold_coded(const wire::folder &folder, uint32_t block,
                                                         const Prepared &prepared) const {
        const wire_block_t own = wire::encode(prepared(call_.rank()).of);
        const char *received = slot(call_.rank(), filled(), 0);
        const uint32_t slot_bytes = call_.head().slot_bytes;
        const int rank = call_.rank();
        auto read = [=](int r) {
            return r == rank
                       ? own
                       : wire::load_coded<wire::place::slot>(received + r * slot_bytes, block);
        };
        if constexpr (HAS_FEW_RANKS) {
            wire_block_t x[RANKS];
            bool are_plain = true;
#pragma unroll
            for (int r = 0; r < RANKS; r++)
                x[r] = read(r);
#pragma unroll
            for (int r = 0; r < RANKS; r++)
                are_plain &= wire_is_plain(wire_step(&x[r]), call_.head().wire.cap);
            if (are_plain)
                return plain_tree(x);
        }
        return any_tree(folder, read);
    }

    // Value by value, so that few are in registers at once.
    static __device__ __forceinline__ wire::subtotal plain_tree(const wire_block_t *x) {
        struct {
            __device__ __forceinline__ float combine(float a, float b) const { return a + b; }
        } const sum;
        wire::subtotal root;
#pragma unroll
        for (int k = 0; k < WIRE_BLOCK; k++) {
            const int i = k % 4 * WIRE_WORDS + k / 4;
            root.of.lane[i] = unrolled_tree<0, RANKS>(
                sum, RANKS, [&](int r) { return wire_level(&x[r], i) * wire_step(&x[r]); });
        }
        return root;
    }

    template <class Read>
    static __device__ __noinline__ wire::subtotal any_tree(wire::folder folder, Read read) {
        return folder.tree<RANKS>(RANKS, 0, [&](int r) { return folder.decode_subtotal(read(r)); });
    }
};

__device__ __forceinline__ void run_wire(peer_call &call) {
    wire_warp_group group(call);
    call.send_handshake();
    // On PCIe a read waits behind the writes that are queued. A short call gains more by sending
    // early.
    run_pipeline(group, call, call.on_host() && call.shape().steps > SHORT_CALL_STEPS);
}

} // namespace redop

extern "C" __global__ void __launch_bounds__(PEER_THREADS, 1)
    redop_wire(const __grid_constant__ work_list_t list) {
    redop::run_list<redop::run_wire>(list);
}
