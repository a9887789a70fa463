// Times exact sums of 256 MiB on a GPU beside cub::DeviceReduce::Sum, in turns.
#include <cuda_bf16.h>
#include <redop/exact.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cub/device/device_reduce.cuh>
#include <functional>
#include <vector>

constexpr size_t BYTES = size_t{256} << 20;
constexpr int TURNS = 9, CALLS = 10;

void check(cudaError_t result) {
    if (result != cudaSuccess) {
        fprintf(stderr, "%s\n", cudaGetErrorString(result));
        exit(1);
    }
}

void check(redop_status_t status) {
    if (status != REDOP_OK) {
        fprintf(stderr, "%s\n", redop_last_error());
        exit(1);
    }
}

__device__ double uniform(uint64_t seed) {
    for (int round = 0; round < 3; round++)
        seed = (seed ^ seed >> 29) * 0x9e3779b97f4a7c15U + 1;
    return ((seed >> 11) + 1) * 0x1p-53;
}

// Normal values if `exponents` is 0, and otherwise values spread over that many exponents.
template <class T>
__global__ void fill(T *x, int exponents) {
    size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
    double u = uniform(2 * i), v = uniform(2 * i + 1);
    x[i] = static_cast<T>(exponents ? ldexp(2 * u - 1, static_cast<int>((v - 0.5) * exponents))
                                    : sqrt(-2 * log(u)) * cospi(2 * v));
}

// For each way, the median over the turns of the microseconds for a call.
std::vector<float> time_in_turns(const std::vector<std::function<void()>> &ways,
                                 cudaStream_t stream) {
    cudaEvent_t start, end;
    check(cudaEventCreate(&start));
    check(cudaEventCreate(&end));
    std::vector<std::vector<float>> times(ways.size(), std::vector<float>(TURNS));
    for (int turn = 0; turn < TURNS; turn++) {
        for (size_t way = 0; way < ways.size(); way++) {
            ways[way]();
            check(cudaEventRecord(start, stream));
            for (int call = 0; call < CALLS; call++)
                ways[way]();
            check(cudaEventRecord(end, stream));
            check(cudaEventSynchronize(end));
            check(cudaEventElapsedTime(&times[way][turn], start, end));
        }
    }
    std::vector<float> medians;
    for (std::vector<float> &each : times) {
        std::sort(each.begin(), each.end());
        medians.push_back(each[TURNS / 2] * 1000 / CALLS);
    }
    return medians;
}

template <class T>
void compare(redop_type_t type, int all_exponents, void *data, char *scratch, cudaStream_t stream) {
    T *x = static_cast<T *>(data);
    const int count = BYTES / sizeof(T);
    auto *result = reinterpret_cast<double *>(scratch);
    auto *sum = reinterpret_cast<redop_exact_t *>(scratch + 256);
    size_t room = 1 << 19;
    for (int exponents : {0, 40, all_exponents}) {
        fill<<<count / 256, 256, 0, stream>>>(x, exponents);
        std::vector<float> times = time_in_turns(
            {[&] {
                 check(cub::DeviceReduce::Sum(scratch + 4096, room, x,
                                              reinterpret_cast<T *>(result), count, stream));
             },
             [&] { check(redop_sum_all(x, count, type, result, nullptr, stream)); },
             [&] { check(redop_exact_add(sum, x, count, type, stream)); },
             [&] { check(redop_exact_add_products(sum, x, x, count, type, stream)); },
             [&] {
                 check(redop_exact_add_products(sum, x, x + count / 2, count / 2, type, stream));
             }},
            stream);
        printf("%-5s %-13s %8.1f", redop_type_name(type),
               exponents == 0    ? "normal"
               : exponents == 40 ? "40 exponents"
                                 : "whole range",
               times[0]);
        for (size_t way = 1; way < times.size(); way++)
            printf(" %8.1f (%5.2f)", times[way], times[way] / times[0]);
        printf("\n");
    }
}

int main() {
    void *data;
    char *scratch;
    cudaStream_t stream;
    check(cudaMalloc(&data, BYTES));
    check(cudaMalloc(&scratch, 1 << 20));
    check(cudaStreamCreate(&stream));
    check(cudaMemsetAsync(scratch, 0, 1 << 20, stream));
    check(redop_exact_prepare(0));
    printf("Microseconds, and the ratio to CUB's sum\n%-19s %8s %16s %16s %16s %16s\n", "", "CUB",
           "redop_sum_all", "add alone", "add squares", "add products");
    compare<__nv_bfloat16>(REDOP_BF16, 252, data, scratch, stream);
    compare<float>(REDOP_F32, 252, data, scratch, stream);
    compare<double>(REDOP_F64, 2044, data, scratch, stream);
}
