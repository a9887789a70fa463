/* What plugin/tensor and its kernels must agree on. */
#ifndef REDOP_KERNELS_TENSOR_ABI_H
#define REDOP_KERNELS_TENSOR_ABI_H

#include "kernels/abi.h"

/* The kernels of scatter.cuh. The preprocessor picks one, so these cannot be an enum. */
#define SCATTER_DIRECT 1
#define SCATTER_BY_TABLE 2
#define SCATTER_SPARSE 3

/* ---- Faults that only a kernel can see: one word in host memory, the kind above the position ----
 */

enum { FAULT_INDEX = 1, FAULT_OFFSETS, FAULT_TOO_LONG, FAULT_ZERO_DIVISOR, FAULT_SHIFT = 56 };

/* 32- or 64-bit integers. A negative one reads as a number that is not below `limit`. */
typedef struct {
    const char *data;
    uint64_t limit;
    uint32_t wide;
} indices_t;

/* ---- Scatter ---- */

enum {
    SCATTER_THREADS = 256,
    SCATTER_UNROLL = 4,
    TABLE_THREADS = 1024,
    TABLE_BYTES = 32768,
};

/* Both are counted from 1, so that zeroed memory is an empty entry. */
typedef struct {
    unsigned long long row;  /* of dst */
    unsigned long long copy; /* its row in the f32 scratch, if the index names it more than once */
} row_entry_t;

/* The rows of dst that an index names, as a hash table that is at most half full. */
typedef struct {
    row_entry_t *entries;
    uint64_t capacity;
    unsigned long long *copy_count;
    uint64_t *copied_rows; /* the row of dst for each row of the scratch */
} row_map_t;

typedef struct {
    char *narrow, *wide;
    uint64_t width; /* packs in a row */
    row_map_t map;  /* if it is all zero, there is one row */
} convert_params_t;

typedef struct {
    const char *src;
    char *dst;
    indices_t index;
    uint64_t packs, width; /* in all of src, and in a row */
    uint64_t *fault;
    /* The first and the last word of dst if it owns only part of them, else 0; and the two words
     * that stand in for them. */
    uint64_t ragged[2];
    char *stand_ins;
    uint32_t slots, copies; /* elements in dst, and how many times the table holds each */
    row_map_t map;          /* for the sparse kernel, with its f32 scratch */
    char *wide;
} scatter_params_t;

/* ---- Segments ---- */

enum { SEGMENT_THREADS = 128, SEGMENT_DIMS = 8, WARP = 32 };

/* How a thread reads its run of consecutive elements of a segment. */
enum {
    READ_ALONG,  /* they are adjacent: 16-byte loads, shifted into place */
    READ_ACROSS, /* columns are adjacent and aligned: a pack of columns from each row */
    READ_GATHER, /* one element at a time */
};

/* Segments that a lane group of the batch kernel takes at once, so that enough loads are in flight.
 */
ABI_FN uint32_t segment_batch(uint32_t run_bytes) { return run_bytes > 32 ? 2 : 4; }

/* No less than the size of a partial result, whether or not the op works on packed words. */
ABI_FN uint32_t segment_partial_bytes(uint32_t lanes, uint32_t in_size, uint32_t acc_size) {
    return lanes * (in_size > acc_size ? in_size : acc_size);
}

enum {
    PASS_FIXED,       /* segments of one length, whole or in pieces */
    PASS_FIXED_MERGE, /* the partial results of those pieces, whole or in pieces */
    PASS_SHORT,       /* by offsets: reduces the short segments, and lists the others */
    PASS_PIECES,      /* the pieces of the listed segments */
    PASS_MERGE,       /* their partial results */
};

typedef struct {
    int64_t shape[SEGMENT_DIMS], strides[SEGMENT_DIMS]; /* strides in bytes */
    int32_t dims;                                       /* at least 1 */
} axes_t;

typedef struct {
    uint64_t segment, first_piece;
} long_segment_t;

typedef struct {
    uint64_t claimed; /* long segments in the high half, and their pieces in the low */
    uint64_t overflowed;
} tally_t;

typedef struct {
    const char *src;
    char *dst;
    uint64_t whole_begin, whole_end; /* the aligned 16-byte vectors that lie within src */
    const char *partials_in;         /* [piece][column] */
    char *partials_out;
    uint64_t *fault;
    kernel_args_t args;

    axes_t outer, reduced; /* from a segment's number, and a position in it, to its place in src */
    int64_t column_stride;
    uint64_t segments, columns, tiles; /* a tile is the columns that one warp takes side by side */
    uint32_t log_columns, log_width;   /* a warp's lanes are [segment or piece][member][column] */
    uint32_t log_piece; /* leaves in a piece; a power of two, so a piece is a subtree */
    uint32_t length, leaves, pieces; /* of a fixed segment. `length` is the op's n */

    indices_t offsets;
    uint32_t longest_short, longest;
    tally_t *tally;
    long_segment_t *list;
    uint32_t list_capacity, piece_capacity;
} segment_params_t;

#endif
