/* The part of NVML that redop uses. It is declared here and bound at run time, like the driver;
 * tests/team/probe_test.cpp holds it to nvml.h. */
#ifndef REDOP_TEAM_NVML_H
#define REDOP_TEAM_NVML_H

#include "team/topology.h"

typedef struct nvmlDevice_st *nvml_device_t;

typedef struct {
    char short_address[16];
    unsigned numbers[5];
    char address[32];
} nvml_pci_t;

typedef struct {
    unsigned id, scope;
    long long timestamp, latency;
    int type, result;
    union {
        unsigned number;
        double widest;
    } value;
} nvml_field_t;

/* Our name, nvml.h's, and the value. */
#define NVML_CONSTANTS(X)                                                                          \
    X(NVML_LINK_CARRIES_P2P, NVML_NVLINK_CAP_P2P_SUPPORTED, 0)                                     \
    X(NVML_LINK_STATE_FIELD, NVML_FI_DEV_NVLINK_GET_STATE, 165)                                    \
    X(NVML_LINK_IS_UP, NVML_FEATURE_ENABLED, 1)                                                    \
    X(NVML_PEER_READS, NVML_P2P_CAPS_INDEX_READ, 0)                                                \
    X(NVML_PEER_WRITES, NVML_P2P_CAPS_INDEX_WRITE, 1)                                              \
    X(NVML_PEER_WORKS, NVML_P2P_STATUS_OK, 0)

#define NVML_ENUMERATE(ours, theirs, value) ours = (value),
enum { NVML_CONSTANTS(NVML_ENUMERATE) };

/* The name after "nvml", and the parameters. */
#define NVML_FUNCTIONS(X)                                                                          \
    X(Init_v2, (void))                                                                             \
    X(Shutdown, (void))                                                                            \
    X(DeviceGetCount_v2, (unsigned *))                                                             \
    X(DeviceGetHandleByIndex_v2, (unsigned, nvml_device_t *))                                      \
    X(DeviceGetHandleByPciBusId_v2, (const char *, nvml_device_t *))                               \
    X(DeviceGetPciInfo_v3, (nvml_device_t, nvml_pci_t *))                                          \
    X(DeviceGetP2PStatus, (nvml_device_t, nvml_device_t, int, int *))                              \
    X(DeviceGetFieldValues, (nvml_device_t, int, nvml_field_t *))                                  \
    X(DeviceGetNvLinkCapability, (nvml_device_t, unsigned, int, unsigned *))                       \
    X(DeviceGetNvLinkState, (nvml_device_t, unsigned, int *))                                      \
    X(DeviceGetNvLinkRemotePciInfo_v2, (nvml_device_t, unsigned, nvml_pci_t *))

enum { MAX_NVLINKS = 18 };

typedef struct {
    size_t nvlinks;                         /* that are up, and carry peer traffic */
    pci_address_t nvlink_ends[MAX_NVLINKS]; /* 0 for a device that is hidden from this machine */
    pci_address_t no_access[MAX_OTHER_GPUS];
} nvml_links_t;

/* Returns false if NVML is absent, or does not know this GPU. Safe from any thread. */
bool nvml_read_links(nvml_links_t *links, const char *bus_id);

#endif
