/* What one rank sends in a planned exchange. The plan's own code runs, with a carrier that only
 * counts, so no data and no other rank is needed. */
#ifndef REDOP_TOOLS_TRAFFIC_H
#define REDOP_TOOLS_TRAFFIC_H

#include "plan/exchange.h"

typedef struct {
    size_t bytes, messages;
} flow_t;

typedef struct {
    const flow_t *to; /* for each rank */
    bool moves_in_team;
    size_t team_bytes; /* sent to the team's other members */
    size_t folds, folded_bytes;
    size_t scratch_bytes; /* how far into the scratch it reaches */
} step_traffic_t;

typedef void step_visitor_t(void *context, size_t step, const step_traffic_t *traffic);

/* Needs the exchange's network, shape, accumulator size and plan, but no buffer. */
redop_status_t traffic_count(const exchange_t *planned, step_visitor_t *visit, void *context);

/* The room for data that set-up leaves of REDOP_SCRATCH on the NCCL transport. */
size_t traffic_nccl_scratch(size_t setting, int ranks, bool has_teams);

#endif
