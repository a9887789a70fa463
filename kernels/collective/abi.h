/* What the host and the peer kernels must agree on: the scratch, and a launch's work list. */
#ifndef REDOP_KERNELS_COLLECTIVE_ABI_H
#define REDOP_KERNELS_COLLECTIVE_ABI_H

#include "kernels/abi.h"
#include "kernels/wire/abi.h"

enum {
    MOST_KERNEL_RANKS = 72, /* an NVL72 rack; the host takes MAX_PEERS */
    PEER_THREADS = 512,
    WARP_GROUP_THREADS = 256, /* warp groups pipeline apart, so one works while another waits */
    WARP_GROUPS = PEER_THREADS / WARP_GROUP_THREADS,
    /* A long call on registered buffers takes short tiles, which keeps its accesses together. */
    DIRECT_LONG_STEPS = 8,
    DIRECT_TILE_PACKS = 1024,
};

/* A rank's scratch is this header, then one region for each channel:
 *
 *     channel_control_t
 *     handshakes [2][ranks][HANDSHAKE_WORDS]            a word and the call's epoch in each
 *     lines      [2][ranks][line_bytes]                 LL data with its flags
 *     staging    [WARP_GROUPS][2][ranks][slot_bytes]    Simple tiles; a rank's own slot has results
 *     own input  [WARP_GROUPS][2][slot_bytes]           only in host memory, for the CPU to fold
 *
 * A channel of one rank deals only with the same channel of the others. Each [2] alternates.
 *
 * In host memory, a rank also has a header and each channel's channel_control_t in its own GPU, for
 * the words that no other rank touches. Those need an atomic, or are read too often for the bus. */
typedef struct {
    uint32_t failure;
    uint32_t asked_at; /* when a kernel last read the host's words */
    uint32_t padding[254];
} scratch_header_t;

enum {
    HANDSHAKE_REGISTERED = SIGNATURE_WORDS,
    HANDSHAKE_PLAN = SIGN_PLAN,
    HANDSHAKE_ADDRESSES = 8,
    HANDSHAKE_ARGS = 12,
    HANDSHAKE_WORDS = HANDSHAKE_ARGS + REDOP_LIMIT_ARGS / 4 + 4,
};

/* A row is whole cache lines, so that one which peers write shares none with another. */
enum { ROW_WORDS = (MOST_KERNEL_RANKS + 63) / 64 * 64 };

/* How a warp group has its rank's CPU fold a tile. Each side writes a cache line of its own. */
typedef struct {
    uint64_t job; /* a cpu_job, with its number in the upper half */
    uint64_t padding[15];
    uint32_t done[32]; /* The first is the number of the last job that is done. */
} cpu_mailbox_t;

enum { CPU_JOB_OPS = 64 };

/* `op` is as in general_fold_t, and `half` is the one that holds the inputs. */
ABI_FN uint32_t cpu_job(uint32_t op, uint32_t half, uint32_t bytes) {
    return (bytes * 2 + half) * CPU_JOB_OPS + op;
}
ABI_FN uint32_t cpu_job_op(uint32_t job) { return job % CPU_JOB_OPS; }
ABI_FN uint32_t cpu_job_half(uint32_t job) { return job / CPU_JOB_OPS % 2; }
ABI_FN uint32_t cpu_job_bytes(uint32_t job) { return job / CPU_JOB_OPS / 2; }

typedef struct {
    uint32_t calls;                 /* epochs live here, not in parameters, which a graph freezes */
    uint32_t barriers[WARP_GROUPS]; /* how many each warp group has entered */
    uint32_t cpu_jobs[ROW_WORDS - 1 - WARP_GROUPS]; /* and how many jobs it has posted */
    uint32_t arrived[WARP_GROUPS][ROW_WORDS];       /* the barriers of each peer */
    uint32_t left[ROW_WORDS]; /* the last registered call that each has left */
    cpu_mailbox_t cpu[WARP_GROUPS];
} channel_control_t;

ABI_FN uint32_t bytes_before_lines(uint32_t ranks) {
    return (uint32_t)sizeof(channel_control_t) + 2 * ranks * HANDSHAKE_WORDS * 8;
}

