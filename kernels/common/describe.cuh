// Makes an op's layout readable in the PTX, so that a GPU job needs no C compiler to learn it.
#pragma once

#include "kernels/common/reduce.cuh"

extern "C" {
__device__ redop_layout_t redop_layout = {redop::IN_SIZE,
                                          sizeof(redop::op_parts::acc),
                                          redop::OUT_SIZE,
                                          redop::op_parts::has_args ? sizeof(redop::op_args) : 0,
                                          redop::op_parts::own_in,
                                          redop::op_parts::own_out,
                                          redop::op_parts::prepare_takes_args};
}
