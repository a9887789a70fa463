// Loads, stores and copies at any alignment. They write no byte outside their range, and read none
// past its end.
#pragma once

#include "kernels/common/ptx.cuh"

namespace redop {

using ptx::reuse;

template <class Pack>
__device__ __forceinline__ bool is_aligned_for(const void *address) {
    return reinterpret_cast<uintptr_t>(address) % alignof(Pack) == 0;
}

template <class Pack, reuse Reuse>
__device__ __forceinline__ Pack load_aligned(const char *from) {
    if constexpr (alignof(Pack) == 16) {
        pack<ptx::vector, sizeof(Pack) / 16> vectors;
#pragma unroll
        for (int i = 0; i < sizeof(Pack) / 16; i++)
            vectors.lane[i] = sizeof(Pack) == 16
                                  ? ptx::load<Reuse>(from)
                                  : reinterpret_cast<const ptx::vector *>(from)[i]; // L1 helps
        return detail::bit_cast<Pack>(vectors);
    } else {
        return *reinterpret_cast<const Pack *>(from);
    }
}

template <reuse Reuse, class Pack>
__device__ __forceinline__ void store_aligned(char *to, const Pack &x) {
    if constexpr (alignof(Pack) == 16) {
        auto vectors = detail::bit_cast<pack<ptx::vector, sizeof(Pack) / 16>>(x);
#pragma unroll
        for (int i = 0; i < sizeof(Pack) / 16; i++)
            ptx::store<Reuse>(to + 16 * i, vectors.lane[i]);
    } else {
        *reinterpret_cast<Pack *>(to) = x;
    }
}

// Sixteen bytes, of which the first `bytes` are real and the rest zero. Not inlined: it is rare,
// and there would be a copy for every source.
static __device__ __noinline__ ptx::vector load_loose(const char *from, uint32_t bytes) {
    ptx::vector v = {};
    uint32_t shape = static_cast<uint32_t>(reinterpret_cast<uintptr_t>(from)) | bytes;
    if (shape % 4 == 0) {
#pragma unroll
        for (uint32_t i = 0; i < 4; i++)
            if (4 * i < bytes)
                v.lane[i] = reinterpret_cast<const uint32_t *>(from)[i];
    } else if (shape % 2 == 0) {
#pragma unroll
        for (uint32_t i = 0; i < 8; i++)
            if (2 * i < bytes)
                v.lane[i / 2] |= uint32_t{reinterpret_cast<const uint16_t *>(from)[i]}
                                 << i % 2 * 16;
    } else {
#pragma unroll
        for (uint32_t i = 0; i < 16; i++)
            if (i < bytes)
                v.lane[i / 4] |= uint32_t{reinterpret_cast<const uint8_t *>(from)[i]} << i % 4 * 8;
    }
    return v;
}

__device__ __forceinline__ void store_in_parts(char *to, ptx::vector v, uint32_t bytes) {
    uint32_t shape = static_cast<uint32_t>(reinterpret_cast<uintptr_t>(to)) | bytes;
    if (shape % 4 == 0) {
#pragma unroll
        for (uint32_t i = 0; i < 4; i++)
            if (4 * i < bytes)
                reinterpret_cast<uint32_t *>(to)[i] = v.lane[i];
    } else if (shape % 2 == 0) {
#pragma unroll
        for (uint32_t i = 0; i < 8; i++)
            if (2 * i < bytes)
                reinterpret_cast<uint16_t *>(to)[i] = v.lane[i / 2] >> i % 2 * 16;
    } else {
#pragma unroll
        for (uint32_t i = 0; i < 16; i++)
            if (i < bytes)
                reinterpret_cast<uint8_t *>(to)[i] = v.lane[i / 4] >> i % 4 * 8;
    }
}

static __device__ __noinline__ void store_loose(char *to, ptx::vector v, uint32_t bytes) {
    store_in_parts(to, v, bytes);
}

// A whole pack at any alignment, with no call, for a loop that has no registers to spare.
template <reuse Reuse, class Pack>
__device__ __forceinline__ void store_skewed(char *to, const Pack &x) {
    if (is_aligned_for<Pack>(to))
        return store_aligned<Reuse>(to, x);
    ptx::vector vectors[(sizeof(Pack) + 15) / 16] = {};
    memcpy(vectors, &x, sizeof x);
#pragma unroll
    for (uint32_t at = 0; at < sizeof(Pack); at += 16)
        store_in_parts(to + at, vectors[at / 16], min(uint32_t{sizeof(Pack)} - at, 16U));
}

// `available` is the bytes left in the buffer, which may be fewer than a pack.
template <class Pack>
__device__ __forceinline__ Pack load_any(const char *from, uint32_t available) {
    if (available >= sizeof(Pack) && is_aligned_for<Pack>(from))
        return load_aligned<Pack, reuse::normal>(from);
    uint32_t bytes = min(available, uint32_t{sizeof(Pack)});
    ptx::vector vectors[(sizeof(Pack) + 15) / 16] = {};
    for (uint32_t at = 0; at < sizeof(Pack); at += 16)
        if (at < bytes)
            vectors[at / 16] = load_loose(from + at, min(bytes - at, 16U));
    Pack x;
    memcpy(&x, vectors, sizeof x);
    return x;
}

template <class Pack>
__device__ __forceinline__ void store_any(char *to, const Pack &x, uint32_t available) {
    if (available >= sizeof(Pack) && is_aligned_for<Pack>(to))
        return store_aligned<reuse::normal>(to, x);
    uint32_t bytes = min(available, uint32_t{sizeof(Pack)});
    ptx::vector vectors[(sizeof(Pack) + 15) / 16] = {};
    memcpy(vectors, &x, sizeof x);
    for (uint32_t at = 0; at < sizeof(Pack); at += 16)
        if (at < bytes)
            store_loose(to + at, vectors[at / 16], min(bytes - at, 16U));
}

// Moves words down by `skew` bytes, which is under 16; the last four are left over. It goes in
// steps of known size, since registers cannot be indexed.
template <int Words>
__device__ __forceinline__ void drop_bytes(uint32_t (&w)[Words], uint32_t skew) {
#pragma unroll
    for (int i = 0; i < Words - 2; i++)
        w[i] = skew & 8 ? w[i + 2] : w[i];
#pragma unroll
    for (int i = 0; i < Words - 3; i++)
        w[i] = skew & 4 ? w[i + 1] : w[i];
#pragma unroll
    for (int i = 0; i < Words - 4; i++)
        w[i] = __funnelshift_r(w[i], w[i + 1], 8 * skew);
}

// Bytes at any alignment, read as aligned vectors and shifted into place. The first vector may
// start before them, which is safe because no allocation starts inside one.
class skewed_source {
public:
    using cover = pack<ptx::vector, 2>;

