/* Building the PCIe transport: every rank maps and pins one piece of host memory. */
#include <unistd.h>

#include "base/util.h"
#include "transport/gpu/agree.h"
#include "transport/pcie/pcie.h"

static redop_status_t reserve(gpu_comm_t *comm, const settings_t *settings, int *descriptor) {
    if (!(comm->pcie = calloc(1, sizeof *comm->pcie)))
        return FAIL_NO_MEMORY();
    TRY(peer_open(comm, host_scratch_layout(comm->base.ranks, comm->blocks,
                                            settings->one_shot_bytes, settings->scratch_bytes)));
    host_heap_t *heap = &comm->pcie->heap;
    TRY(host_heap_reserve(heap, comm->base.ranks, comm->peer->layout.total_bytes,
                          settings->pinned_bytes));
    return comm->base.rank == 0 ? host_heap_create(heap, descriptor) : REDOP_OK;
}

/* peer_clear says why each word starts so. */
static redop_status_t map(gpu_comm_t *comm, int descriptor, int numa_node, uint32_t first_epoch) {
    host_heap_t *heap = &comm->pcie->heap;
    TRY(host_heap_map(heap, descriptor, comm->base.rank, numa_node));
    uint32_t *words = (uint32_t *)host_heap_part(heap, comm->base.rank);
    for (size_t i = sizeof(scratch_header_t) / 4; i < comm->peer->layout.total_bytes / 4; i++)
        words[i] = first_epoch;
    return REDOP_OK;
}

static redop_status_t pin(gpu_comm_t *comm, uint32_t first_epoch) {
    pcie_t *pcie = comm->pcie;
    const size_t own_bytes =
        sizeof(scratch_header_t) + comm->peer->layout.blocks * sizeof(channel_control_t);
    TRY(host_heap_pin(&pcie->heap));
    TRY(CU(MemAlloc, (void *)&pcie->own, own_bytes));
    comm->peer->scratch = (scratch_t){pcie->heap.gpu_base, pcie->own, pcie->heap.stride};
    return peer_clear(comm, pcie->own, own_bytes, first_epoch);
}

static redop_status_t share_scratch(gpu_comm_t *comm, int numa_node, const settings_t *settings) {
    const uint32_t first_epoch = (uint32_t)settings->first_epoch;
    int descriptors[MAX_PEERS];
    memset(descriptors, -1, sizeof descriptors);
    redop_status_t status =
        agree_on_descriptors(comm, reserve(comm, settings, &descriptors[0]), descriptors);
    if (status == REDOP_OK)
        status = agree(comm, map(comm, descriptors[0], numa_node, first_epoch), NULL, NULL, 0);
    if (descriptors[0] >= 0)
        close(descriptors[0]);
    TRY(status);
    return agree(comm, pin(comm, first_epoch), NULL, NULL, 0);
}

static redop_status_t connect(gpu_comm_t *comm, int numa_node, const settings_t *settings) {
    TRY(share_scratch(comm, numa_node, settings));
    comm->base.transport = &pcie_transport;
    TRY(peer_self_check(comm));
    return pcie_choose_cpu_folds(comm, settings);
}

redop_status_t pcie_connect(gpu_comm_t *comm, int numa_node, const settings_t *settings) {
    const redop_status_t status = peer_end_connecting(comm, connect(comm, numa_node, settings));
    if (status != REDOP_OK && comm->pcie && !comm->pcie->heap.gpu_base)
        pcie_disconnect(comm); /* Nothing is pinned yet, so it does not wait. */
    return status;
}

void pcie_disconnect(gpu_comm_t *comm) {
    pcie_t *pcie = comm->pcie;
    if (!pcie)
        return;
    fold_threads_stop(pcie->threads);
    host_heap_close(&pcie->heap);
    if (pcie->own)
        cu.MemFree(pcie->own);
    free(pcie);
    comm->pcie = NULL;
}
