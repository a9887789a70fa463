/* The part of NCCL's API that redop uses, declared here and bound at run time to the copy that the
 * process has loaded. tests/abi_test.cpp holds it to nccl.h. */
#ifndef REDOP_NCCL_API_H
#define REDOP_NCCL_API_H

#include <stdbool.h>

#include "base/error.h"

typedef struct ncclComm *nccl_comm_t;
typedef struct {
    char bytes[128];
} nccl_id_t;

/* ncclConfig_t as of 2.32. Fields are only ever appended; `size` tells which are there. */
typedef struct {
    size_t size;
    unsigned magic, version;
    int blocking, cluster_size, min_ctas, max_ctas;
    const char *net_name;
    int split_share, traffic_class;
    const char *comm_name;
    int collnet, cta_policy, shrink_share, nvls_ctas, channels_per_peer, nvlink_scheduling;
    int graph_usage, rma_contexts, p2p_peers, graph_ordering, launch_order;
    int later[37];
} nccl_config_t;

/* Our name, nccl.h's, and the value. */
#define NCCL_CONSTANTS(X)                                                                          \
    X(NCCL_SUCCESS, ncclSuccess, 0)                                                                \
    X(NCCL_CUDA_ERROR, ncclUnhandledCudaError, 1)                                                  \
    X(NCCL_SYSTEM_ERROR, ncclSystemError, 2)                                                       \
    X(NCCL_INVALID_ARGUMENT, ncclInvalidArgument, 4)                                               \
    X(NCCL_INVALID_USAGE, ncclInvalidUsage, 5)                                                     \
    X(NCCL_REMOTE_ERROR, ncclRemoteError, 6)                                                       \
    X(NCCL_IN_PROGRESS, ncclInProgress, 7)                                                         \
    X(NCCL_OP_SUM, ncclSum, 0)                                                                     \
    X(NCCL_OP_PROD, ncclProd, 1)                                                                   \
    X(NCCL_OP_MAX, ncclMax, 2)                                                                     \
    X(NCCL_OP_MIN, ncclMin, 3)                                                                     \
    X(NCCL_OP_AVG, ncclAvg, 4)                                                                     \
    X(NCCL_BUILTIN_OPS, ncclNumOps, 5)                                                             \
    X(NCCL_TYPES, ncclNumTypes, 12)                                                                \
    X(NCCL_BYTE, ncclUint8, 1)                                                                     \
    X(NCCL_U64, ncclUint64, 5)                                                                     \
    X(NCCL_SCALAR_ON_DEVICE, ncclScalarDevice, 0)                                                  \
    X(NCCL_SCALAR_ON_HOST, ncclScalarHostImmediate, 1)                                             \
    X(NCCL_SYMMETRIC, NCCL_WIN_COLL_SYMMETRIC, 1)

#define NCCL_ENUMERATE(ours, theirs, value) ours = (value),
enum { NCCL_CONSTANTS(NCCL_ENUMERATE) };

/* Name, whether a supported NCCL may lack it, and parameters. */
#define NCCL_FUNCTIONS(X)                                                                          \
    X(GetVersion, false, (int *))                                                                  \
    X(GetUniqueId, false, (nccl_id_t *))                                                           \
    X(CommInitRankConfig, false, (nccl_comm_t *, int, nccl_id_t, int, nccl_config_t *))            \
    X(CommSplit, false, (nccl_comm_t, int, int, nccl_comm_t *, nccl_config_t *))                   \
    X(CommFinalize, false, (nccl_comm_t))                                                          \
    X(CommDestroy, false, (nccl_comm_t))                                                           \
    X(CommAbort, false, (nccl_comm_t))                                                             \
    X(CommCount, false, (nccl_comm_t, int *))                                                      \
    X(CommUserRank, false, (nccl_comm_t, int *))                                                   \
    X(CommCuDevice, false, (nccl_comm_t, int *))                                                   \
    X(CommGetAsyncError, false, (nccl_comm_t, int *))                                              \
    X(GroupStart, false, (void))                                                                   \
    X(GroupEnd, false, (void))                                                                     \
    X(Send, false, (const void *, size_t, int, int, nccl_comm_t, redop_stream_t))                  \
    X(Recv, false, (void *, size_t, int, int, nccl_comm_t, redop_stream_t))                        \
    X(AllGather, false, (const void *, void *, size_t, int, nccl_comm_t, redop_stream_t))          \
    X(AllReduce, false, (const void *, void *, size_t, int, int, nccl_comm_t, redop_stream_t))     \
    X(Reduce, false, (const void *, void *, size_t, int, int, int, nccl_comm_t, redop_stream_t))   \
    X(ReduceScatter, false, (const void *, void *, size_t, int, int, nccl_comm_t, redop_stream_t)) \
    X(RedOpCreatePreMulSum, false, (int *, void *, int, int, nccl_comm_t))                         \
    X(RedOpDestroy, false, (int, nccl_comm_t))                                                     \
    X(MemAlloc, false, (void *, size_t))                                                           \
    X(MemFree, false, (void *))                                                                    \
    X(CommWindowRegister, true, (nccl_comm_t, void *, size_t, void **, int))                       \
    X(CommWindowDeregister, true, (nccl_comm_t, void *))                                           \
    X(GetLsaMultimemDevicePointer, true, (void *, size_t, void *))                                 \
    X(GetPeerDevicePointer, true, (void *, size_t, int, void *))

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator */
#define NCCL_DECLARE(name, optional, parameters) int(*name) parameters;
typedef struct {
    NCCL_FUNCTIONS(NCCL_DECLARE)
    const char *(*GetErrorString)(int);
    const char *(*GetLastError)(nccl_comm_t);
    void *handle;
    int version;
} nccl_api_t;

/* Usable once nccl_bind or nccl_load has succeeded. These are NCCL's own functions, never a
 * drop-in's. */
extern nccl_api_t nccl FOR_DROPINS(nccl);

/* For a caller that holds a communicator: any other copy of NCCL would misread it. */
redop_status_t nccl_bind(void) FOR_DROPINS(nccl_bind);
/* The same, for a caller that can pass calls on to an NCCL that is too old. It may lack anything.
 */
redop_status_t nccl_bind_any(void) FOR_DROPINS(nccl_bind_any);
static inline bool nccl_is_too_old(void) { return nccl.version < 22800; }
/* Loads NCCL first, if the process has none. */
redop_status_t nccl_load(void);

redop_status_t nccl_status(int result, const char *call) FOR_DROPINS(nccl_status);
#define NCCL(function, ...) nccl_status(nccl.function(__VA_ARGS__), "nccl" #function)

/* Waits out a non-blocking communicator's `result`; returns the final one. */
int nccl_settle(nccl_comm_t comm, int result, double deadline);

/* A blocking communicator that shares nothing. `max_ctas` may be 0. The device must be current. */
redop_status_t nccl_create(nccl_comm_t *comm, int ranks, const nccl_id_t *id, int rank,
                           int max_ctas);
redop_status_t nccl_create_with(nccl_comm_t *comm, int ranks, const nccl_id_t *id, int rank,
                                nccl_config_t *config);

/* Destroys this process's ranks of one communicator. From 2.32 that waits for the node's other
 * ranks, for ever if one has aborted or died; so after ten seconds they are aborted. An abort at
 * once could cut off what a slower rank has yet to receive. One that a graph may hold is never
 * aborted, but left to a thread, since NCCL waits for the graph. */
void nccl_destroy_all(const nccl_comm_t *comms, size_t count, bool in_graphs);
static inline void nccl_destroy(nccl_comm_t comm) { nccl_destroy_all(&comm, 1, false); }

#endif
