/* NCCL's times, by the model with which NCCL 2.30 picks an algorithm (src/graph/tuning.cc), for
 * Hopper GPUs with NVLink inside a node. It leaves out NVLS and CollNet, which can be quicker, and
 * the fitted penalties for medium sizes. */
#ifndef REDOP_MODEL_NCCL_TIME_H
#define REDOP_MODEL_NCCL_TIME_H

#include "plan/plan.h"
#include "tools/model/cluster.h"

/* Each takes its best protocol. `bytes` is a rank's input. Only an all-reduce has a tree. */
double nccl_ring_time(const cluster_t *cluster, collective_t collective, size_t bytes);
double nccl_tree_time(const cluster_t *cluster, size_t bytes);

/* What a rank sends in one group of ncclSend and ncclRecv. */
typedef struct {
    size_t messages, bytes_leaving, bytes_inside;
} sends_t;

/* NCCL has no model of these. This gives them one hop of its tree, and its cost for each post.
 * Over a network they take the Simple protocol, however small they are. */
double nccl_sends_time(const cluster_t *cluster, sends_t sends);

#endif
