// The kernels' inline PTX.
#pragma once

#include <redop/pack.cuh>

namespace redop::ptx {

using vector = pack<uint32_t, 4>;

// `streaming` data is touched once, so it should leave L2 before the staging slots do. It may pass
// through L1, as does data that neighbouring threads load `twice`.
enum class reuse { normal, streaming, twice };

template <reuse Reuse>
__device__ __forceinline__ vector load(const void *from) {
    vector v;
    if constexpr (Reuse == reuse::streaming)
        asm volatile("ld.global.cs.v4.u32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(v.lane[0]), "=r"(v.lane[1]), "=r"(v.lane[2]), "=r"(v.lane[3])
                     : "l"(from));
    else if constexpr (Reuse == reuse::twice)
        asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(v.lane[0]), "=r"(v.lane[1]), "=r"(v.lane[2]), "=r"(v.lane[3])
                     : "l"(from));
    else
        asm volatile("ld.global.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(v.lane[0]), "=r"(v.lane[1]), "=r"(v.lane[2]), "=r"(v.lane[3])
                     : "l"(from));
    return v;
}

template <reuse Reuse>
__device__ __forceinline__ void store(void *to, const vector &v) {
    if constexpr (Reuse == reuse::streaming)
        asm volatile("st.global.cs.v4.u32 [%4], {%0, %1, %2, %3};" ::"r"(v.lane[0]), "r"(v.lane[1]),
                     "r"(v.lane[2]), "r"(v.lane[3]), "l"(to));
    else
        asm volatile("st.global.v4.u32 [%4], {%0, %1, %2, %3};" ::"r"(v.lane[0]), "r"(v.lane[1]),
                     "r"(v.lane[2]), "r"(v.lane[3]), "l"(to));
}

__device__ __forceinline__ uint32_t load_short(const void *from) {
    uint32_t x;
    asm volatile("ld.global.L1::no_allocate.u16 %0, [%1];" : "=r"(x) : "l"(from));
    return x;
}

__device__ __forceinline__ void store_short(void *to, uint32_t x) {
    asm volatile("st.global.u16 [%0], %1;" ::"l"(to), "r"(x));
}

// Asks for an aligned range to be brought into L2, where one instruction can.
__device__ __forceinline__ void prefetch([[maybe_unused]] const void *from,
                                         [[maybe_unused]] uint32_t bytes) {
#if REDOP_SM >= 900
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
#endif
}

// A kernel that was launched early (kernel_launch_early) may touch no memory before this, which
// orders all of the stream's earlier work before it.
__device__ __forceinline__ void await_previous_kernel() {
#if REDOP_SM >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Once every block has said so, such a kernel may start behind this one. It orders nothing.
__device__ __forceinline__ void admit_next_kernel() {
#if REDOP_SM >= 900
    asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// Everything below is at system scope: the other side may be another GPU, or the host.

__device__ __forceinline__ uint32_t load_relaxed(const uint32_t *from) {
    uint32_t x;
    asm volatile("ld.relaxed.sys.global.u32 %0, [%1];" : "=r"(x) : "l"(from) : "memory");
    return x;
}

__device__ __forceinline__ uint32_t load_acquire(const uint32_t *from) {
    uint32_t x;
    asm volatile("ld.acquire.sys.global.u32 %0, [%1];" : "=r"(x) : "l"(from) : "memory");
    return x;
}

__device__ __forceinline__ void store_relaxed(uint32_t *to, uint32_t x) {
    asm volatile("st.relaxed.sys.global.u32 [%0], %1;" ::"l"(to), "r"(x) : "memory");
}

__device__ __forceinline__ void store_release(uint32_t *to, uint32_t x) {
    asm volatile("st.release.sys.global.u32 [%0], %1;" ::"l"(to), "r"(x) : "memory");
}

// A word with the epoch that vouches for it. Eight aligned bytes arrive whole, so no fence is
// needed between them.
struct alignas(8) ll_word {
    uint32_t word, epoch;
};

__device__ __forceinline__ void send(void *to, ll_word x) {
    asm volatile("st.relaxed.sys.global.u64 [%0], %1;" ::"l"(to), "l"(detail::bit_cast<uint64_t>(x))
                 : "memory");
}

__device__ __forceinline__ void send_release(void *to, ll_word x) {
    asm volatile("st.release.sys.global.u64 [%0], %1;" ::"l"(to), "l"(detail::bit_cast<uint64_t>(x))
                 : "memory");
}

__device__ __forceinline__ ll_word peek(const void *from) {
    uint64_t x;
    asm volatile("ld.relaxed.sys.global.u64 %0, [%1];" : "=l"(x) : "l"(from) : "memory");
    return detail::bit_cast<ll_word>(x);
}

__device__ __forceinline__ ll_word peek_acquire(const void *from) {
    uint64_t x;
    asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(x) : "l"(from) : "memory");
    return detail::bit_cast<ll_word>(x);
}

__device__ __forceinline__ void send_two(void *to, ll_word a, ll_word b) {
    asm volatile("st.relaxed.sys.global.v2.u64 [%0], {%1, %2};" ::"l"(to),
                 "l"(detail::bit_cast<uint64_t>(a)), "l"(detail::bit_cast<uint64_t>(b)));
}

// Gives `otherwise` unless the load is `wanted`. It has no branch, so that several are in flight.
__device__ __forceinline__ pack<ll_word, 2> peek_two(const void *from, bool wanted,
                                                     const pack<ll_word, 2> &otherwise) {
    auto x = detail::bit_cast<pack<uint64_t, 2>>(otherwise);
    asm volatile("{.reg .pred p; setp.ne.u32 p, %3, 0;"
                 " @p ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2];}"
                 : "+l"(x.lane[0]), "+l"(x.lane[1])
                 : "l"(from), "r"(uint32_t{wanted}));
    return detail::bit_cast<pack<ll_word, 2>>(x);
}

// Named barriers, for part of a block.
__device__ __forceinline__ void sync(int barrier, int threads) {
    asm volatile("barrier.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

__device__ __forceinline__ bool sync_any(int barrier, int threads, bool condition) {
    uint32_t any;
    asm volatile("{.reg .pred p, q; setp.ne.u32 p, %3, 0; barrier.red.or.pred q, %1, %2, p;"
                 " selp.u32 %0, 1, 0, q;}"
                 : "=r"(any)
                 : "r"(barrier), "r"(threads), "r"(uint32_t{condition})
                 : "memory");
    return any != 0;
}

__device__ __forceinline__ uint64_t nanoseconds() {
    uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

} // namespace redop::ptx
