/* Launching kernels/fold/fold.cuh. The device must be current throughout. */
#ifndef REDOP_CUDA_FOLD_H
#define REDOP_CUDA_FOLD_H

#include "cuda/kernels.h"
#include "kernels/collective/guard_abi.h"
#include "op/subtree.h"

typedef struct {
    const device_t *device;
    redop_stream_t stream;
    size_t max_blocks;
    bool takes_general;           /* see kernel_choose */
    const call_record_t *records; /* each rank's, whose arguments replace the op's; or NULL */
    host_status_t *status;        /* gets `failure` if the divisor turns out to be zero */
    uint32_t failure;
} fold_launch_t;

/* How many sources the fold kernel is specialised for: `nsrc`, or 0. */
int gpu_fold_ranks(const variant_t *variant, int nsrc);

/* One kernel runs every stage of the int8 wire, on up to MAX_PEERS sources. */
static inline kernel_key_t gpu_fold_key(const op_t *op, subtree_t subtree) {
    const int ranks = gpu_fold_ranks(op->variant, subtree.sources);
    if (op->wire.group)
        return (kernel_key_t){
            .variant = op->variant, .kind = KERNEL_WIRE_FOLD, .ranks = ranks ? MAX_PEERS : 0};
    return (kernel_key_t){.variant = op->variant,
                          .kind = KERNEL_FOLD,
                          .ranks = ranks,
                          .numbers = {subtree.reads_partials, subtree.writes_partials}};
}

/* Checks nothing. If gpu_fold_ranks is 0, it takes a table from the stream's memory pool. */
redop_status_t gpu_fold(const fold_launch_t *launch, const op_t *op, subtree_t subtree,
                        const void *const *src, void *dst, size_t count);

/* Copies host bytes, as they are now, to the device in stream order. */
redop_status_t gpu_put(const device_t *device, void *to, const void *from, size_t bytes,
                       redop_stream_t stream);

#endif
