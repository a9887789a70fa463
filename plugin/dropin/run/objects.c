#include "dropin/run/objects.h"

#include <string.h>

size_t dynamic_value(const ElfW(Dyn) * dynamic, ElfW(Sxword) tag) {
    for (; dynamic && dynamic->d_tag != DT_NULL; dynamic++)
        if (dynamic->d_tag == tag)
            return dynamic->d_un.d_val;
    return 0;
}

/* The loader adds the base in place, unless the section is read-only, as the vDSO's is. */
const void *dynamic_address(const ElfW(Dyn) * dynamic, ElfW(Addr) base, ElfW(Sxword) tag) {
    const ElfW(Addr) value = dynamic_value(dynamic, tag);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): ELF holds addresses as numbers */
    return (const void *)(value && value < base ? base + value : value);
}

const object_t *object_at(const void *address) {
    Dl_info about;
    object_t *object;
    return dladdr1(address, &about, (void **)&object, RTLD_DL_LINKMAP) ? object : NULL;
}

static int read_count(struct dl_phdr_info *first, size_t size, void *count) {
    (void)size;
    *(unsigned long long *)count = first->dlpi_adds;
    return 1;
}

unsigned long long load_count(void) {
    unsigned long long count = 0;
    dl_iterate_phdr(read_count, &count);
    return count;
}

const object_t *latest_objects(unsigned long long count) {
    if (count == 0)
        return NULL;
    const object_t *object = _r_debug.r_map;
    while (object->l_next)
        object = object->l_next;
    while (--count > 0 && object->l_prev)
        object = object->l_prev;
    return object;
}

static const char *names_of(const object_t *object) {
    return dynamic_address(object->l_ld, object->l_addr, DT_STRTAB);
}

static bool answers_to(const object_t *object, const char *name) {
    const size_t soname = dynamic_value(object->l_ld, DT_SONAME);
    if (soname && strcmp(names_of(object) + soname, name) == 0)
        return true;
    if (*name == '/')
        return strcmp(object->l_name, name) == 0;
    return strcmp(basename(object->l_name), basename(name)) == 0;
}

typedef struct {
    const char *name;
    const object_t *object;
} search_t;

/* Both searches run inside dl_iterate_phdr, whose lock keeps dlclose from changing the list. */
static int find_named(struct dl_phdr_info *unused, size_t size, void *data) {
    (void)unused, (void)size;
    search_t *search = data;
    while (search->object && !answers_to(search->object, search->name))
        search->object = search->object->l_next;
    return 1;
}

const object_t *object_named(const char *needed_name) {
    search_t search = {needed_name, _r_debug.r_map};
    dl_iterate_phdr(find_named, &search);
    return search.object;
}

static bool needs(const object_t *user, const object_t *used) {
    const char *names = names_of(user);
    for (const ElfW(Dyn) *entry = user->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED && answers_to(used, names + entry->d_un.d_val) &&
            object_named(names + entry->d_un.d_val) == used)
            return true;
    return false;
}

/* The list is in the order of loading, so an earlier object that needs this one has loaded it. */
static int find_root(struct dl_phdr_info *unused, size_t size, void *data) {
    (void)unused, (void)size;
    search_t *search = data;
    for (const object_t *earlier = search->object->l_prev; earlier; earlier = earlier->l_prev)
        if (needs(earlier, search->object))
            search->object = earlier;
    return 1;
}

const object_t *root_of(const object_t *object) {
    search_t search = {.object = object};
    dl_iterate_phdr(find_root, &search);
    return search.object;
}
