// Scatter-reduce. plugin/tensor/scatter.c launches it, and defines SCATTER_OP, the type rows
// SCATTER_SRC and SCATTER_DST, SCATTER_LANES, SCATTER_FAST (whether it may be lossy), and which of
// the kernels below it wants.
#pragma once

#include <redop/atomic.cuh>
#include <redop/detail/types.h>

#include "kernels/tensor/indices.cuh"
#include "kernels/tensor/scatter_map.cuh"

namespace redop {

constexpr bool LOGICAL = REDOP_COLUMN(REDOP_COLUMN_KIND, SCATTER_SRC) == REDOP_KIND_BOOLEAN;
constexpr atomic_op OP =
    LOGICAL ? detail::as_logical(atomic_op::SCATTER_OP) : atomic_op::SCATTER_OP;
using src_element = REDOP_COLUMN(REDOP_COLUMN_STORED, SCATTER_SRC);
using dst_element = REDOP_COLUMN(REDOP_COLUMN_STORED, SCATTER_DST);
using src_pack = pack<src_element, SCATTER_LANES>;
using dst_pack = pack<dst_element, SCATTER_LANES>;

template <class Pack>
__device__ __forceinline__ Pack load_once(const Pack *from) {
    using detail::either;
    constexpr size_t size = sizeof(Pack);
    using bits = either<
        size == 1, uint8_t,
        either<size == 2, uint16_t, either<size == 4, unsigned, either<size == 8, uint2, uint4>>>>;
    auto x = detail::bit_cast<Pack>(__ldcs(reinterpret_cast<const bits *>(from)));
    if constexpr (LOGICAL)
        for (auto &lane : x.lane)
            lane = lane != 0;
    return x;
}

// Calls visit(row of dst, pack in that row, pack of src) for this block's share of the rows with a
// good index.
template <int Threads, class Visit>
__device__ __forceinline__ void for_each_update(const scatter_params_t &p, const Visit &visit) {
    constexpr uint64_t tile = Threads * SCATTER_UNROLL;
    auto row_of = [&](uint64_t i) { return p.width == 1 ? i : i / p.width; };
    for (uint64_t first = blockIdx.x * tile + threadIdx.x; first < p.packs;
         first += gridDim.x * tile) {
        uint64_t row[SCATTER_UNROLL], target[SCATTER_UNROLL];
        src_pack x[SCATTER_UNROLL];
#pragma unroll
        for (int u = 0; u < SCATTER_UNROLL; u++)
            row[u] = row_of(min(first + u * Threads, p.packs - 1));
#pragma unroll
        for (int u = 0; u < SCATTER_UNROLL; u++) {
            target[u] = index_at(p.index, row[u]);
            x[u] = load_once(reinterpret_cast<const src_pack *>(p.src) +
                             min(first + u * Threads, p.packs - 1));
        }
#pragma unroll
        for (int u = 0; u < SCATTER_UNROLL; u++) {
            uint64_t i = first + u * Threads;
            if (i < p.packs && target[u] < p.index.limit)
                visit(target[u], i - row[u] * p.width, x[u]);
            else if (i < p.packs)
                report(p.fault, FAULT_INDEX, row[u]);
        }
    }
}

// An atomic touches a whole word, so one that dst owns only part of is kept elsewhere meanwhile.
__device__ __forceinline__ dst_element *element_at(const scatter_params_t &p, uint64_t slot) {
    char *address = p.dst + slot * sizeof(dst_element);
    if constexpr (sizeof(dst_element) < 4) {
        uint64_t byte = reinterpret_cast<uintptr_t>(address) % 4;
        uint64_t word = reinterpret_cast<uintptr_t>(address) - byte;
        if (word == p.ragged[0] || word == p.ragged[1])
            address = p.stand_ins + (word == p.ragged[0] ? 0 : 4) + byte;
    }
    __builtin_assume(__isGlobal(address));
    return reinterpret_cast<dst_element *>(address);
}

// The instruction for a pair can rewrite a NaN in the other half, which may be in another row.
template <class T>
inline constexpr bool GOES_BY_PAIR = SCATTER_FAST &&detail::has_pair_add<OP, T>;

template <class T>
inline constexpr bool ADDS_F32 = OP == atomic_op::add &&detail::same<T, float>;

template <class T>
__device__ __forceinline__ void update_element(T *address, T value) {
    if constexpr (GOES_BY_PAIR<T>)
        detail::add_through_pair<scope::device>(address, value);
    else if constexpr (ADDS_F32<T> && SCATTER_FAST)
        red_add_fast(address, value);
    else
        red<OP>(address, value);
}

// red_add splits a pack that holds a zero, and zeros are common. As nobody watches dst meanwhile,
// the pack can go whole: any subnormal that a zero has flushed is then added back.
template <int N>
__device__ __forceinline__ void add_with_small_lanes(pack<float, N> *address,
                                                     pack<float, N> value) {
    pack<float, N> sent = value;
    for (float &x : sent.lane)
        x = x != 0 && detail::may_flush<OP>(pack<float, 1>{{x}}) ? 0 : x;
    const pack<float, N> old = atomic_add_fast(address, sent);
#pragma unroll
    for (int i = 0; i < N; i++) {
        float owed = value.lane[i] + (fabsf(old.lane[i]) < 0x1p-126F ? old.lane[i] : 0);
        if (sent.lane[i] == 0 && owed != 0)
            red_add(&address->lane[i], owed);
    }
}

template <class T, int N>
__device__ __forceinline__ void update_pack(pack<T, N> *address, pack<T, N> value) {
    __builtin_assume(__isGlobal(address));
    if constexpr (!ADDS_F32<T>)
        red<OP>(address, value);
    else if (SCATTER_FAST || !detail::may_flush<OP>(value))
        red_add_fast(address, value);
    else
        add_with_small_lanes(address, value);
}

// What shared memory accumulates in: a type with atomics of its own.
using table_entry = decltype(+detail::widen(dst_element{}));

template <class T>
__device__ __forceinline__ T identity() {
    using word = detail::word_for<T>;
    constexpr bool greatest = detail::is_greatest<OP>;
    if constexpr (OP == atomic_op::mul)
        return 1;
    else if constexpr (detail::is_float<T> && OP == atomic_op::add)
        return -0.0;
    else if constexpr (detail::is_float<T> && detail::nan_wins<OP>)
        return __int_as_float(greatest ? 0xff800000 : 0x7f800000);
    else if constexpr (detail::is_float<T>)
        return detail::lasting_nan<!greatest, T>();
    else if constexpr (detail::is_extreme<OP>)
        return (greatest ? 0 : ~word{0}) ^
               (detail::among<T, int32_t, int64_t> ? word{1} << (8 * sizeof(T) - 1) : 0);
    else
        return OP == atomic_op::bit_and ? ~word{0} : 0;
}

template <class T, class Total>
__device__ __forceinline__ void flush(T *address, Total total) {
    T rounded = detail::narrow<T>(total);
    if constexpr (detail::is_narrow<T> && !detail::is_extreme<OP>) {
        // The total may be out of range where the result is not.
        if (!GOES_BY_PAIR<T> || isinf(detail::widen(rounded)) != isinf(total)) {
            atomic_update(address, [=](T x) {
                return detail::narrow<T>(detail::combine<OP>(detail::widen(x), total));
            });
            return;
        }
    }
    update_element(address, rounded);
}

} // namespace redop

