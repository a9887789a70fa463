/* What every transport for GPU buffers has of a communicator over an NCCL one. Each transport keeps
 * the rest of its state to itself. */
#ifndef REDOP_TRANSPORT_GPU_COMM_H
#define REDOP_TRANSPORT_GPU_COMM_H

#include <redop/interpose.h>

#include "cuda/kernels.h"
#include "cuda/order.h"
#include "kernels/collective/guard_abi.h"
#include "nccl/config.h"
#include "team/sockets.h"
#include "team/verdict.h"
#include "transport/call.h"

typedef struct peer peer_t;
typedef struct pcie pcie_t;
typedef struct messages messages_t;

/* Set-up was given up, and NCCL may still use what it was given. */
typedef enum { NOT_STUCK, STUCK_ON_STREAM, STUCK_IN_NCCL } stuck_t;

/* The ranges round the latest buffers that a group has had checked. */
typedef struct {
    uint64_t group;
    mapped_range_t send, recv;
} checked_ranges_t;

typedef struct gpu_comm {
    struct redop_comm base;
    nccl_comm_t nccl; /* the caller's; used only to agree on things */
    kept_config_t config;
    nccl_rules_t rules;
    device_t device;
    bool makes_do;         /* with the built-in ops' kernels that earlier communicators loaded */
    redop_stream_t stream; /* for set-up */
    host_status_t *status;
    verdict_t *verdicts; /* agree.c's */
    sockets_t sockets;
    uint32_t agreements;
    stuck_t stuck;
    const int *cancelled; /* the caller's, or NULL */
    order_t order;
    checked_ranges_t checked;
    size_t blocks;
    op_t sum; /* for the self-check and for refusals, which need some kernel */
    /* The self-check's. It is kept because a free waits for the device. */
    float *check_values;
    peer_t *peer; /* NULL unless that transport or the PCIe one is, or is being, connected */
    pcie_t *pcie; /* NULL unless that transport has been tried */
    messages_t *messages; /* NULL unless the NCCL transport is, or is being, connected */
    /* The ranks of this node that the NCCL transport's first level joins, on a fused transport; or
     * NULL. It shares this communicator's stream and status. */
    struct gpu_comm *team;
} gpu_comm_t;

static inline gpu_comm_t *gpu_comm(redop_comm_t comm) { return (gpu_comm_t *)comm; }

/* The transport of a single rank, which a communicator also has until it is connected. */
extern const transport_t local_transport;

redop_status_t gpu_check_buffers(const call_t *call);
uint32_t gpu_failure(redop_comm_t comm);
void gpu_set_failure(redop_comm_t comm, uint32_t failure);
/* Returns `status`, failing the communicator unless it is REDOP_OK. */
redop_status_t gpu_launched(const call_t *call, redop_status_t status);
/* Loads the op's own fold, unless `takes_general` and a general one can stand in. */
redop_status_t gpu_load_fold(const gpu_comm_t *comm, const op_t *op, subtree_t subtree,
                             bool takes_general);

/* Launches a KERNEL_GUARD, with the first `bytes` of its one parameter. */
redop_status_t gpu_launch_guard(const gpu_comm_t *comm, int which, size_t blocks,
                                redop_stream_t stream, void *parameter, size_t bytes);

/* Fills the output with NaN if the communicator has failed. `state` is as in closing_t. */
redop_status_t gpu_close_call(gpu_comm_t *comm, const call_t *call, guard_state_t *state);

/* What set-up learns of each rank. */
typedef struct {
    uint64_t comm_token, process, node, build, map_files;
    uint64_t settings[MAX_SHARED_SETTINGS];
    char gpu[16];
    uint64_t block_limit; /* 0: none */
    uint64_t multiprocessors;
    gpu_context_t context;
    uint64_t socket_name; /* 0 if it has none */
    int sm;
    bool has_fixed_id; /* NCCL_COMM_ID */
} member_t;

#endif
