// A thread's share of an exact sum. A term goes to the first of three places that can hold it: the
// plain sum of its 16 bytes, the thread's expansion, or the block's table.
#pragma once

#include "kernels/common/ptx.cuh"
#include "kernels/exact/expansion.cuh"

namespace redop::exact {

enum class terms { values, squares, products };

template <exact_format_t Format, terms Terms>
struct adder {
    static constexpr int SIZE = Format == EXACT_F64 ? 8 : Format == EXACT_F32 ? 4 : 2;
    static constexpr int LANES = 16 / SIZE;
    static constexpr bool READS_Y = Terms == terms::products;
    static constexpr bool NEEDS_TWO_F64 = SIZE == 8 && Terms != terms::values;
    // Terms of 24 bits at most leave room in an f64 for their neighbours' other exponents.
    static constexpr bool IS_SHORT = SIZE == 2 || (SIZE == 4 && Terms == terms::values);

    expansion sum, errors;

    static __device__ __forceinline__ double element(const ptx::vector &v, int i) {
        if constexpr (SIZE == 8)
            return redop_f64_from_bits(uint64_t{v.lane[2 * i + 1]} << 32 | v.lane[2 * i]);
        else if constexpr (SIZE == 4)
            return redop_f32_from_bits(v.lane[i]);
        else if constexpr (Format == EXACT_BF16)
            return redop_f32_from_bits(i % 2 ? v.lane[i / 2] & 0xffff0000U : v.lane[i / 2] << 16);
        else
            return redop_widen_f16({static_cast<uint16_t>(v.lane[i / 2] >> i % 2 * 16)});
    }

    static __device__ __forceinline__ double element_at(const char *array, uint64_t i) {
        if constexpr (SIZE == 8)
            return reinterpret_cast<const double *>(array)[i];
        else if constexpr (SIZE == 4)
            return reinterpret_cast<const float *>(array)[i];
        else
            return element({{reinterpret_cast<const uint16_t *>(array)[i]}}, 0);
    }

    static __device__ __forceinline__ void drop_first(ptx::vector &v) {
#pragma unroll
        for (int i = 0; i < 4; i++) {
            uint64_t pair = uint64_t{i < 3 ? v.lane[i + 1] : 0} << 32 | v.lane[i];
            v.lane[i] = static_cast<uint32_t>(pair >> 8 * SIZE);
        }
    }

    __device__ __forceinline__ void add_term(double x, double y) {
        if constexpr (!NEEDS_TWO_F64) {
            sum.add(Terms == terms::values ? x : x * y);
        } else {
            // Above this exponent, the last bit of the product's error is no less than 2^-1074.
            constexpr int LEAST_FIELD = 56;
            double product = x * y;
            if (exact_exponent_field(product) >= LEAST_FIELD && exact_is_finite(product)) {
                sum.add(product);
                errors.add(__fma_rn(x, y, -product));
            } else if (product != 0 || (x != 0 && y != 0)) {
                spill_product(x, y);
            }
        }
    }

    // A sum that is the same whether every step rounds up or down has not been rounded.
    __device__ __forceinline__ bool add_at_once(const ptx::vector &xs, const ptx::vector &ys) {
        double up = Terms == terms::values ? element(xs, 0) : element(xs, 0) * element(ys, 0);
        double down = up;
#pragma unroll
        for (int i = 1; i < LANES; i++) {
            double x = element(xs, i), y = element(ys, i);
            up = Terms == terms::values ? __dadd_ru(x, up) : __fma_ru(x, y, up);
            down = Terms == terms::values ? __dadd_rd(x, down) : __fma_rd(x, y, down);
        }
        if (up == down)
            sum.add(up);
        return up == down;
    }

    __device__ __forceinline__ void add_vector(ptx::vector xs, ptx::vector ys) {
        if constexpr (!IS_SHORT) {
#pragma unroll
            for (int i = 0; i < LANES; i++)
                add_term(element(xs, i), element(ys, i));
        } else if (!add_at_once(xs, ys)) {
#pragma unroll 1 // It is rare, and unrolled it would be most of the code.
            for (int i = 0; i < LANES; i++) {
                add_term(element(xs, 0), element(READS_Y ? ys : xs, 0));
                drop_first(xs);
                drop_first(ys);
            }
        }
    }

    __device__ __forceinline__ void add_vectors(const char *x, const char *y, uint64_t vectors) {
        constexpr int STEPS = READS_Y ? EXACT_LOADS / 2 : EXACT_LOADS, TILE = STEPS * EXACT_THREADS;
        const uint64_t first = uint64_t{blockIdx.x} * TILE + threadIdx.x;
        const uint64_t stride = uint64_t{gridDim.x} * TILE, y_from_x = READS_Y ? y - x : 0;
        x += 16 * first;
        for (int64_t left = vectors - first; left > 0; left -= stride, x += 16 * stride) {
            ptx::vector xs[STEPS] = {}, ys[STEPS] = {};
#pragma unroll
            for (int k = 0; k < STEPS; k++) {
                const char *at = x + 16 * k * EXACT_THREADS;
                if (k * EXACT_THREADS < left)
                    xs[k] = ptx::load<ptx::reuse::normal>(at);
                if (READS_Y && k * EXACT_THREADS < left)
                    ys[k] = ptx::load<ptx::reuse::normal>(at + y_from_x);
            }
#pragma unroll
            for (int k = 0; k < STEPS; k++)
                add_vector(xs[k], READS_Y ? ys[k] : xs[k]);
            recover();
        }
    }

    __device__ __forceinline__ void recover() {
        sum.recover();
        if constexpr (NEEDS_TWO_F64)
            errors.recover();
    }

    // Elements before the first 16-byte boundary and after the last go one by one. So do all, if x
    // and y have their boundaries at different elements.
    __device__ __forceinline__ void run(const exact_terms_t &job) {
        const uintptr_t x = reinterpret_cast<uintptr_t>(job.x);
        const bool in_step = !READS_Y || (x - reinterpret_cast<uintptr_t>(job.y)) % 16 == 0;
        const uint64_t to_boundary = (0 - x) % 16 / SIZE;
        const uint64_t head = in_step && to_boundary < job.count ? to_boundary : job.count;
        const uint64_t vectors = (job.count - head) / LANES;
#pragma unroll 1
        for (uint64_t i = uint64_t{blockIdx.x} * EXACT_THREADS + threadIdx.x;
             i < job.count - vectors * LANES; i += uint64_t{gridDim.x} * EXACT_THREADS) {
            uint64_t at = i < head ? i : i + vectors * LANES;
            add_term(element_at(job.x, at), element_at(READS_Y ? job.y : job.x, at));
            recover();
        }
        add_vectors(job.x + head * SIZE, READS_Y ? job.y + head * SIZE : nullptr, vectors);
        sum.finish();
        if constexpr (NEEDS_TWO_F64)
            errors.finish();
    }
};

template <exact_format_t Format>
__device__ __forceinline__ void add_terms(const exact_terms_t &job) {
    if (!job.y)
        adder<Format, terms::values>{}.run(job);
    else if (job.y == job.x)
        adder<Format, terms::squares>{}.run(job);
    else
        adder<Format, terms::products>{}.run(job);
}

} // namespace redop::exact
