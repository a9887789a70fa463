/* What the host and the kernels must agree on: parameters, and the layout of a peer window. */
#ifndef REDOP_KERNELS_ABI_H
#define REDOP_KERNELS_ABI_H

#include <redop/detail/layout.h>

#ifdef __cplusplus
#define ABI_FN static REDOP_INLINE constexpr
#else
#define ABI_FN REDOP_FN
#endif

enum {
    MAX_PEERS = 16, /* also the most sources that a fold kernel is specialised for */
    MAX_LANES = 16, /* every pack's lane count divides this */
    FOLD_THREADS = 512,
    PEER_THREADS = 512,
    TEAM_THREADS = 256, /* a block's teams pipeline apart, so one works while another waits */
    TEAMS = PEER_THREADS / TEAM_THREADS,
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

/* Whether the flagged kernel can hold a pack from every rank in registers. */
ABI_FN bool pack_fits_lines(uint32_t pack_bytes) { return pack_bytes % 8 == 0 && pack_bytes <= 48; }

/* Packs of each source that a thread has in flight, so that few sources still fill the pipe. */
ABI_FN uint32_t fold_unroll(uint32_t sources, uint32_t pack_bytes) {
    return sources == 0 || pack_bytes > 16 || sources > 4 ? 1 : sources > 2 ? 2 : 4;
}

/* ---- Failure: one word, so that one store publishes it ---- */

enum {
    FAILED_TIMEOUT = 1,
    FAILED_ABORT,
    FAILED_MISMATCH,
    FAILED_ZERO_DIVISOR,
    FAILED_IN_TRANSPORT,
    FAILED_LOCALLY,
    FAILED_ELSEWHERE
};

/* `culprit` is the rank that was missing or differed; `field` indexes the call's signature. */
ABI_FN uint32_t failure_word(uint32_t kind, uint32_t reporter, uint32_t culprit, uint32_t field) {
    return kind | field << 4 | (reporter & 0xfff) << 8 | (culprit & 0xfff) << 20;
}

ABI_FN uint32_t failure_of_rank(uint32_t kind, uint32_t rank) {
    return failure_word(kind, rank, rank, 0);
}
ABI_FN uint32_t failure_kind(uint32_t failure) { return failure & 0xf; }
ABI_FN uint32_t failure_field(uint32_t failure) { return failure >> 4 & 0xf; }
ABI_FN uint32_t failure_reporter(uint32_t failure) { return failure >> 8 & 0xfff; }
ABI_FN uint32_t failure_culprit(uint32_t failure) { return failure >> 20; }

/* In host memory that the GPU can reach. */
typedef struct {
    uint32_t failure;
    uint32_t last_was_staged; /* number of the latest registered call that staged after all */
    uint32_t times_staged;
    uint32_t call_edges; /* on the nccl path, starts and ends of calls: odd while one runs */
} host_status_t;

/* What all ranks must pass alike. */
enum {
    SIGN_COLLECTIVE,
    SIGN_ROOT,
    SIGN_TYPE,
    SIGN_OP,
    SIGN_COUNT_LOW,
    SIGN_COUNT_HIGH,
    SIGNATURE_WORDS,
    SIGN_SHARED_ARGS = SIGNATURE_WORDS, /* the arguments that `prepare` does not take */
    SIGN_PLAN,                          /* the peer path's blocks and tiles */
    CALL_REFUSED = 0xff,                /* as SIGN_COLLECTIVE: the rank could not make the call */
};

/* The failure of `rank`, whose signature first differs from that of `other` in this field. */
ABI_FN uint32_t failure_of_mismatch(uint32_t field, uint32_t rank, uint32_t word, uint32_t other,
                                    uint32_t others_word) {
    if (field == SIGN_COLLECTIVE && (word == CALL_REFUSED || others_word == CALL_REFUSED))
        return failure_of_rank(FAILED_LOCALLY, word == CALL_REFUSED ? rank : other);
    return failure_word(FAILED_MISMATCH, rank, other, field);
}

/* The handshake of the nccl path. Its size is fixed, so it arrives even if the calls differ. */
typedef struct {
    char args[REDOP_LIMIT_ARGS];
    uint32_t word[SIGN_SHARED_ARGS + 1];
    uint32_t number; /* the call's; a record with another is left over from an earlier call */
} call_record_t;

/* A failure_word, or 0 if `other` has made the same call or has not been heard from. */
ABI_FN uint32_t compare_records(const call_record_t *records, uint32_t rank, uint32_t other) {
    const call_record_t *own = &records[rank], *theirs = &records[other];
    for (uint32_t w = 0; theirs->number == own->number && w <= SIGN_SHARED_ARGS; w++)
        if (theirs->word[w] != own->word[w])
            return failure_of_mismatch(w, rank, own->word[w], other, theirs->word[w]);
    return 0;
}

ABI_FN uint32_t digest_of_args(const char *args, uint32_t bytes) {
    uint32_t digest = 0;
    for (uint32_t i = 0; i < bytes; i++) {
        digest = (digest + (uint8_t)args[i] + 1) * 0x9e3779b1U;
        digest ^= digest >> 15;
    }
    return digest;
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

/* A window is this header, then one region per thread block:
 *
 *     block_control_t
 *     lines     [2][ranks][line_bytes]           data with its flags
 *     staging   [TEAMS][2][ranks][slot_bytes]    fenced tiles; a rank's own slot holds results
 *
 * Block b of a rank deals only with block b of the others. Each [2] alternates. */
typedef struct {
    uint32_t failure;
    uint32_t padding[255];
} window_header_t;

enum {
    HELLO_REGISTERED = SIGNATURE_WORDS,
    HELLO_PLAN = SIGN_PLAN,
    HELLO_ADDRESSES = 8,
    HELLO_ARGS = 12,
    HELLO_WORDS = HELLO_ARGS + REDOP_LIMIT_ARGS / 4 + 4,
};

typedef struct {
    uint32_t calls; /* epochs live here, not in parameters, which a graph would freeze */
    uint32_t barriers[31];
    uint32_t arrived[14][32]; /* [team][rank] */
    uint32_t left[32];        /* the last registered call that each rank has left */
    uint64_t hello[2][MAX_PEERS][HELLO_WORDS]; /* a word and the call's epoch in each */
} block_control_t;

/* This rank's dealings with one owner: the elements that the owner folds. */
typedef struct {
    char *window;
    const char *in;
    char *out; /* NULL if this rank does not receive their result */
    uint64_t count;
    uint64_t there[2]; /* in and out as the owner addresses them, when registered */
} peer_entry_t;

typedef struct {
    host_status_t *status;
    char *output; /* all of it, for a failed call to fill */
    uint64_t output_bytes;
    uint64_t timeout_ns; /* 0: none */
    kernel_args_t args;
    uint32_t signature[SIGNATURE_WORDS];
    uint32_t block_bytes, line_bytes, slot_bytes;
    uint32_t tile; /* elements of each shard that a team (with flags: a block) takes at a time */
    uint32_t steps;
    uint32_t result_takers; /* a bit for each rank that gets results from other owners */
    uint32_t registered;    /* the call's number if this rank's buffers are, else 0 */
    uint32_t plan;          /* a hash of the blocks and tiles */
    uint32_t counts_staging, compares_args;
    int32_t rank, ranks;
    uint32_t general_op; /* as in general_fold_t; counts and tiles are then in bytes */
} peer_params_t;

/* The multimem kernel stages in a second window, laid out as the first. */
typedef struct {
    char *multicast;
    char *copies[MAX_PEERS]; /* the kernel uses its own rank's; the stand-in uses all */
} switch_params_t;

#endif
