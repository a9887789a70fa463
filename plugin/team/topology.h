/* Whether the GPUs of one node may use each other's memory. The rules are those of NCCL 2.30. */
#ifndef REDOP_TEAM_TOPOLOGY_H
#define REDOP_TEAM_TOPOLOGY_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "plan/plan.h"

/* Domain, bus, device and function in 16, 8, 5 and 3 bits. 0 is none, and ends a list. */
typedef uint32_t pci_address_t;

/* From "0000:3b:00.0", or 0 if the text does not start so. */
pci_address_t pci_address_parse(const char *text);

/* Adds an address that the list lacks. Returns false if the list is full. */
bool pci_list_add(pci_address_t *list, size_t capacity, pci_address_t address);

/* How far apart two GPUs are, nearest first. These are the names that NCCL_P2P_LEVEL takes. */
#define DISTANCES(X) X(LOC) X(NVL) X(NVB) X(C2C) X(PIX) X(PXB) X(P2C) X(PXN) X(PHB) X(SYS)
#define DISTANCE_ENUMERATE(name) DISTANCE_##name,
typedef enum { DISTANCES(DISTANCE_ENUMERATE) DISTANCE_DEFAULT } distance_t;

/* What NCCL makes of a value of NCCL_P2P_LEVEL, which may be NULL. */
distance_t p2p_level_parse(const char *text);

enum {
    MAX_PCI_SWITCHES = 6,
    MAX_NVLINK_GPUS = 8,
    MAX_OTHER_GPUS = 31, /* NCCL refuses a node with more than 32 */
};

/* What one rank knows of its own GPU and settings. It is plain data, to be all-gathered. Other GPUs
 * are named by PCI address, since ranks may number them differently or not see them at all. */
typedef struct {
    uint64_t container; /* a hash of NCCL's name for the host, and of the device behind /dev/shm */
    pci_address_t gpu;
    int32_t numa_node;                          /* of the CPU above it; -1 if unknown */
    pci_address_t switches[MAX_PCI_SWITCHES];   /* from the GPU up to the CPU */
    pci_address_t nvlink_gpus[MAX_NVLINK_GPUS]; /* those that it has a direct NVLink to */
    pci_address_t no_access[MAX_OTHER_GPUS];    /* those that NVML says it cannot read or write */
    bool has_nvml;                              /* if not, no_access is unknown */
    bool has_nvswitch;
    bool amd_cpu;
    uint8_t p2p_level;   /* NCCL_P2P_LEVEL, as a distance_t */
    bool p2p_disabled;   /* NCCL_P2P_DISABLE=1 */
    bool shm_disabled;   /* NCCL_SHM_DISABLE=1 */
    bool ignores_access; /* NCCL_IGNORE_DISABLED_P2P=2; 1 only silences NCCL */
    bool nvb_disabled;   /* NCCL_NVB_DISABLE */
} topology_t;

/* Succeeds if every pair of these ranks, which are all on one node, may use peer memory. Otherwise
 * it fails with REDOP_UNSUPPORTED and the reason. Where two ranks' settings differ, the stricter
 * holds. It is a pure function of the records, so all ranks reach the same answer. */
redop_status_t topology_allows_peer_memory(const topology_t *all, int ranks);

/* The same for shared host memory. */
redop_status_t topology_allows_host_memory(const topology_t *all, int ranks);

/* The pairs of GPUs between which NCCL has peer access, be it through a third GPU. */
typedef enum { NO_PAIR, SOME_PAIRS, EVERY_PAIR } pairs_t;
pairs_t topology_pairs_with_peer_access(const topology_t *all, int ranks);

/* The slowest link between any two of them. */
gpu_link_t topology_link(const topology_t *all, int ranks);

#endif
