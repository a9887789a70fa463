#include "team/topology.h"

#include <ctype.h>

#include "base/util.h"

#define DISTANCE_NAME(name) #name,
static const char *const distance_names[] = {DISTANCES(DISTANCE_NAME)};

pci_address_t pci_address_parse(const char *text) {
    unsigned domain, bus, device, function;
    if (sscanf(text, "%8x:%2x:%2x.%1x", &domain, &bus, &device, &function) != 4)
        return 0;
    return domain << 16 | bus << 8 | (device & 31) << 3 | (function & 7);
}

static bool pci_list_has(const pci_address_t *list, size_t capacity, pci_address_t address) {
    for (size_t i = 0; i < capacity && list[i]; i++)
        if (list[i] == address)
            return true;
    return false;
}
#define LISTS(array, address) pci_list_has(array, COUNT_OF(array), address)

bool pci_list_add(pci_address_t *list, size_t capacity, pci_address_t address) {
    for (size_t i = 0; i < capacity; i++)
        if (!list[i] || list[i] == address) {
            list[i] = address;
            return true;
        }
    return false;
}

distance_t p2p_level_parse(const char *text) {
    static const distance_t numbered[] = {DISTANCE_LOC, DISTANCE_PIX, DISTANCE_PXB, DISTANCE_PHB};
    if (!text)
        return DISTANCE_DEFAULT;
    for (size_t i = 0; i < COUNT_OF(distance_names); i++)
        if (strcmp(text, distance_names[i]) == 0)
            return (distance_t)i;
    if (!isdigit((unsigned char)*text))
        return DISTANCE_DEFAULT;
    unsigned long number = strtoul(text, NULL, 0);
    return number < COUNT_OF(numbered) ? numbered[number] : DISTANCE_SYS;
}

/* NCCL takes all the NVSwitches of a node as one. */
static bool joined_by_nvlink(const topology_t *a, const topology_t *b) {
    return (a->has_nvswitch && b->has_nvswitch) || LISTS(a->nvlink_gpus, b->gpu);
}

/* Returns a rank whose GPU NCCL would relay through, or -1. */
static int nvlink_relay(const topology_t *all, int ranks, const topology_t *a,
                        const topology_t *b) {
    for (int r = 0; r < ranks && !a->nvb_disabled; r++)
        if (LISTS(a->nvlink_gpus, all[r].gpu) && LISTS(all[r].nvlink_gpus, b->gpu))
            return r;
    return -1;
}

static distance_t pcie_distance(const topology_t *a, const topology_t *b) {
    if (a->switches[0] && a->switches[0] == b->switches[0])
        return DISTANCE_PIX;
    for (size_t i = 0; i < MAX_PCI_SWITCHES; i++)
        if (LISTS(b->switches, a->switches[i]))
            return DISTANCE_PXB;
    return a->numa_node == b->numa_node ? DISTANCE_PHB : DISTANCE_SYS;
}

static const char *link_in_words(distance_t distance) {
    switch (distance) {
    case DISTANCE_PIX:
        return "one PCIe switch";
    case DISTANCE_PXB:
        return "several PCIe switches";
    case DISTANCE_PHB:
        return "the CPU's PCIe host bridge";
    default:
        return "the link between NUMA nodes";
    }
}

static int count_gpus(const topology_t *all, int ranks) {
    int gpus = 0;
    for (int r = 0; r < ranks; r++) {
        int first = 0;
        while (all[first].gpu != all[r].gpu)
            first++;
        gpus += first == r;
    }
    return gpus;
}

static redop_status_t check_pcie_distance(const topology_t *all, int gpus, int from, int to) {
    const topology_t *a = &all[from];
    distance_t distance = pcie_distance(a, &all[to]), level = a->p2p_level;
    bool is_default = level == DISTANCE_DEFAULT;
    if (is_default)
        level = a->amd_cpu && gpus <= 2 ? DISTANCE_SYS : DISTANCE_PXB;
    if (distance <= level)
        return REDOP_OK;
    return FAIL(REDOP_UNSUPPORTED,
                "the GPUs of rank %d and rank %d are joined through %s (%s), and NCCL_P2P_LEVEL is "
                "%s%s",
                from, to, link_in_words(distance), distance_names[distance], distance_names[level],
                is_default ? " by default" : "");
}

