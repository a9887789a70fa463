#include "team/topology_file.h"

#include <ctype.h>

#include "base/util.h"

/* NCCL's format is a small subset of XML: tags, quoted attributes and comments. */
typedef struct {
    const char *start, *end; /* just after the <, and at the > */
} tag_t;

static bool next_tag(tag_t *tag) {
    const char *at = strchr(tag->end, '<');
    while (at && strncmp(at, "<!--", 4) == 0) {
        at = strstr(at, "-->");
        at = at ? strchr(at, '<') : NULL;
    }
    if (!at)
        return false;
    *tag = (tag_t){at + 1, strchr(at, '>')};
    return tag->end != NULL;
}

static bool tag_is(const tag_t *tag, const char *name) {
    size_t length = strlen(name);
    return strncmp(tag->start, name, length) == 0 && !isalpha((unsigned char)tag->start[length]);
}

/* The value runs on past its closing quote. Without the attribute, it is `fallback`. */
static const char *attribute(const tag_t *tag, const char *name, const char *fallback) {
    size_t length = strlen(name);
    for (const char *at = tag->start; at + length + 2 < tag->end; at++)
        if (isspace((unsigned char)*at) && strncmp(at + 1, name, length) == 0 &&
            at[length + 1] == '=')
            return at + length + 3;
    return fallback;
}

static void read_cpu(described_device_t *device, const tag_t *tag) {
    const char *vendor = attribute(tag, "vendor", NULL);
    device->numa_node = (int)strtol(attribute(tag, "numaid", "-1"), NULL, 0);
    device->names_vendor = vendor != NULL;
    device->amd_cpu = vendor && strncmp(vendor, "AuthenticAMD", 12) == 0;
}

static bool has_children(const tag_t *tag) { return tag->end[-1] != '/'; }

static void read_nvlinks(described_device_t *device, tag_t *tag) {
    while (next_tag(tag) && !tag_is(tag, "pci") && !tag_is(tag, "/pci"))
        if (tag_is(tag, "nvlink") && device->nvlinks < MAX_FILE_NVLINKS) {
            size_t i = device->nvlinks++;
            device->nvlink[i].end = pci_address_parse(attribute(tag, "target", ""));
            device->nvlink[i].pci_class = strtol(attribute(tag, "tclass", "-1"), NULL, 0);
        }
}

bool topology_file_find(described_device_t *device, const char *text, pci_address_t address) {
    *device = (described_device_t){.numa_node = -1};
    pci_address_t *above = device->switches;
    const size_t kept_bytes = (MAX_PCI_SWITCHES - 1) * sizeof *above;
    for (tag_t tag = {text, text}; next_tag(&tag);) {
        if (tag_is(&tag, "cpu")) {
            read_cpu(device, &tag);
        } else if (tag_is(&tag, "/pci")) {
            memmove(above, above + 1, kept_bytes);
            above[MAX_PCI_SWITCHES - 1] = 0;
        } else if (tag_is(&tag, "pci")) {
            pci_address_t here = pci_address_parse(attribute(&tag, "busid", ""));
            if (here == address) {
                if (has_children(&tag))
                    read_nvlinks(device, &tag);
                return true;
            }
            if (has_children(&tag)) {
                memmove(above + 1, above, kept_bytes);
                above[0] = here;
            }
        }
    }
    return false;
}
