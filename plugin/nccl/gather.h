/* An all-gather of small records by sends and receives, which no NCCL_ALGO or NCCL_PROTO rules out.
 * In step k a rank passes the 2^k records that it has to the rank 2^k before it. */
#ifndef REDOP_NCCL_GATHER_H
#define REDOP_NCCL_GATHER_H

#include "nccl/api.h"

typedef struct {
    nccl_comm_t comm;
    redop_stream_t stream;
    int rank, ranks;
    char *records; /* one for each rank, with this rank's in place */
    size_t record_bytes;
} gather_t;

static inline size_t gather_steps(int ranks) {
    return ranks > 1 ? (size_t)(32 - __builtin_clz((unsigned)ranks - 1)) : 0;
}

/* Inside an NCCL group, one for each step. It returns NCCL's result. */
int gather_post(const gather_t *gather, size_t step);

#endif
