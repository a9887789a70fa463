/* What a call on several nodes costs: counted from its real plan, with the letters and the vote
 * that transport/nccl/messages.c adds, and with the REDOP_* settings of this process. */
#ifndef REDOP_MODEL_COST_H
#define REDOP_MODEL_COST_H

#include "base/error.h"
#include "plan/plan.h"
#include "tools/model/cluster.h"

/* Each is the most of any rank that was asked. */
typedef struct {
    size_t steps;       /* those with messages */
    size_t connections; /* peers of NCCL's */
    size_t scratch_bytes;
    size_t data_leaving, all_leaving; /* bytes to other nodes, without the letters and with them */
    size_t team_bytes;
    double microseconds; /* a prediction */
} cost_t;

/* A sum or mean of bf16. `bytes` is a rank's input, which must be a value or more for each share.
 */
redop_status_t cost_of_call(cost_t *cost, const cluster_t *cluster, collective_t collective,
                            size_t bytes, bool int8_wire);

#endif
