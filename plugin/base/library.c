#include "base/library.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

redop_status_t library_bind(void *handle, const char *what, const symbol_t *symbols, size_t count) {
    for (size_t i = 0; i < count; i++) {
        void *address = dlsym(handle, symbols[i].name);
        if (!address && !symbols[i].optional)
            return FAIL(REDOP_MISSING, "%s has no %s; it is too old", what, symbols[i].name);
        memcpy(symbols[i].slot, &address, sizeof address);
    }
    return REDOP_OK;
}

void *library_open_in(const char *folder, const char *file) {
    char path[PATH_MAX];
    if (!folder || !*folder || snprintf(path, sizeof path, "%s/%s", folder, file) >= PATH_MAX)
        return NULL;
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

redop_status_t load_once_slowly(load_once_t *once, redop_status_t (*load)(void)) {
    pthread_mutex_lock(&once->lock);
    redop_status_t status = atomic_load(&once->done) ? REDOP_OK : load();
    atomic_store(&once->done, status == REDOP_OK);
    pthread_mutex_unlock(&once->lock);
    return status;
}

static int match_prefix(struct dl_phdr_info *object, size_t size, void *data) {
    (void)size;
    const char **prefix_then_path = data;
    const char *slash = strrchr(object->dlpi_name, '/');
    const char *file = slash ? slash + 1 : object->dlpi_name;
    if (strncmp(file, *prefix_then_path, strlen(*prefix_then_path)) != 0)
        return 0;
    *prefix_then_path = object->dlpi_name;
    return 1;
}

const char *library_loaded(const char *prefix) {
    return dl_iterate_phdr(match_prefix, (void *)&prefix) ? prefix : NULL;
}

typedef struct {
    size_t before;
    char path[PATH_MAX];
} place_t;

static int copy_path(struct dl_phdr_info *object, size_t size, void *data) {
    (void)size;
    place_t *place = data;
    if (place->before-- > 0)
        return 0;
    snprintf(place->path, sizeof place->path, "%s", object->dlpi_name);
    return 1;
}

/* The walk starts afresh for each object, because dlopen must not run inside dl_iterate_phdr. */
void *library_search(bool (*suits)(void *handle, const void *data), const void *data) {
    place_t place;
    for (size_t i = 0; place.before = i, dl_iterate_phdr(copy_path, &place); i++) {
        void *handle = dlopen(place.path, RTLD_LAZY | RTLD_NOLOAD);
        if (handle && suits(handle, data))
            return handle;
        if (handle)
            dlclose(handle);
    }
    return NULL;
}

static char own_folder[PATH_MAX];

/* Now, because the path may be relative and the program may change directory. */
__attribute__((constructor)) static void find_own_folder(void) {
    Dl_info self;
    if (dladdr(own_folder, &self) && realpath(self.dli_fname, own_folder))
        *strrchr(own_folder, '/') = '\0';
}

const char *library_folder(void) {
    if (!*own_folder) /* another library's constructor is asking */
        find_own_folder();
    return own_folder;
}
