/* The paths that a call can take, and the counts that REDOP_STATS prints. */
#ifndef REDOP_TRANSPORT_STATS_H
#define REDOP_TRANSPORT_STATS_H

#include <stdint.h>

#define EACH_PATH(X)                                                                               \
    X(NONE, "none", "it is empty")                                                                 \
    X(LOCAL, "local", "there is one rank")                                                         \
    X(PEER_ONE_SHOT, "peer-one-shot", "it is small enough to send whole, with flags")              \
    X(PEER_TWO_SHOT, "peer-two-shot", "its shards are small enough to send with flags")            \
    X(PEER_STAGED, "peer-staged",                                                                  \
      "it is too large for flags, and not in aligned, registered buffers")                         \
    X(PEER_DIRECT, "peer-direct", "it is large, and this rank's buffers are registered")           \
    X(PCIE_ONE_SHOT, "pcie-one-shot", "it is small enough to send whole, with flags")              \
    X(PCIE_TWO_SHOT, "pcie-two-shot", "its shards are small enough to send with flags")            \
    X(PCIE_STAGED, "pcie-staged", "it is too large for flags, and the GPU folds it")               \
    X(PCIE_CPU, "pcie-cpu", "it is too large for flags, and the CPU folds it")                     \
    X(NCCL_ONE_SHOT, "nccl-one-shot", "it is small, or no result has to be passed on")             \
    X(NCCL_TWO_SHOT, "nccl-two-shot", "it is too large for one shot")                              \
    X(NODES, "nodes", "nodes can fold their own ranks first, or the ranks are many")               \
    X(NODES_FUSED_ONE_SHOT, "nodes-fused-one-shot",                                                \
      "it is small, and no result has to cross the network")                                       \
    X(NODES_FUSED, "nodes-fused", "each node folds its own ranks first, in a fused kernel")        \
    X(MULTIMEM, "multimem", "it is large, and the switch can do its op")                           \
    X(SHM_ONE_SHOT, "shm-one-shot", "it fits a mailbox")                                           \
    X(SHM_TWO_SHOT, "shm-two-shot", "it is too large for a mailbox")                               \
    X(MPI_ONE_SHOT, "mpi-one-shot", "it is small, or no result has to be passed on")               \
    X(MPI_TWO_SHOT, "mpi-two-shot", "it is too large for one shot")                                \
    X(MPI_NODES, "mpi-nodes", "nodes can fold their own ranks first, or the ranks are many")

#define PATH_ENUMERATE(name, text, reason) VIA_##name,
typedef enum { EACH_PATH(PATH_ENUMERATE) PATH_COUNT } path_t;

const char *path_name(path_t path);
/* Why a call takes it, given its communicator's transport. */
const char *path_reason(path_t path);

void stats_count(path_t path);
/* For calls whose path turned out otherwise on the device. */
void stats_recount(path_t from, path_t to, uint64_t calls);

#endif