    __device__ __forceinline__ explicit skewed_source(const char *from)
        : skew_(reinterpret_cast<uintptr_t>(from) % 16), base_(from - skew_) {}

    // How many vectors' worth can be had without reading past this many bytes.
    __device__ __forceinline__ uint32_t vectors_in(uint32_t bytes) const {
        return skew_ ? max((bytes + skew_) / 16, 1U) - 1 : bytes / 16;
    }

    template <reuse Reuse>
    __device__ __forceinline__ cover load(uint32_t index) const {
        cover c = {{ptx::load<Reuse>(base_ + 16 * index)}};
        if (skew_)
            c.lane[1] = ptx::load<Reuse>(base_ + 16 * index + 16);
        return c;
    }

    __device__ __forceinline__ ptx::vector shifted(const cover &c) const {
        auto words = detail::bit_cast<pack<uint32_t, 8>>(c);
        drop_bytes(words.lane, skew_);
        return detail::bit_cast<cover>(words).lane[0];
    }

private:
    uint32_t skew_;
    const char *base_;
};

// Threads [0, threads), at least 48 of them, copy bytes at any alignment. Stores are aligned
// vectors, but for a few bytes at either end, which go one to a thread.
static __device__ __noinline__ void copy_loose(char *to, const char *from, uint32_t bytes,
                                               uint32_t thread, uint32_t threads) {
    constexpr int unroll = 4;
    const uint32_t head = min(bytes, static_cast<uint32_t>(-reinterpret_cast<uintptr_t>(to) % 16));
    const skewed_source body(from + head);
    const uint32_t vectors = body.vectors_in(bytes - head);
    const uint32_t edge = thread < head ? thread : thread + 16 * vectors;
    const char byte = edge < bytes ? from[edge] : 0;
#pragma unroll 1
    for (uint32_t first = thread; first < vectors; first += unroll * threads) {
        skewed_source::cover c[unroll] = {};
#pragma unroll
        for (int u = 0; u < unroll; u++)
            if (uint32_t i = first + u * threads; i < vectors)
                c[u] = body.load<reuse::twice>(i);
#pragma unroll
        for (int u = 0; u < unroll; u++)
            if (uint32_t i = first + u * threads; i < vectors)
                ptx::store<reuse::normal>(to + head + 16 * i, body.shifted(c[u]));
    }
    if (edge < bytes)
        to[edge] = byte;
}

// Sets every bit of a failed call's output: a NaN in every float format.
static __device__ __noinline__ void poison(char *output, uint64_t bytes, uint64_t thread,
                                           uint64_t threads) {
    ptx::vector ones = {{~0U, ~0U, ~0U, ~0U}};
    for (uint64_t at = 16 * thread; at < bytes; at += 16 * threads)
        store_any(output + at, ones, bytes - at < 16 ? static_cast<uint32_t>(bytes - at) : 16);
}

} // namespace redop
