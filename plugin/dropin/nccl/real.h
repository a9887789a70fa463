/* The functions that the drop-in stands in for, and NCCL's own versions of them. */
#ifndef REDOP_DROPIN_NCCL_REAL_H
#define REDOP_DROPIN_NCCL_REAL_H

#include <stdint.h>

#include "nccl/api.h"

/* ncclCollConfig_t as of 2.32. Fields are only ever appended; `size` tells which are there. */
typedef struct config_extension {
    struct config_extension *next;
    int vendor, option;
    void *value;
} config_extension_t;

typedef struct {
    size_t size;
    unsigned magic, version;
    config_extension_t *extensions;
    int min_ctas, max_ctas, nvls_ctas, cluster_size;
    const char *algorithms;
    int force_algorithms, cta_policy;
    uint64_t profiler_tag;
    struct CUevent_st *launch_event;
} call_config_t;

typedef struct {
    int count, peer, signal, context;
} signal_wait_t;

#define CONFIG_MAGIC 0xcafebeefU
enum { WINDOW_NETWORK_ONLY = 4, SHRINK_ABORT = 1 };

#define BUFFERS const void *send, void *recv, size_t count, int type
#define QUEUE nccl_comm_t comm, redop_stream_t stream
#define CONFIG const call_config_t *config

/* Each is exported as nccl<name>. An older NCCL lacks some. */
#define WRAPPED_FUNCTIONS(X)                                                                       \
    X(AllReduce, (BUFFERS, int op, QUEUE))                                                         \
    X(AllReduceConfig, (BUFFERS, int op, QUEUE, CONFIG))                                           \
    X(Reduce, (BUFFERS, int op, int root, QUEUE))                                                  \
    X(ReduceConfig, (BUFFERS, int op, int root, QUEUE, CONFIG))                                    \
    X(ReduceScatter, (BUFFERS, int op, QUEUE))                                                     \
    X(ReduceScatterConfig, (BUFFERS, int op, QUEUE, CONFIG))                                       \
    X(Bcast, (void *buffer, size_t count, int type, int root, QUEUE))                              \
    X(Broadcast, (BUFFERS, int root, QUEUE))                                                       \
    X(BroadcastConfig, (BUFFERS, int root, QUEUE, CONFIG))                                         \
    X(AllGather, (BUFFERS, QUEUE))                                                                 \
    X(AllGatherConfig, (BUFFERS, QUEUE, CONFIG))                                                   \
    X(AlltoAll, (BUFFERS, QUEUE))                                                                  \
    X(AlltoAllConfig, (BUFFERS, QUEUE, CONFIG))                                                    \
    X(Gather, (BUFFERS, int root, QUEUE))                                                          \
    X(GatherConfig, (BUFFERS, int root, QUEUE, CONFIG))                                            \
    X(Scatter, (BUFFERS, int root, QUEUE))                                                         \
    X(ScatterConfig, (BUFFERS, int root, QUEUE, CONFIG))                                           \
    X(Send, (const void *send, size_t count, int type, int peer, QUEUE))                           \
    X(Recv, (void *recv, size_t count, int type, int peer, QUEUE))                                 \
    X(PutSignal, (const void *send, size_t count, int type, int peer, void *window, size_t offset, \
                  int signal, int context, unsigned flags, QUEUE))                                 \
    X(Signal, (int peer, int signal, int context, unsigned flags, QUEUE))                          \
    X(WaitSignal, (int count, signal_wait_t *waits, QUEUE))                                        \
    X(GroupStart, (void))                                                                          \
    X(GroupEnd, (void))                                                                            \
    X(GroupSimulateEnd, (void *estimate))                                                          \
    X(RedOpCreatePreMulSum, (int *op, void *scalar, int type, int residence, nccl_comm_t comm))    \
    X(RedOpDestroy, (int op, nccl_comm_t comm))                                                    \
    X(CommInitRank, (nccl_comm_t * comm, int ranks, nccl_id_t id, int rank))                       \
    X(CommInitAll, (nccl_comm_t * comms, int count, const int *devices))                           \
    X(CommSplit,                                                                                   \
      (nccl_comm_t comm, int color, int key, nccl_comm_t *child, nccl_config_t *config))           \
    X(CommGrow, (nccl_comm_t comm, int ranks, const nccl_id_t *id, int rank, nccl_comm_t *grown,   \
                 nccl_config_t *config))                                                           \
    X(CommInitRankConfig,                                                                          \
      (nccl_comm_t * comm, int ranks, nccl_id_t id, int rank, nccl_config_t *config))              \
    X(CommInitRankScalable, (nccl_comm_t * comm, int ranks, int rank, int id_count,                \
                             nccl_id_t *ids, nccl_config_t *config))                               \
    X(CommShrink, (nccl_comm_t comm, int *excluded, int count, nccl_comm_t *child,                 \
                   nccl_config_t *config, int flags))                                              \
    X(CommRevoke, (nccl_comm_t comm, int flags))                                                   \
    X(CommFinalize, (nccl_comm_t comm))                                                            \
    X(CommDestroy, (nccl_comm_t comm))                                                             \
    X(CommAbort, (nccl_comm_t comm))                                                               \
    X(CommGetAsyncError, (nccl_comm_t comm, int *state))                                           \
    X(CommWindowRegister,                                                                          \
      (nccl_comm_t comm, void *buffer, size_t bytes, void **window, int flags))                    \
    X(CommWindowDeregister, (nccl_comm_t comm, void *window))

#define DECLARE_WRAPPER(name, parameters) REDOP_API int nccl##name parameters;
WRAPPED_FUNCTIONS(DECLARE_WRAPPER)
REDOP_API const char *ncclGetLastError(nccl_comm_t comm);
/* As in <redop/nccl.h>, which needs NCCL's header. */
REDOP_API redop_status_t redop_nccl_op_create(int *handle, redop_t op, nccl_comm_t comm);

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator */
#define DECLARE_REAL(name, parameters) int(*name) parameters;
typedef struct {
    WRAPPED_FUNCTIONS(DECLARE_REAL)
} real_nccl_t;

/* Usable, like `nccl`, once real_bind has succeeded. */
extern real_nccl_t real;

redop_status_t real_bind(void);

/* NCCL calls some of its own exports, and so reaches the wrappers too. */
bool real_holds_code(const void *address);

static inline bool accepted(int result) {
    return result == NCCL_SUCCESS || result == NCCL_IN_PROGRESS;
}

static inline int first_failure(int so_far, int next) {
    return accepted(so_far) && next != NCCL_SUCCESS ? next : so_far;
}

#endif
