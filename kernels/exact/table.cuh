// A block's exact accumulator in shared memory, and how it joins the one in global memory.
#pragma once

#include "kernels/exact/abi.h"

namespace redop::exact {

// Shared memory has no native atomic add of 64 bits, so a word is two halves. Lanes use different
// copies, since neighbouring values mostly go to the same words.
constexpr int COPIES = 16;
__shared__ uint32_t lower_halves[EXACT_WORDS][COPIES];
__shared__ int32_t upper_halves[EXACT_WORDS][COPIES];

__device__ __forceinline__ void clear_table() {
    for (int i = threadIdx.x; i < EXACT_WORDS * COPIES; i += EXACT_THREADS)
        lower_halves[i / COPIES][i % COPIES] = upper_halves[i / COPIES][i % COPIES] = 0;
}

__device__ __forceinline__ void add_to_table(const exact_term_t &term) {
    const uint32_t copy = threadIdx.x % COPIES;
#pragma unroll
    for (int k = 0; k < 3; k++) {
        if (!term.part[k])
            continue;
        uint32_t lower = static_cast<uint32_t>(term.part[k]);
        bool wrapped = atomicAdd(&lower_halves[term.at + k][copy], lower) + lower < lower;
        if (int32_t upper = static_cast<int32_t>(term.part[k] >> 32) + wrapped)
            atomicAdd(&upper_halves[term.at + k][copy], upper);
    }
}

static __device__ __noinline__ void spill(double x) { add_to_table(exact_term_of(x)); }

static __device__ __noinline__ void spill_product(double x, double y) {
    exact_product_t product = exact_product_of(x, y);
    add_to_table(product.low);
    add_to_table(product.high);
}

// Each thread starts at another copy, to keep off the others' banks.
__device__ __forceinline__ int64_t table_word(int i) {
    uint64_t word = 0;
#pragma unroll
    for (int k = 0; k < COPIES; k++) {
        int copy = (i / 2 + k) % COPIES;
        word += (static_cast<uint64_t>(upper_halves[i][copy]) << 32) + lower_halves[i][copy];
    }
    return static_cast<int64_t>(word);
}

// Adds to word i of an accumulator in global memory, with a carry, so that no word grows by more
// than 2^32.
__device__ __forceinline__ void deposit(int64_t *words, int i, int64_t word) {
    auto *at = reinterpret_cast<unsigned long long *>(words + i);
    if (int64_t kept = exact_kept(word, i))
        atomicAdd(at, static_cast<unsigned long long>(kept));
    if (int64_t passed = exact_passed(word, i))
        atomicAdd(at + 1, static_cast<unsigned long long>(passed));
}

// Taking a word out and depositing it keeps the sum, whatever other blocks add meanwhile.
__device__ __forceinline__ void carry(int64_t *words, int i) {
    auto *at = reinterpret_cast<unsigned long long *>(words + i);
    deposit(words, i, static_cast<int64_t>(atomicExch(at, 0)));
}

} // namespace redop::exact
