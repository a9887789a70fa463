/* The PCIe transport, for GPUs without peer access: the peer transport's kernels, on a scratch in
 * pinned host memory. */
#ifndef REDOP_TRANSPORT_PCIE_PCIE_H
#define REDOP_TRANSPORT_PCIE_PCIE_H

#include "team/host_heap.h"
#include "transport/pcie/fold_threads.h"
#include "transport/peer/peer.h"

struct pcie {
    host_heap_t heap;
    char *own;               /* list_head_t::own */
    fold_threads_t *threads; /* NULL if the GPU folds every call */
    /* The CPU folds a Simple call of these collectives and ops, from this many bytes of input. */
    bool cpu_collectives[COLLECTIVES], cpu_ops[CPU_JOB_OPS];
    size_t cpu_least_bytes;
};

extern const transport_t pcie_transport;

/* Collective: fails on all ranks or on none. After REDOP_UNSUPPORTED another transport may be
 * tried. `numa_node` is that of this rank's GPU, or -1. */
redop_status_t pcie_connect(gpu_comm_t *comm, int numa_node, const settings_t *settings);

/* This waits for the device, so even a failed pcie_connect leaves it to the communicator's end. */
void pcie_disconnect(gpu_comm_t *comm);

/* Collective: decides which calls the CPU folds, and starts threads for them. */
redop_status_t pcie_choose_cpu_folds(gpu_comm_t *comm, const settings_t *settings);

#endif
