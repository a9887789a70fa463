/* What the host and the kernels must agree on. A folder whose kernels need more has its own abi.h.
 */
#ifndef REDOP_KERNELS_ABI_H
#define REDOP_KERNELS_ABI_H

#include "kernels/failure.h"

enum {
    MAX_PEERS = 16, /* also the most sources that a fold kernel is specialised for */
    MAX_LANES = 16, /* every pack's lane count divides this */
    FOLD_THREADS = 512,
    INLINE_ARGS_BYTES = 2048, /* per-source arguments up to this go in the kernel's parameters */
    PUT_BYTES = 2048,
    PUT_THREADS = 256,
};

/* Elements that a thread handles at once: enough for 16-byte accesses, where registers allow. */
ABI_FN uint32_t pack_lanes(uint32_t in_size, uint32_t acc_size, uint32_t out_size) {
    uint32_t lanes = MAX_LANES;
    while (lanes > 1 && (lanes / 2 * in_size % 16 == 0 || lanes * in_size > 64 ||
                         lanes * acc_size > 256 || lanes * out_size > 256))
        lanes /= 2;
    return lanes;
}

/* Whether the LL kernel can hold a pack from every rank in registers. */
ABI_FN bool pack_fits_lines(uint32_t pack_bytes) { return pack_bytes % 8 == 0 && pack_bytes <= 48; }

/* Packs of each source that a thread has in flight, so that few sources still fill the pipe. */
ABI_FN uint32_t fold_unroll(uint32_t sources, uint32_t pack_bytes) {
    return sources == 0 || pack_bytes > 16 || sources > 4 ? 1 : sources > 2 ? 2 : 4;
}

/* In host memory that the GPU can reach. */
typedef struct {
    uint32_t failure;
    uint32_t last_was_staged; /* the latest launch whose last call was registered, but staged */
    uint32_t times_staged;
    uint32_t call_edges; /* on the nccl path, starts and ends of calls: odd while one runs */
} host_status_t;

typedef struct {
    const char *device;     /* NULL: the arguments are among the kernel's parameters */
    uint64_t required_bits; /* a divisor is zero if it has none of these; 0 for other ops */
    uint32_t stride;        /* from one source's to the next, on the device; 0 if they share */
    uint16_t bytes;
    uint8_t given;
    uint8_t narrow_type; /* 0, or the narrow float at `device`, which stands for an f32 scalar */
} kernel_args_t;

/* ---- The fold kernel ---- */

typedef struct {
    char *dst;
    uint64_t count;
    const char *const *table; /* the sources, when the kernel is not specialised on their number */
    host_status_t *status;
    kernel_args_t args;
    int32_t sources, first_rank, ranks;
    uint32_t failure; /* what to report of a zero divisor */
} fold_params_t;

/* What a general kernel is told in place of being compiled for it. */
typedef struct {
    uint32_t op; /* an index into the list in plugin/cuda/general.c */
    uint32_t lanes, in_size, out_size;
    uint32_t reads_partials, writes_partials;
} general_fold_t;

#endif
