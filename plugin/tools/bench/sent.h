/* How much data a call sends, counted from the plan of the path that it took. */
#ifndef REDOP_BENCH_SENT_H
#define REDOP_BENCH_SENT_H

#include "tools/bench/data.h"

/* Bytes of data that the other ranks get from a rank, and the part of them that leaves its node.
 * Both are means over the ranks, without flags or checks, and NaN where the plan is not known. */
typedef struct {
    double all, off_node;
} sent_t;

/* Collective. It describes the communicator's latest call, which had this count. */
sent_t sent_by_call(const subject_t *subject, const options_t *options, size_t count);

#endif