#if SCATTER_KERNEL == SCATTER_DIRECT

extern "C" __global__ void __launch_bounds__(SCATTER_THREADS)
    redop_scatter(const __grid_constant__ scatter_params_t p) {
    using namespace redop;
    for_each_update<SCATTER_THREADS>(p, [&](uint64_t row, uint64_t column, const src_pack &x) {
        const uint64_t slot = row * p.width + column;
        dst_pack value = cast<dst_element>(x);
        if constexpr (SCATTER_LANES == 1)
            update_element(element_at(p, slot), value.lane[0]);
        else
            update_pack(reinterpret_cast<dst_pack *>(p.dst) + slot, value);
    });
}

#elif SCATTER_KERNEL == SCATTER_BY_TABLE

// For a small dst, whose few cache lines would take updates one at a time. Each block reduces into
// shared memory, with copies of each slot to keep a warp's lanes apart, and then updates dst once.
extern "C" __global__ void __launch_bounds__(TABLE_THREADS)
    redop_scatter(const __grid_constant__ scatter_params_t p) {
    using namespace redop;
    using word = detail::word_for<table_entry>;
    __shared__ table_entry table[TABLE_BYTES / sizeof(table_entry)];
    const table_entry nothing = identity<table_entry>();
    for (uint32_t i = threadIdx.x; i < p.slots * p.copies; i += TABLE_THREADS)
        table[i] = nothing;
    __syncthreads(); // the table is clear before it is updated

    const uint32_t last_copy = p.copies - 1;
    for_each_update<TABLE_THREADS>(p, [&](uint32_t row, uint32_t column, const src_pack &x) {
        const uint32_t slot = row * static_cast<uint32_t>(p.width) + column;
        red<OP, scope::block>(&table[slot * p.copies + (threadIdx.x & last_copy)],
                              detail::widen(x.lane[0]));
    });
    __syncthreads(); // and complete before it is read

    // `nothing` may be a NaN, so it is compared as bits, and never combined with itself.
    auto is_used = [&](table_entry x) {
        return detail::bit_cast<word>(x) != detail::bit_cast<word>(nothing);
    };
    for (uint32_t slot = threadIdx.x; slot < p.slots; slot += TABLE_THREADS) {
        table_entry total = nothing;
        for (uint32_t c = 0; c < p.copies; c++)
            if (table_entry copy = table[slot * p.copies + ((slot + c) & last_copy)]; is_used(copy))
                total = detail::combine<OP>(total, copy);
        if (is_used(total))
            flush(element_at(p, slot), total);
    }
}

#elif SCATTER_KERNEL == SCATTER_SPARSE

// For narrow floats. A row of dst with one update takes it in place, with one rounding and no
// atomic. The others accumulate in their f32 copies.
extern "C" __global__ void __launch_bounds__(SCATTER_THREADS)
    redop_scatter(const __grid_constant__ scatter_params_t p) {
    using namespace redop;
    using wide_pack = pack<float, SCATTER_LANES>;
    for_each_update<SCATTER_THREADS>(p, [&](uint64_t row, uint64_t column, const src_pack &x) {
        wide_pack value = cast<float>(x);
        if (uint64_t copy = copy_of_row(p.map, row)) {
            update_pack(reinterpret_cast<wide_pack *>(p.wide) + (copy - 1) * p.width + column,
                        value);
            return;
        }
        dst_pack *address = reinterpret_cast<dst_pack *>(p.dst) + row * p.width + column;
        wide_pack result = cast<float>(dst_pack(*address));
        for (int i = 0; i < SCATTER_LANES; i++)
            result.lane[i] = detail::combine<OP>(result.lane[i], value.lane[i]);
        *address = cast<dst_element>(result);
    });
}

#endif
