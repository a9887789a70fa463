// The kernels of <redop/exact.h>. They serve every type, so that one load is enough for all calls.
#pragma once

#include "kernels/exact/add.cuh"
#include "kernels/exact/round.h"

extern "C" __global__ void __launch_bounds__(EXACT_THREADS, EXACT_BLOCKS_PER_MULTIPROCESSOR)
    redop_exact_add(int64_t *words, exact_terms_t job) {
    using namespace redop::exact;
    clear_table();
    __syncthreads(); // The table is clear before any thread spills to it.
    if (job.format == EXACT_F16)
        add_terms<EXACT_F16>(job);
    else if (job.format == EXACT_BF16)
        add_terms<EXACT_BF16>(job);
    else if (job.format == EXACT_F32)
        add_terms<EXACT_F32>(job);
    else
        add_terms<EXACT_F64>(job);
    __syncthreads(); // Every thread has spilled its sum before the table is read.
    if (threadIdx.x < EXACT_WORDS) {
        deposit(words, threadIdx.x, table_word(threadIdx.x));
        if (blockIdx.x == 0)
            carry(words, threadIdx.x);
    }
}

// Each block takes one accumulator. With no `others`, it only carries.
extern "C" __global__ void redop_exact_merge(int64_t *sums, const int64_t *others) {
    const uint64_t first = uint64_t{blockIdx.x} * EXACT_WORDS;
    if (threadIdx.x >= EXACT_WORDS)
        return;
    redop::exact::carry(sums + first, threadIdx.x);
    if (others)
        redop::exact::deposit(sums + first, threadIdx.x, others[first + threadIdx.x]);
}

// Each block takes one accumulator. Its threads find the digits in use, and one rounds them.
extern "C" __global__ void redop_exact_round(double *results, const int64_t *sums,
                                             uint64_t divisor) {
    __shared__ int64_t words[EXACT_WORDS];
    __shared__ exact_magnitude_t magnitude;
    __shared__ int first, last;
    const int i = threadIdx.x;
    if (i < EXACT_WORDS)
        words[i] = sums[uint64_t{blockIdx.x} * EXACT_WORDS + i];
    if (i == 0) {
        first = EXACT_DIGITS;
        last = -1;
    }
    __syncthreads(); // The bounds are set before any thread widens them.
    if (i < EXACT_DIGITS && words[i]) {
        atomicMin(&first, i);
        atomicMax(&last, i);
    }
    __syncthreads(); // The words and the bounds are complete before thread 0 reads them.
    if (i == 0)
        results[blockIdx.x] = exact_round(words, first, last, divisor, &magnitude);
}
