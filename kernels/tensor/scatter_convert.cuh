// Copies rows of a narrow dst to f32 scratch (CONVERT_WIDENS), or rounds them back.
// plugin/tensor/scatter_wide.c also defines the type row CONVERT_TYPE, and CONVERT_LANES.
#pragma once

#include <redop/detail/types.h>
#include <redop/pack.cuh>

#include "kernels/tensor/abi.h"

extern "C" __global__ void __launch_bounds__(SCATTER_THREADS)
    redop_convert(const __grid_constant__ convert_params_t p) {
    using namespace redop;
    using element = REDOP_COLUMN(REDOP_COLUMN_STORED, CONVERT_TYPE);
    using narrow_pack = pack<element, CONVERT_LANES>;
    using wide_pack = pack<float, CONVERT_LANES>;
    const uint64_t *rows = p.map.copied_rows;
    const uint64_t packs = rows ? *p.map.copy_count * p.width : p.width;
    for (uint64_t i = uint64_t{blockIdx.x} * SCATTER_THREADS + threadIdx.x; i < packs;
         i += uint64_t{gridDim.x} * SCATTER_THREADS) {
        narrow_pack *narrow = reinterpret_cast<narrow_pack *>(p.narrow) +
                              (rows ? rows[i / p.width] * p.width + i % p.width : i);
        wide_pack *wide = reinterpret_cast<wide_pack *>(p.wide) + i;
        if constexpr (CONVERT_WIDENS) {
            *wide = cast<float>(narrow_pack(*narrow));
        } else {
            const wide_pack total = *wide;
            narrow_pack result = cast<element>(total);
            // A NaN that dst already held keeps its bits, as its row may have had no update.
            for (int lane = 0; lane < CONVERT_LANES; lane++)
                if (isnan(total.lane[lane]) && isnan(detail::widen(narrow->lane[lane])))
                    result.lane[lane] = narrow->lane[lane];
            *narrow = result;
        }
    }
}
