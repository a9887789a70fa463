/* What the host and the kernels must agree on: parameters, and the layout of the scratch. */
#ifndef REDOP_KERNELS_ABI_H
#define REDOP_KERNELS_ABI_H

#include "kernels/failure.h"

enum {
    MAX_PEERS = 16, /* also the most sources that a fold kernel is specialised for */
    MAX_LANES = 16, /* every pack's lane count divides this */
    FOLD_THREADS = 512,
    PEER_THREADS = 512,
    WARP_GROUP_THREADS = 256, /* groups pipeline apart, so one works while another waits */
    WARP_GROUPS = PEER_THREADS / WARP_GROUP_THREADS,
    /* A long call on registered buffers takes short tiles, which keeps its accesses together. */
    DIRECT_LONG_STEPS = 8,
    DIRECT_TILE_PACKS = 1024,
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
    uint32_t last_was_staged; /* number of the latest registered call that staged after all */
    uint32_t times_staged;
    uint32_t call_edges; /* on the nccl path, starts and ends of calls: odd while one runs */
} host_status_t;

/* The handshake of the nccl path. Its size is fixed, so it arrives even if the calls differ. */
typedef struct {
    char args[REDOP_LIMIT_ARGS];
    uint32_t word[SIGN_SHARED_ARGS + 1];
    uint32_t number; /* the call's; a record with another is left over from an earlier call */
} call_record_t;

/* A failure_word, or 0 if `other` has made the same call or its record has yet to arrive. */
ABI_FN uint32_t compare_records(const call_record_t *records, uint32_t rank, uint32_t other) {
    const call_record_t *own = &records[rank], *theirs = &records[other];
    return theirs->number == own->number
               ? compare_signatures(own->word, rank, theirs->word, other, SIGN_SHARED_ARGS + 1)
               : 0;
}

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

/* ---- The peer kernels ---- */

/* A rank's scratch is this header, then one region for each thread block:
 *
 *     block_control_t
 *     lines     [2][ranks][line_bytes]                 LL data with its flags
 *     staging   [WARP_GROUPS][2][ranks][slot_bytes]    Simple tiles; a rank's own slot has results
 *
 * Block b of a rank deals only with block b of the others. Each [2] alternates. */
typedef struct {
    uint32_t failure;
    uint32_t padding[255];
} scratch_header_t;

enum {
    HANDSHAKE_REGISTERED = SIGNATURE_WORDS,
    HANDSHAKE_PLAN = SIGN_PLAN,
    HANDSHAKE_ADDRESSES = 8,
    HANDSHAKE_ARGS = 12,
    HANDSHAKE_WORDS = HANDSHAKE_ARGS + REDOP_LIMIT_ARGS / 4 + 4,
};

/* The counters are in rows of 128 bytes, so that a row that peers write shares no cache line with
 * another. Sixteen rows keep what follows them aligned. */
enum { ROW_WORDS = 32, CONTROL_ROWS = 16 };

typedef struct {
    uint32_t calls; /* epochs live here, not in parameters, which a graph would freeze */
    uint32_t barriers[ROW_WORDS - 1];              /* how many each warp group has entered */
    uint32_t arrived[CONTROL_ROWS - 2][ROW_WORDS]; /* the same of the peers: [warp group][rank] */
    uint32_t left[ROW_WORDS];                      /* the last registered call that each has left */
    uint64_t handshake[2][MAX_PEERS][HANDSHAKE_WORDS]; /* a word and the call's epoch in each */
} block_control_t;

/* This rank's dealings with one owner: the elements that the owner folds. */
typedef struct {
    char *scratch;
    const char *in;
    char *out; /* NULL if this rank does not receive their result */
    uint64_t count;
    uint64_t remote[2]; /* in and out as the owner addresses them, when registered */
} peer_entry_t;

typedef struct {
    host_status_t *status;
    char *output; /* all of it, for a failed call to fill */
    uint64_t output_bytes;
    uint64_t timeout_ns; /* 0: none */
    kernel_args_t args;
    uint32_t signature[SIGNATURE_WORDS];
    uint32_t block_bytes, line_bytes, slot_bytes;
    uint32_t tile; /* elements of each shard that a warp group (in LL: a block) takes at once */
    uint32_t steps;
    uint32_t receivers;  /* a bit for each rank that gets results from other owners */
    uint32_t registered; /* the call's number if this rank's buffers are, else 0 */
    uint32_t plan;       /* a hash of the blocks and tiles */
    uint32_t counts_staging, compares_args;
    int32_t rank, ranks;
    uint32_t general_op; /* as in general_fold_t; counts and tiles are then in bytes */
} peer_params_t;

/* The multimem kernel stages in an NCCL window, laid out as the scratch. */
typedef struct {
    char *multicast;
    char *copies[MAX_PEERS]; /* the kernel uses its own rank's; the stand-in uses all */
} switch_params_t;

#endif
