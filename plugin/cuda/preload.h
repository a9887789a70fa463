/* Loading kernels before any call needs them. */
#ifndef REDOP_CUDA_PRELOAD_H
#define REDOP_CUDA_PRELOAD_H

#include "cuda/kernels.h"

/* Compiles those that are not loaded yet, side by side, and loads them unless a communicator on the
 * device stays busy. It reports nothing: a call that needs a missing kernel tries again, and says
 * why it failed. The device must be current. */
void kernels_preload(const kernel_key_t *keys, size_t count, const device_t *device);

/* Compiles them side by side, into the cache. Needs no GPU. */
redop_status_t kernels_precompile(const kernel_key_t *keys, size_t count, int sm);

#endif
