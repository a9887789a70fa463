// The op that a kernel is compiled for. The text before this header defines redop_op (the op's
// source), REDOP_RANKS and REDOP_OUTPUT_IS_F32.
#pragma once

#include "kernels/abi.h"
#include "kernels/common/access.cuh"
#include "kernels/common/subtree.cuh"

namespace redop {

#ifndef REDOP_READS_PARTIALS
#define REDOP_READS_PARTIALS 0
#define REDOP_WRITES_PARTIALS 0
#endif

using whole_op = detail::completed<redop_op::source::redop_parts>;
constexpr bool IS_SUBTREE = REDOP_READS_PARTIALS || REDOP_WRITES_PARTIALS;
using op_parts =
    detail::either<IS_SUBTREE, subtree_op<whole_op, REDOP_READS_PARTIALS, REDOP_WRITES_PARTIALS>,
                   whole_op>;
using in_element = op_parts::stored_in;
using out_element =
    detail::either<REDOP_OUTPUT_IS_F32 && !REDOP_WRITES_PARTIALS, float, op_parts::stored_out>;
using op_args = op_parts::args;

struct op_functor : detail::pack_functor<op_parts, in_element, out_element> {
    int first_rank; // of source 0

    __device__ __forceinline__ explicit op_functor(int n, const op_args *args = nullptr,
                                                   int first = 0)
        : pack_functor(n, args), first_rank(first) {}
};

constexpr bool IS_GENERAL = false;
constexpr int RANKS = REDOP_RANKS;            // 0: known only at run time
constexpr int RANK_SLOTS = RANKS ? RANKS : 1; // for arrays, which may not be empty
constexpr uint32_t IN_SIZE = sizeof(in_element);
constexpr uint32_t OUT_SIZE = sizeof(out_element);
constexpr uint32_t LANES = pack_lanes(IN_SIZE, sizeof(op_parts::acc), OUT_SIZE);

using in_pack = pack<in_element, LANES>;
// A pack on its way from memory. Narrow lanes would be taken apart as soon as each load returned,
// which makes the next load wait.
using in_words =
    detail::either<sizeof(in_pack) % 4 == 0, pack<uint32_t, (sizeof(in_pack) + 3) / 4>, in_pack>;
using out_pack = pack<out_element, LANES>;
using partial = op_functor::partial<LANES>;

#ifndef REDOP_MOST_UNROLLED
#define REDOP_MOST_UNROLLED MAX_PEERS
#endif

// Whether a pack from every source is in registers at once. If not, a batch of them is.
constexpr bool UNROLLS = RANKS > 0 &&
                         RANKS <= REDOP_MOST_UNROLLED &&RANKS * sizeof(in_pack) <= 384 &&
                         sizeof(partial) <= 256;
constexpr int BATCH = RANKS > REDOP_MOST_UNROLLED && sizeof(in_pack) <= 16 && sizeof(partial) <= 64
                          ? 8
                          : 1;

} // namespace redop
