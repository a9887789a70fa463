// Short segments of adjacent elements, by offsets. With a lane group to each, a warp would take as
// long as its longest. Here a block lines up the runs of all its segments and deals them out
// evenly; each thread then joins the runs of one segment.
#pragma once

#include "kernels/tensor/segment_job.cuh"

namespace redop {

constexpr int BATCH_RUNS = 8 * SEGMENT_THREADS; // runs at a time

struct segment_in_line {
    const char *origin;
    uint32_t length, first_run;
};

// Whole block. Returns the runs of the threads before this one, and sets those of all.
__device__ __forceinline__ int line_up(int runs, int &total) {
    __shared__ int of_warp[SEGMENT_THREADS / WARP];
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    int so_far = runs;
#pragma unroll
    for (int apart = 1; apart < WARP; apart *= 2)
        if (int lower = __shfl_up_sync(~0U, so_far, apart); lane >= apart)
            so_far += lower;
    if (lane == WARP - 1)
        of_warp[warp] = so_far;
    __syncthreads();
    total = 0;
#pragma unroll
    for (int w = 0; w < SEGMENT_THREADS / WARP; w++) {
        so_far += w < warp ? of_warp[w] : 0;
        total += of_warp[w];
    }
    return so_far - runs;
}

} // namespace redop

extern "C" __global__ void __launch_bounds__(SEGMENT_THREADS)
    redop_segment(const __grid_constant__ segment_params_t p, redop::op_args args) {
    using namespace redop;
    static_assert(SEGMENT_THREADS <= 256, "an owner is a byte");
    __shared__ segment_in_line line[SEGMENT_THREADS];
    __shared__ uint8_t owners[BATCH_RUNS];
    __shared__ subtotal of_run[BATCH_RUNS];
    if (!fetch_args(p, args))
        return;

    const uint64_t segment = uint64_t{blockIdx.x} * SEGMENT_THREADS + threadIdx.x;
    const job work = segment < p.segments ? short_job(p, segment, true) : job{};
    const op_functor op = functor_for(p, args, max(work.length, 1U));
    int total;
    const int runs = (work.count + RUN - 1) / RUN, first = line_up(runs, total);
    line[threadIdx.x] = {work.origin, work.count, static_cast<uint32_t>(first)};

    subtotal open[MOST_OPEN], a = {};
#pragma unroll 1
    for (int start = 0; start < total; start += BATCH_RUNS) {
        const int begin = max(first - start, 0), end = min(first + runs - start, BATCH_RUNS);
#pragma unroll 1
        for (int i = begin; i < end; i++)
            owners[i] = threadIdx.x;
        __syncthreads(); // the owners are known, and the previous batch's runs have been joined
#pragma unroll 1
        for (int i = threadIdx.x; i < min(total - start, BATCH_RUNS); i += SEGMENT_THREADS) {
            const segment_in_line owner = line[owners[i]];
            const uint32_t at = (start + i - owner.first_run) * RUN;
            const int left = owner.length - at;
            of_run[i] = reduce_run(p, functor_for(p, args, owner.length), args,
                                   read_run(p, owner.origin, at, left), at, left, false);
        }
        __syncthreads(); // the runs are reduced
#pragma unroll 1
        for (int i = begin; i < end; i++)
            a = count_step(op, open, start + i - first, of_run[i], start + i + 1 < first + runs);
    }
    if (runs > 0)
        write_result(p, op, segment, a);
}