static redop_status_t check_container(const topology_t *all, int from, int to) {
    if (all[from].gpu == all[to].gpu || all[from].container == all[to].container)
        return REDOP_OK;
    return FAIL(REDOP_UNSUPPORTED,
                "NCCL keeps rank %d and rank %d apart: they differ in host name, NCCL_HOSTID or "
                "/dev/shm",
                from, to);
}

/* Judges by the settings of `from` alone, as the pair is also checked the other way round. */
static redop_status_t check_pair(const topology_t *all, int ranks, int gpus, int from, int to) {
    const topology_t *a = &all[from], *b = &all[to];
    if (a->gpu == b->gpu)
        return REDOP_OK;
    TRY(check_container(all, from, to));
    if (!a->has_nvml && !a->ignores_access)
        return FAIL(REDOP_UNSUPPORTED, "rank %d cannot ask NVML how its GPU is linked", from);
    if (LISTS(a->no_access, b->gpu) && !a->ignores_access)
        return FAIL(REDOP_UNSUPPORTED,
                    "NVML reports no peer access between the GPUs of rank %d and rank %d", from,
                    to);
    if (joined_by_nvlink(a, b))
        return REDOP_OK;
    /* A direct mapping would cross PCIe here, which NCCL avoids. */
    int relay = nvlink_relay(all, ranks, a, b);
    if (relay >= 0)
        return FAIL(REDOP_UNSUPPORTED,
                    "NCCL relays between rank %d and rank %d through the GPU of rank %d (NVB)",
                    from, to, relay);
    return check_pcie_distance(all, gpus, from, to);
}

/* Unlike NCCL, we take these two at their word for ranks that share a GPU too. */
static redop_status_t check_peer_settings(const topology_t *all, int ranks) {
    for (int r = 0; r < ranks; r++)
        if (all[r].p2p_disabled)
            return FAIL(REDOP_UNSUPPORTED, "NCCL_P2P_DISABLE is 1 on rank %d", r);
    for (int r = 0; r < ranks; r++)
        if (all[r].p2p_level == DISTANCE_LOC)
            return FAIL(REDOP_UNSUPPORTED, "NCCL_P2P_LEVEL is LOC on rank %d", r);
    return REDOP_OK;
}

redop_status_t topology_allows_peer_memory(const topology_t *all, int ranks) {
    TRY(check_peer_settings(all, ranks));
    int gpus = count_gpus(all, ranks);
    for (int from = 0; from < ranks; from++)
        for (int to = 0; to < ranks; to++)
            TRY(check_pair(all, ranks, gpus, from, to));
    return REDOP_OK;
}

redop_status_t topology_allows_host_memory(const topology_t *all, int ranks) {
    for (int from = 0; from < ranks; from++) {
        if (all[from].shm_disabled)
            return FAIL(REDOP_UNSUPPORTED, "NCCL_SHM_DISABLE is 1 on rank %d", from);
        for (int to = 0; to < from; to++)
            TRY(check_container(all, to, from));
    }
    return REDOP_OK;
}

/* A rank that cannot ask NVML may well have peer access. */
pairs_t topology_pairs_with_peer_access(const topology_t *all, int ranks) {
    if (check_peer_settings(all, ranks) != REDOP_OK)
        return NO_PAIR;
    const int gpus = count_gpus(all, ranks);
    bool any = false, every = true;
    for (int from = 0; from < ranks; from++) {
        for (int to = 0; to < ranks; to++) {
            const topology_t *a = &all[from], *b = &all[to];
            const bool has = !a->has_nvml || nvlink_relay(all, ranks, a, b) >= 0 ||
                             check_pair(all, ranks, gpus, from, to) == REDOP_OK;
            any |= has && a->gpu != b->gpu;
            every &= has;
        }
    }
    return every ? EVERY_PAIR : any ? SOME_PAIRS : NO_PAIR;
}

gpu_link_t topology_link(const topology_t *all, int ranks) {
    gpu_link_t slowest = LINK_SAME_GPU;
    for (const topology_t *a = all; a < all + ranks; a++) {
        for (const topology_t *b = all; b < all + ranks; b++) {
            if (a->gpu != b->gpu && !joined_by_nvlink(a, b))
                return LINK_PCIE;
            slowest = a->gpu != b->gpu ? LINK_NVLINK : slowest;
        }
    }
    return slowest;
}
