// Reading an op's arguments from device memory.
#pragma once

#include <redop/detail/types.h>

#include "kernels/abi.h"

namespace redop {

static __device__ __noinline__ uint32_t widened_scalar_bits(const char *scalar, uint32_t type) {
    const uint8_t low = scalar[0];
    auto both = [&] { return static_cast<uint16_t>(low | static_cast<uint8_t>(scalar[1]) << 8); };
    switch (type) {
    case REDOP_COLUMN(REDOP_COLUMN_ID, REDOP_ROW_E4M3):
        return __float_as_uint(redop_widen_e4m3({low}));
    case REDOP_COLUMN(REDOP_COLUMN_ID, REDOP_ROW_E5M2):
        return __float_as_uint(redop_widen_e5m2({low}));
    case REDOP_COLUMN(REDOP_COLUMN_ID, REDOP_ROW_F16):
        return __float_as_uint(redop_widen_f16({both()}));
    default:
        return __float_as_uint(redop_widen_bf16({both()}));
    }
}

// Byte `at` of the arguments at `from`, as the op takes them.
__device__ __forceinline__ uint8_t device_args_byte(const kernel_args_t &args, const char *from,
                                                    uint32_t at) {
    return args.narrow_type ? widened_scalar_bits(from, args.narrow_type) >> 8 * at : from[at];
}

} // namespace redop
