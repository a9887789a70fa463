// Each route of the device headers once, on CUDA's own types. It is compiled for every
// architecture, by nvcc and by NVRTC, and never run.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <redop/atomic.cuh>
#include <redop/chunks.cuh>
#include <redop/strides.cuh>

using redop::scope;

template <class T>
__device__ T *as(void *memory) {
    return static_cast<T *>(memory) + threadIdx.x;
}

template <class... T>
__device__ void add(void *to, void *x) {
    (redop::red_add(as<T>(to), *as<T>(x)), ...);
}

template <class... T>
__device__ void order(void *to, void *x) {
    ((*as<T>(x) = redop::atomic_max<scope::block>(as<T>(to), *as<T>(x))), ...);
    (redop::red_min_nan<scope::system>(as<T>(to), *as<T>(x)), ...);
}

template <class T>
struct complex_number {
    T parts[2];
    __device__ T imag() const { return parts[1]; }
};

extern "C" __global__ void every_call(void *to, void *x, const int64_t *shape) {
    add<bool, char, unsigned short, int, long long, __half, __nv_bfloat16, __nv_fp8_e4m3, float,
        double, __half2, __nv_bfloat162, float2, float4, double2, complex_number<float>,
        redop::pack<__half, 4>, redop::pack<__nv_bfloat16, 8>>(to, x);
    order<long, unsigned, __nv_fp8_e5m2, __half2, float, double>(to, x);
    redop::red_mul(as<unsigned long long>(to), redop::atomic_xor(as<short>(x), 5));
    redop::red_and(as<signed char>(to), redop::atomic_or(as<bool>(x), true));
    redop::red_add_fast(as<__half>(to), 9, threadIdx.x, 1.0F);
    redop::red_add_fast(as<__nv_bfloat16>(to), 9, threadIdx.x, 1.0F);
    redop::red_add_fast(as<float4>(to), redop::atomic_add_fast(as<float4>(x), {1, 2, 3, 4}));
    redop::red_add_fast<scope::block>(as<float>(to), 1);
    redop::atomic_update(as<int2>(to), [](int2 v) { return int2{v.y, v.x}; });

    __shared__ float scratch[256];
    int64_t at = redop::strided_offset(threadIdx.x, 3, shape, shape + 3);
    at += redop::restride(at, 3, shape, shape + 3, shape + 6);
    redop::red_chunks<redop::atomic_op::add>(as<float>(to), as<float>(x)[at], 999, 7, scratch);
}
