#include "team/nvml.h"

#include <dlfcn.h>

#include "base/library.h"
#include "base/util.h"

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator */
#define NVML_DECLARE(name, parameters) int(*name) parameters;
static struct { NVML_FUNCTIONS(NVML_DECLARE) } nvml;

static redop_status_t bind_symbols(void) {
    void *handle = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return FAIL(REDOP_MISSING, "NVML was not found (%s)", dlerror());
#define NVML_SYMBOL(name, parameters) {"nvml" #name, (void *)&nvml.name, false},
    const symbol_t symbols[] = {NVML_FUNCTIONS(NVML_SYMBOL)};
    return library_bind(handle, "NVML", symbols, COUNT_OF(symbols));
}

/* NCCL reads the field on Hopper and later, and makes the call on older GPUs. */
static bool nvlink_is_up(nvml_device_t gpu, unsigned link) {
    nvml_field_t field = {.id = NVML_LINK_STATE_FIELD, .scope = link};
    if (nvml.DeviceGetFieldValues(gpu, 1, &field) == 0 && field.result == 0)
        return field.value.number == NVML_LINK_IS_UP;
    int state;
    return nvml.DeviceGetNvLinkState(gpu, link, &state) == 0 && state == NVML_LINK_IS_UP;
}

static void read_nvlinks(nvml_links_t *links, nvml_device_t gpu) {
    for (unsigned link = 0; link < MAX_NVLINKS; link++) {
        unsigned carries_p2p = 0;
        nvml_pci_t end = {0};
        if (nvml.DeviceGetNvLinkCapability(gpu, link, NVML_LINK_CARRIES_P2P, &carries_p2p) == 0 &&
            carries_p2p && nvlink_is_up(gpu, link) &&
            nvml.DeviceGetNvLinkRemotePciInfo_v2(gpu, link, &end) == 0)
            links->nvlink_ends[links->nvlinks++] = pci_address_parse(end.address);
    }
}

static bool peer_access_works(nvml_device_t gpu, nvml_device_t peer, int kind) {
    int status;
    return nvml.DeviceGetP2PStatus(gpu, peer, kind, &status) == 0 && status == NVML_PEER_WORKS;
}

/* NVML ignores CUDA_VISIBLE_DEVICES, but a container may hide GPUs from it. NCCL then assumes that
 * access works, and leaves it to the driver to refuse the mapping. */
static bool read_peer_access(nvml_links_t *links, nvml_device_t gpu) {
    unsigned count;
    if (nvml.DeviceGetCount_v2(&count) != 0)
        return false;
    for (unsigned i = 0; i < count; i++) {
        nvml_device_t peer;
        nvml_pci_t pci = {0};
        if (nvml.DeviceGetHandleByIndex_v2(i, &peer) != 0 || peer == gpu)
            continue;
        if (peer_access_works(gpu, peer, NVML_PEER_READS) &&
            peer_access_works(gpu, peer, NVML_PEER_WRITES))
            continue;
        if (nvml.DeviceGetPciInfo_v3(peer, &pci) != 0 ||
            !pci_list_add(links->no_access, MAX_OTHER_GPUS, pci_address_parse(pci.address)))
            return false;
    }
    return true;
}

bool nvml_read_links(nvml_links_t *links, const char *bus_id) {
    static load_once_t once = LOAD_ONCE_INIT;
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* NCCL, too, calls NVML in turns */
    memset(links, 0, sizeof *links);
    if (load_once(&once, bind_symbols) != REDOP_OK)
        return false;
    bool known = false;
    pthread_mutex_lock(&lock);
    if (nvml.Init_v2() == 0) { /* NVML counts its users, so this does not disturb NCCL */
        nvml_device_t gpu;
        known =
            nvml.DeviceGetHandleByPciBusId_v2(bus_id, &gpu) == 0 && read_peer_access(links, gpu);
        if (known)
            read_nvlinks(links, gpu);
        nvml.Shutdown();
    }
    pthread_mutex_unlock(&lock);
    return known;
}
