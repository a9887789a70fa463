// Host bytes to the device, by value: unlike a copy from host memory, this never waits for the
// stream, and a graph keeps the bytes rather than their address.
#pragma once

#include "kernels/abi.h"

struct put_payload {
    char bytes[PUT_BYTES];
};

extern "C" __global__ void redop_put(char *to, const __grid_constant__ put_payload payload,
                                     uint32_t bytes) {
    for (uint32_t i = threadIdx.x; i < bytes; i += blockDim.x)
        to[i] = payload.bytes[i];
}
