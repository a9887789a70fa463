// Segment and strided reductions. plugin/tensor/segment.c launches it, and defines SEGMENT_PASS.
//
// The contract's tree pairs neighbours level by level, so any aligned power-of-two range of a
// segment is a subtree. A thread reduces such a run in registers, a lane group joins its runs by
// shuffles, a binary counter joins the lane group's steps, and a later pass joins the pieces of a
// long segment. However the work is cut, the bits are the same.
#pragma once

#include "kernels/tensor/segment_job.cuh"

namespace redop {

constexpr int PASS = SEGMENT_PASS;
constexpr bool BY_OFFSETS = PASS != PASS_FIXED && PASS != PASS_FIXED_MERGE;

__device__ __forceinline__ subtotal reduce_partials(const segment_params_t &p, const op_functor &op,
                                                    uint64_t row, uint64_t column, int count) {
    auto *from = reinterpret_cast<const subtotal *>(p.partials_in) + row * p.columns + column;
    subtotal x[RUN];
#pragma unroll
    for (int i = 0; i < RUN; i++)
        x[i] = from[min(i, count - 1) * p.columns];
    return run_tree(op, count, [&](int i) { return x[i]; });
}

// The whole warp calls this, and member 0 of each lane group gets the result of the lane group's
// job.
__device__ __forceinline__ subtotal reduce_job(const segment_params_t &p, const op_functor &op,
                                               const op_args &args, const job &work,
                                               uint64_t column, int member) {
    const char *origin = work.origin + static_cast<int64_t>(column) * p.column_stride;
    const int width = 1 << p.log_width;
    subtotal open[MOST_OPEN], a = {};
    int left = work.count;
#pragma unroll 1
    for (int step = 0;; step++) {
        const int mine = left - member * RUN;
        const uint32_t first = work.first + work.count - mine;
        const bool full = all_runs_are_full(mine), more = left > width * RUN;
        if (mine > 0) {
            if constexpr (PASS == PASS_MERGE || PASS == PASS_FIXED_MERGE)
                a = reduce_partials(p, op, work.reads + first, column, mine);
            else
                a = reduce_run(p, op, args, read_run(p, origin, first, mine), first, mine, full);
        }
        a = join_lanes(op, a, width, member, p.log_columns, mine);
        if (member == 0 && left > 0)
            a = count_step(op, open, step, a, more);
        if (!__any_sync(~0U, more))
            return a;
        left = more ? left - width * RUN : 0;
    }
}

__device__ __forceinline__ void take_piece(job &work, const segment_params_t &p, uint32_t piece,
                                           uint32_t leaves) {
    work.first = piece << p.log_piece;
    work.count = min(leaves - work.first, 1U << p.log_piece);
    work.finishes = work.count == leaves;
}

__device__ __forceinline__ job fixed_job(const segment_params_t &p, uint64_t number) {
    job work = {.segment = p.pieces == 1 ? number : number / p.pieces, .length = p.length};
    work.origin = p.src + offset_of(p.outer, work.segment);
    work.reads = work.segment * p.leaves;
    work.writes = number;
    take_piece(work, p, number - work.segment * p.pieces, p.leaves);
    return work;
}

__device__ __forceinline__ job job_by_offsets(const segment_params_t &p, uint64_t number,
                                              uint32_t listed, bool leads) {
    if (PASS == PASS_SHORT)
        return short_job(p, number, leads);
    uint32_t entry = PASS == PASS_MERGE ? number : 0;
    for (uint32_t end = PASS == PASS_MERGE ? 0 : listed; entry + 1 < end;) {
        uint32_t middle = entry + (end - entry) / 2;
        if (p.list[middle].first_piece <= number)
            entry = middle;
        else
            end = middle;
    }
    job work = bounds_of(p, p.list[entry].segment);
    uint32_t pieces = pieces_in(p, work.length);
    work.reads = p.list[entry].first_piece;
    work.writes = number;
    work.finishes = true;
    if (PASS == PASS_PIECES && number - work.reads < pieces)
        take_piece(work, p, number - work.reads, work.length);
    else if (PASS == PASS_MERGE && pieces > 1)
        work.count = pieces;
    return work;
}

// Sets `listed`, and returns how many jobs this pass has.
__device__ __forceinline__ uint64_t count_jobs(const segment_params_t &p, uint32_t &listed) {
    if (!BY_OFFSETS || PASS == PASS_SHORT)
        return p.segments * p.pieces;
    if (p.tally->overflowed)
        return 0;
    listed = p.tally->claimed >> 32;
    return PASS == PASS_MERGE ? listed : static_cast<uint32_t>(p.tally->claimed);
}

} // namespace redop

extern "C" __global__ void __launch_bounds__(SEGMENT_THREADS)
    redop_segment(const __grid_constant__ segment_params_t p, redop::op_args args) {
    using namespace redop;
    if (!fetch_args(p, args))
        return;

    uint32_t listed = 0;
    const uint64_t items = count_jobs(p, listed) * p.tiles;
    const uint32_t log_lanes = p.log_width + p.log_columns, lane = threadIdx.x % WARP;
    const uint32_t side = lane & ((1 << p.log_columns) - 1);
    const int member = lane >> p.log_columns & ((1 << p.log_width) - 1);

    // A warp stays together, since it shuffles: lanes with no job go through the motions.
#pragma unroll 1
    for (uint64_t thread = uint64_t{blockIdx.x} * SEGMENT_THREADS + threadIdx.x;
         (thread - lane) >> log_lanes < items; thread += uint64_t{gridDim.x} * SEGMENT_THREADS) {
        uint64_t item = thread >> log_lanes, number = item, column = 0;
        if constexpr (SEGMENT_READING != READ_ALONG) {
            number = p.tiles == 1 ? item : item / p.tiles;
            column = (item - number * p.tiles) << p.log_columns | side;
        }
        job work = {};
        if (item < items && column < p.columns)
            work = BY_OFFSETS ? job_by_offsets(p, number, listed, member == 0 && column == 0)
                              : fixed_job(p, number);

        const op_functor op = functor_for(p, args, max(work.length, 1U));
        subtotal total = reduce_job(p, op, args, work, column, member);
        if (member != 0 || work.count == 0)
            continue;
        if (work.finishes)
            write_result(p, op, work.segment * p.columns + column, total);
        else
            reinterpret_cast<subtotal *>(p.partials_out)[work.writes * p.columns + column] = total;
    }
}
