/* The machines that redop-model predicts for. Times are in microseconds, and rates in bytes a
 * microsecond. */
#ifndef REDOP_MODEL_CLUSTER_H
#define REDOP_MODEL_CLUSTER_H

#include <stdbool.h>

typedef struct {
    int ranks, per_node;
    int links;        /* of a node, which its ranks share evenly */
    double link_rate; /* each way */
    double latency;   /* of a hop between nodes, beyond what NCCL assumes of InfiniBand */
    double node_rate; /* at which a rank sends inside its node, and at which it folds */
    double kernel;    /* a small kernel's time on its stream */
    bool has_ll128;
} cluster_t;

#endif