/* The next two count slots from the start of a channel's staging. */
ABI_FN uint32_t slot_index(uint32_t ranks, uint32_t group, uint32_t half, uint32_t writer) {
    return (group * 2 + half) * ranks + writer;
}
ABI_FN uint32_t own_input_slot_index(uint32_t ranks, uint32_t group, uint32_t half) {
    return WARP_GROUPS * 2 * ranks + group * 2 + half;
}

/* Who gets the results of the other owners' shards, if not one rank. */
enum { NO_RANK = 0xff, EVERY_RANK = 0xfe };

/* All that ranks must have alike in a call. Calls of one size share one. A general kernel takes its
 * tile and counts in bytes. */
typedef struct {
    uint32_t signature[SIGNATURE_WORDS];
    uint32_t plan; /* a hash of the blocks and tiles, and of the list's */
    uint32_t tile; /* elements of each shard that a warp group (in LL: a block) takes at once */
    uint32_t steps;
    uint8_t blocks, receiver, compares_args;
    /* Owners take their shards in turn from this one on: up to `piece` elements, `stride` after the
     * previous owner's, of the input's `count`. In one shot the stride may be 0. */
    uint8_t first_owner;
    uint64_t count, piece, stride;
    uint64_t shards_at; /* 0, or the offset of a shard_t for each rank, which replace the stride */
} work_shape_t;

typedef struct {
    uint64_t first, count;
} shard_t;

ABI_FN shard_t shard_of(const work_shape_t *shape, uint32_t owner, uint32_t ranks) {
    const uint32_t place = owner - shape->first_owner + (owner < shape->first_owner ? ranks : 0);
    const uint64_t first = place * shape->stride;
    const uint64_t left = first < shape->count ? shape->count - first : 0;
    const shard_t shard = {first, left < shape->piece ? left : shape->piece};
    return shard;
}

/* One call. Each `_at` is the offset of a record from the start of the list. */
typedef struct {
    const char *send;
    char *recv;
    uint16_t shape_at;
    uint16_t
        args_at; /* a kernel_args_t, and after it the arguments if they are not on the device */
    /* For `send` and for `recv`: what each rank adds to our addresses to get its own for the same
     * bytes, as a uint64_t. Both are 0 unless both buffers are registered. */
    uint16_t views_at[2];
} work_t;

/* One thread block's part in one call. */
typedef struct {
    uint16_t work_at;
    uint16_t block; /* which of the call's */
} turn_t;

typedef struct {
    char *scratch; /* rank 0's */
    uint64_t scratch_stride;
    char *own; /* this rank's scratch, or what it keeps in its GPU if that is in host memory */
    /* Turn t runs on channel (first_channel + t) % channels, and a block keeps to one channel. */
    uint16_t turns_at, turns, first_channel, channels;
    int32_t rank, ranks;
    uint32_t channel_bytes, line_bytes, slot_bytes;
    uint32_t general_op; /* as in general_fold_t */
    host_status_t *status;
    uint64_t timeout_ns; /* 0: none */
    uint32_t number;     /* the launch's, for host_status_t */
    uint8_t counts_staging, on_host;
    /* The multimem kernel stages in an NCCL window, laid out as the scratch. This record holds its
     * multicast address, then each rank's ordinary one, of which only the stand-in uses all. */
    uint16_t window_at;

    /* A node's team is `ranks` of the communicator's `all_ranks`, from `first_rank` on. It scatters
     * into accumulators, which a general kernel knows to be `widening` times the input's size. */
    int32_t first_rank, all_ranks;
    uint32_t widening;
    wire_stage_t wire;
    const uint32_t *spoilt; /* not 0 if the results that a team gathers are not to be trusted */
} list_head_t;

/* A peer kernel's one parameter, and the most that any driver takes. A launch passes only the bytes
 * that it has filled. */
enum { WORK_LIST_BYTES = 4096 };

typedef union {
    list_head_t head;
    char bytes[WORK_LIST_BYTES];
} work_list_t;

#endif
