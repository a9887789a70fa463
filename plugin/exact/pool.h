/* Device memory, in stream order, for the accumulators that a call makes for itself. */
#ifndef REDOP_EXACT_POOL_H
#define REDOP_EXACT_POOL_H

#include "cuda/device.h"

/* Made on first use, and kept. The device must be current. */
redop_status_t exact_pool(gpu_pool_t *pool, const device_t *device);

#endif
