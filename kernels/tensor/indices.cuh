// Reading the caller's indices, and reporting a bad one.
#pragma once

#include "kernels/tensor/abi.h"

namespace redop {

// Read once, so they should leave the cache before anything else does.
__device__ __forceinline__ uint64_t index_at(const indices_t &indices, uint64_t i) {
    return indices.wide ? __ldcs(reinterpret_cast<const unsigned long long *>(indices.data) + i)
                        : __ldcs(reinterpret_cast<const unsigned *>(indices.data) + i);
}

// One lane of those that are here writes: the word is across the bus, and all indices may be bad.
__device__ __forceinline__ void report(uint64_t *fault, uint64_t kind, uint64_t position) {
    if (__ffs(__activemask()) - 1 == threadIdx.x % WARP)
        *static_cast<volatile uint64_t *>(fault) = kind << FAULT_SHIFT | position;
}

} // namespace redop
