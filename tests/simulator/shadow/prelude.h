// CUDA's keywords and built-in functions, for a C++ compiler. It comes before a kernel's text.
#pragma once

#include <cstring>
#include <utility>

#include "simulator/runtime.h"

#define __device__
#define __global__
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __grid_constant__
#define __launch_bounds__(...)
// The scheduler swaps this section's contents whenever it turns to another block.
#define __shared__ static __attribute__((section("shared_memory")))
#define threadIdx simulator::place.thread
#define blockIdx simulator::place.block
#define blockDim simulator::place.threads
#define gridDim simulator::place.blocks

template <class A, class B>
auto min(A a, B b) {
    return b < a ? b : a;
}

template <class A, class B>
auto max(A a, B b) {
    return b > a ? b : a;
}

inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline uint32_t __float_as_uint(float x) { return __builtin_bit_cast(uint32_t, x); }
inline uint32_t __funnelshift_r(uint32_t low, uint32_t high, uint32_t by) {
    return static_cast<uint32_t>((uint64_t{high} << 32 | low) >> by % 32);
}

inline bool __syncthreads_or(bool condition) {
    return simulator::barrier(0, blockDim.x, condition);
}
inline void __syncthreads() { __syncthreads_or(false); }
inline void __threadfence_system() {}
inline void __nanosleep(unsigned) { simulator::yield(); }

inline uint32_t atomicCAS(uint32_t *word, uint32_t expected, uint32_t desired) {
    return __sync_val_compare_and_swap(word, expected, desired);
}
inline uint32_t atomicAdd(uint32_t *word, uint32_t x) { return __sync_fetch_and_add(word, x); }

extern "C" __attribute__((weak, visibility("hidden"))) char __start_shared_memory[],
    __stop_shared_memory[];

namespace simulator {

template <auto Function>
struct Exported;

template <class... Parameter, void (*Function)(Parameter...)>
struct Exported<Function> {
    static void run(void *const *parameters) {
        [&]<size_t... I>(std::index_sequence<I...>) {
            Function(*static_cast<const Parameter *>(parameters[I])...);
        }
        (std::index_sequence_for<Parameter...>{});
    }
    static constexpr size_t sizes[] = {sizeof(Parameter)...};
    static constexpr Kernel kernel = {run, sizes, sizeof...(Parameter), __start_shared_memory,
                                      __stop_shared_memory};
};

} // namespace simulator
