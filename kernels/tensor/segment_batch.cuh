// Segments of adjacent elements, so short that a lane group takes one in a single step. The
// bookkeeping of segment.cuh would then cost more than the data. SEGMENT_ALIGNED: every run starts
// a vector.
#pragma once

#include "kernels/tensor/segment_run.cuh"

extern "C" __global__ void __launch_bounds__(SEGMENT_THREADS)
    redop_segment(const __grid_constant__ segment_params_t p, redop::op_args args) {
    using namespace redop;
    if (!fetch_args(p, args))
        return;
    const op_functor op = functor_for(p, args, p.length);

    constexpr int batch = segment_batch(RUN * IN_SIZE);
    const int width = 1 << p.log_width, member = threadIdx.x & (width - 1);
    const int groups = SEGMENT_THREADS >> p.log_width, own = threadIdx.x >> p.log_width;
    const int first = member * RUN, left = p.length - first;
    const bool full = all_runs_are_full(left);
    const int64_t stride = p.outer.strides[0]; // not negative

#pragma unroll 1
    for (uint64_t base = uint64_t{blockIdx.x} * groups * batch; base < p.segments;
         base += uint64_t{gridDim.x} * groups * batch) {
        const char *start = p.src + base * stride;
        const int here = min(p.segments - base, static_cast<uint64_t>(groups * batch));
        const bool inside = can_cover(p, start, (here - 1) * stride + p.length * IN_SIZE);
        cover covers[batch];
#pragma unroll
        for (int b = 0; b < batch; b++) {
            int segment = b * groups + own;
            covers[b] = read_cover<SEGMENT_ALIGNED>(
                start + segment * stride + first * IN_SIZE,
                inside && segment < here ? min(left, RUN) * int{IN_SIZE} : 0);
        }
#pragma unroll
        for (int b = 0; b < batch; b++) {
            int segment = b * groups + own, mine = segment < here ? left : 0;
            subtotal a = {};
            if (mine > 0) {
                run x = inside ? shift_into_place(covers[b])
                               : read_slowly(p.reduced, start + segment * stride, first, mine);
                a = reduce_run(p, op, args, x, first, mine, full);
            }
            a = join_lanes(op, a, width, member, 0, mine);
            if (member == 0 && mine > 0)
                write_result(p, op, base + segment, a);
        }
    }
}
