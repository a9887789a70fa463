// The kernels of bench.cpp, which defines ELEMENT. Slots and values come from a hash, so that the
// atomics are the only memory traffic.
#include <redop/atomic.cuh>

using redop::atomic_op;
using T = ELEMENT;

// The loop that gets pasted into kernels: read the word, and swap until nobody has got in between.
template <atomic_op Op>
__device__ void plain_loop(T *address, T value) {
    const redop::detail::field<T> place(address);
    auto seen = *place.address, expected = seen;
    do {
        expected = seen;
        T next = redop::detail::combine<Op>(place.get(expected), value);
        seen = atomicCAS(place.address, expected, place.set(expected, next));
    } while (seen != expected);
}

__device__ unsigned mix(unsigned x) {
    x = (x ^ x >> 15) * 0x9e3779b1U;
    x = (x ^ x >> 13) * 0x85ebca77U;
    return x ^ x >> 16;
}

enum class values { counts, factors, random, rising };

// Integers count, or grow by a factor. Floats wander, so that they do not saturate.
template <values Values>
__device__ T value_of(unsigned i) {
    constexpr bool is_float = redop::detail::is_float<T>;
    unsigned random = mix(i + 0x1234567);
    float unit = (random >> 8) * 0x1p-24F;
    if constexpr (Values == values::counts)
        return redop::detail::narrow<T>(is_float ? 2 * unit - 1 : 1);
    else if constexpr (Values == values::factors)
        return redop::detail::narrow<T>(!is_float ? 3 : random & 1 ? 1.25F : 0.8F);
    else if constexpr (Values == values::random)
        return redop::detail::narrow<T>(2 + unit * (sizeof(T) == 1   ? 125
                                                    : sizeof(T) == 2 ? 3e4F
                                                                     : 2e9F));
    else
        return redop::detail::narrow<T>(2 + i);
}

// With no slots, each thread has a word to itself.
template <values Values, class Apply>
__device__ void update(unsigned slots, const Apply &apply) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    apply(slots ? mix(i) & (slots - 1) : i * (sizeof(T) < 4 ? 4 / sizeof(T) : 1),
          value_of<Values>(i));
}

extern "C" __global__ void reset(T *x) {
    x[blockIdx.x * blockDim.x + threadIdx.x] = redop::detail::narrow<T>(1);
}

#define KERNEL(name, kind, statement)                                                              \
    extern "C" __global__ void name(T *x, unsigned slots, unsigned count) {                        \
        update<values::kind>(slots, [=](unsigned i, T value) { statement; });                      \
    }
// `count` is never 0, but the compiler must keep the old value in case it is.
#define KERNELS(name, kind, op, function, ...)                                                     \
    KERNEL(plain_##name, kind, plain_loop<atomic_op::op>(x + i, value))                            \
    KERNEL(red_##name, kind, redop::red_##function(__VA_ARGS__, value))                            \
    KERNEL(atomic_##name, kind, T old = redop::atomic_##function(__VA_ARGS__, value);              \
           if (count == 0) x[0] = old)

KERNELS(add, counts, add, add, x + i)
KERNELS(mul, factors, mul, mul, x + i)
KERNELS(max, random, max, max, x + i)
KERNELS(max_rising, rising, max, max, x + i)
#if FAST_ADD_BYTES == 2
KERNELS(add_fast, counts, add, add_fast, x, count, i)
#elif FAST_ADD_BYTES == 4
KERNELS(add_fast, counts, add, add_fast, x + i)
#endif
