/* NCCL's topology file. Clouds supply one where a virtual machine hides the real PCIe tree, and
 * NCCL believes it before sysfs and NVML. */
#ifndef REDOP_TEAM_TOPOLOGY_FILE_H
#define REDOP_TEAM_TOPOLOGY_FILE_H

#include "team/topology.h"

enum { MAX_FILE_NVLINKS = 18 };

/* What a file says of one PCI device. */
typedef struct {
    pci_address_t switches[MAX_PCI_SWITCHES]; /* from the device up to the CPU */
    int numa_node;
    bool names_vendor, amd_cpu;
    size_t nvlinks;
    struct {
        pci_address_t end;
        long pci_class; /* -1 if the file does not say */
    } nvlink[MAX_FILE_NVLINKS];
} described_device_t;

/* Returns whether the file's text has the device. NCCL has already refused a malformed file. */
bool topology_file_find(described_device_t *device, const char *text, pci_address_t address);

#endif
