// A thread's exact sum, as two f64 in registers. What they cannot hold goes to the block's table.
#pragma once

#include "kernels/exact/table.cuh"

namespace redop::exact {

struct rounded {
    double sum, error;
};

// Knuth's two-sum. The error is NaN if an operand is not finite, or if anything overflows.
__device__ __forceinline__ rounded two_sum(double a, double b) {
    double sum = a + b, b_part = sum - a;
    return {sum, (a - (sum - b_part)) + (b - b_part)};
}

struct expansion {
    double high = 0, low = 0;
    uint32_t has_spilled = 0;

    __device__ __forceinline__ void add(double x) {
        rounded first = two_sum(high, x), second = two_sum(low, first.error);
        if (second.error == 0) {
            high = first.sum;
            low = second.sum;
        } else {
            spill(x);
            has_spilled = 1;
        }
    }

    __device__ __forceinline__ void empty() {
        spill(high);
        spill(low);
        *this = {};
    }

    // An outlier that the registers took in would otherwise keep every later value out.
    __device__ __forceinline__ void recover() {
        if (has_spilled)
            empty();
    }

    // The whole warp must call it. Joining the lanes first saves most of the atomics.
    __device__ __forceinline__ void finish() {
        const uint32_t lane = threadIdx.x % 32;
#pragma unroll 1
        for (uint32_t distance = 16; distance; distance /= 2) {
            double other_high = __shfl_down_sync(~0U, high, distance);
            double other_low = __shfl_down_sync(~0U, low, distance);
            if (lane < distance) {
                add(other_high);
                add(other_low);
            }
        }
        if (lane == 0)
            empty();
    }
};

} // namespace redop::exact
