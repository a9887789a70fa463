// A lane group's work on a segment: its bounds, the list of long segments, and the joining of its
// steps.
#pragma once

#include "kernels/tensor/segment_run.cuh"

namespace redop {

// A piece of a segment, which may be all of it.
struct job {
    uint64_t segment;
    const char *origin;    // of the segment in src
    uint32_t length;       // the op's n
    uint32_t first, count; // its leaves; none if there is nothing to do
    uint64_t reads;        // the segment's first row of partials_in
    uint64_t writes;       // the piece's row of partials_out
    bool finishes;
};

__device__ __forceinline__ uint32_t pieces_in(const segment_params_t &p, uint32_t length) {
    return ((length - 1) >> p.log_piece) + 1;
}

// A job with no leaves yet, and with no length if the offsets are bad.
__device__ __forceinline__ job bounds_of(const segment_params_t &p, uint64_t segment) {
    uint64_t begin = index_at(p.offsets, segment), end = index_at(p.offsets, segment + 1);
    bool ordered = begin <= end && end < p.offsets.limit;
    if (ordered && end - begin <= p.longest)
        return {segment, p.src + begin * p.reduced.strides[0], static_cast<uint32_t>(end - begin)};
    report(p.fault, ordered ? FAULT_TOO_LONG : FAULT_OFFSETS, segment);
    return {};
}

// One atomic claims both an entry and its pieces, so the list is sorted by first piece. Only
// segments that overlap can outgrow it, and then another runs backwards and has been reported.
__device__ __forceinline__ void list_long_segment(const segment_params_t &p, const job &work) {
    uint32_t pieces = pieces_in(p, work.length);
    uint64_t before =
        atomicAdd(reinterpret_cast<unsigned long long *>(&p.tally->claimed), 1ULL << 32 | pieces);
    uint64_t entry = before >> 32, first_piece = static_cast<uint32_t>(before);
    if (entry < p.list_capacity && first_piece + pieces <= p.piece_capacity)
        p.list[entry] = {work.segment, first_piece};
    else
        p.tally->overflowed = true;
}

// All of a short segment. A long one has no leaves here, and the thread that `leads` lists it.
__device__ __forceinline__ job short_job(const segment_params_t &p, uint64_t segment, bool leads) {
    job work = bounds_of(p, segment);
    work.finishes = true;
    if (work.length <= p.longest_short)
        work.count = work.length;
    else if (leads)
        list_long_segment(p, work);
    return work;
}

constexpr int MOST_OPEN = 20; // the host keeps a piece under 2^20 steps

} // namespace redop
