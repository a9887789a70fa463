#include "team/machine.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/hash.h"
#include "base/util.h"
#include "nccl/settings.h"
#include "team/nvml.h"
#include "team/topology_file.h"

enum {
    BASE_CLASS_OF_GPUS = 0x03,
    CLASS_OF_NVLINK_CPUS = 0x068001,
    MAX_TOPOLOGY_FILE_BYTES = 16 << 20,
};

static void device_folder(char path[PATH_MAX], const char *root, pci_address_t address) {
    snprintf(path, PATH_MAX, "%s/sys/bus/pci/devices/%04x:%02x:%02x.%x", root, address >> 16,
             address >> 8 & 255, address >> 3 & 31, address & 7);
}

/* A number that sysfs has for a PCI device, or -1. */
static long device_number(const char *root, pci_address_t address, const char *name) {
    char folder[PATH_MAX], path[PATH_MAX];
    blob_t file;
    device_folder(folder, root, address);
    if (!path_join(path, folder, name) || !file_read(&file, path, 1 << 20))
        return -1;
    long number = strtol(file.bytes, NULL, 0);
    free(file.bytes);
    return number;
}

/* Drops the last part of a sysfs path, and returns the PCI device that it then names, if any. */
static pci_address_t go_up(char *path) {
    *strrchr(path, '/') = '\0';
    const char *slash = strrchr(path, '/');
    return slash ? pci_address_parse(slash + 1) : 0;
}

/* A switch is two folders, its upstream port and then a downstream port, and goes by the first. */
static void read_pcie_tree(topology_t *self, const char *root) {
    char link[PATH_MAX], path[PATH_MAX];
    pci_address_t top = self->gpu, above;
    device_folder(link, root, self->gpu);
    if (realpath(link, path))
        while (go_up(path) && (above = go_up(path)))
            pci_list_add(self->switches, MAX_PCI_SWITCHES, top = above);
    self->numa_node = (int32_t)device_number(root, top, "numa_node");
}

/* NCCL takes the far end for a switch unless it is known to be something else. */
static void add_nvlink(topology_t *self, const char *root, pci_address_t end, long pci_class) {
    if (pci_class < 0 && end)
        pci_class = device_number(root, end, "class");
    if (pci_class == BASE_CLASS_OF_GPUS || pci_class / 0x10000 == BASE_CLASS_OF_GPUS)
        pci_list_add(self->nvlink_gpus, MAX_NVLINK_GPUS, end);
    else if (pci_class != CLASS_OF_NVLINK_CPUS)
        self->has_nvswitch = true;
}

static void read_nvml(topology_t *self, const char *root, const char *bus_id) {
    nvml_links_t links;
    self->has_nvml = nvml_read_links(&links, bus_id);
    memcpy(self->no_access, links.no_access, sizeof self->no_access);
    for (size_t i = 0; i < links.nvlinks; i++)
        add_nvlink(self, root, links.nvlink_ends[i], -1);
}

static bool cpu_is_amd(const char *root) {
    char path[PATH_MAX], start[256] = "";
    FILE *file = path_join(path, root, "proc/cpuinfo") ? fopen(path, "re") : NULL;
    if (!file)
        return false;
    size_t size = fread(start, 1, sizeof start - 1, file);
    fclose(file);
    return size && strstr(start, "AuthenticAMD");
}

/* The file replaces all that lies above the first device on the GPU's way up that it names. */
static void apply_topology_file(topology_t *self, const char *root, const char *text) {
    described_device_t device;
    size_t kept = 0;
    for (pci_address_t at = self->gpu; !topology_file_find(&device, text, at);
         at = self->switches[kept++])
        if (kept == MAX_PCI_SWITCHES || !self->switches[kept])
            return;
    for (size_t i = kept; i < MAX_PCI_SWITCHES; i++)
        self->switches[i] = device.switches[i - kept];
    self->numa_node = device.numa_node;
    if (device.names_vendor)
        self->amd_cpu = device.amd_cpu;
    if (device.nvlinks) {
        self->has_nvswitch = false;
        memset(self->nvlink_gpus, 0, sizeof self->nvlink_gpus);
    }
    for (size_t i = 0; i < device.nvlinks; i++)
        add_nvlink(self, root, device.nvlink[i].end, device.nvlink[i].pci_class);
}

static void read_topology_file(topology_t *self, const char *root) {
    char usual[PATH_MAX];
    const char *path = nccl_setting_text("NCCL_TOPO_FILE");
    if (!path && path_join(usual, root, "var/run/nvidia-topologyd/virtualTopology.xml"))
        path = usual;
    blob_t file;
    if (!path || !file_read(&file, path, MAX_TOPOLOGY_FILE_BYTES))
        return; /* NCCL, too, goes on without it */
    apply_topology_file(self, root, file.bytes);
    free(file.bytes);
}

static uint64_t container_identity(const char *root) {
    char name[256] = "", path[PATH_MAX];
    const char *host_id = nccl_setting_text("NCCL_HOSTID");
    struct stat shm;
    gethostname(name, sizeof name - 1);
    hash_t hash = hash_text(HASH_START, host_id ? host_id : name);
    if (path_join(path, root, "dev/shm") && stat(path, &shm) == 0)
        hash = hash_bytes(hash, &shm.st_dev, sizeof shm.st_dev);
    return hash_to_64(hash);
}

void machine_probe(topology_t *self, const char *bus_id, const char *root) {
    memset(self, 0, sizeof *self);
    self->container = container_identity(root);
    self->gpu = pci_address_parse(bus_id);
    self->amd_cpu = cpu_is_amd(root);
    read_pcie_tree(self, root);
    read_nvml(self, root, bus_id);
    read_topology_file(self, root);
    self->p2p_level = (uint8_t)p2p_level_parse(nccl_setting_text("NCCL_P2P_LEVEL"));
    self->p2p_disabled = nccl_setting_integer("NCCL_P2P_DISABLE", 0) == 1;
    self->shm_disabled = nccl_setting_integer("NCCL_SHM_DISABLE", 0) == 1;
    self->ignores_access = nccl_setting_integer("NCCL_IGNORE_DISABLED_P2P", 0) == 2;
    self->nvb_disabled = nccl_setting_integer("NCCL_NVB_DISABLE", 0) != 0;
}
