#include "op/plugin.h"

#include <dlfcn.h>
#include <sys/stat.h>

#include "base/cache.h"
#include "base/util.h"
#include "op/registry.h"
#include "op/source.h"

typedef struct {
    const redop_plugin_t *plugin;
    struct stat file;
} loaded_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static loaded_t *loaded;
static size_t loaded_count;

/* dlopen gives back what it has loaded from a path, even if the file there has been rebuilt. */
static redop_status_t check_unchanged(const struct stat *then, const struct stat *now,
                                      const char *path) {
    if (then->st_ino == now->st_ino && then->st_size == now->st_size &&
        memcmp(&then->st_mtim, &now->st_mtim, sizeof now->st_mtim) == 0)
        return REDOP_OK;
    return FAIL(REDOP_INVALID,
                "the plugin %s has changed since this process loaded it, and its ops cannot be "
                "replaced; start the program again",
                path);
}

static redop_status_t add_locked(const redop_plugin_t *plugin, const char *path, bool asked) {
    struct stat file = {0};
    bool found = stat(path, &file) == 0;
    for (size_t i = 0; i < loaded_count; i++)
        if (loaded[i].plugin == plugin)
            return asked && found ? check_unchanged(&loaded[i].file, &file, path) : REDOP_OK;
    if (plugin->abi > REDOP_PLUGIN_ABI)
        return FAIL(REDOP_UNSUPPORTED,
                    "the plugin %s has ABI %u, and redop %s knows only up to %d; upgrade redop, or "
                    "rebuild the plugin with this one",
                    path, plugin->abi, redop_version(), REDOP_PLUGIN_ABI);
    /* Checked first, so that a refused plugin adds nothing. */
    for (size_t i = 0; i < plugin->op_count; i++)
        if (registry_has(plugin->ops[i].name))
            return FAIL(REDOP_INVALID,
                        "the plugin %s has an op \"%s\", which is already registered", path,
                        plugin->ops[i].name);
    loaded_t *grown = array_grow(loaded, loaded_count, sizeof *loaded);
    if (!grown)
        return FAIL_NO_MEMORY();
    loaded = grown;
    TRY(cache_add_images(plugin->images, plugin->image_count));
    for (const redop_plugin_op_t *op = plugin->ops; op < plugin->ops + plugin->op_count; op++)
        TRY(source_register(op->name, op->file, op->source, op->source_size));
    loaded[loaded_count++] = (loaded_t){plugin, file};
    return REDOP_OK;
}

/* REDOP_PLUGINS is read for each new op, so there a second load is not one that the caller `asked`
 * for. */
static redop_status_t load(const char *path, bool asked) {
    char resolved[PATH_MAX]; /* or dlopen would not look in the current folder */
    void *handle = dlopen(realpath(path, resolved) ? resolved : path, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return FAIL(REDOP_INVALID, "cannot load the plugin %s: %s", path, dlerror());
    const redop_plugin_t *plugin = dlsym(handle, "redop_plugin");
    if (!plugin) {
        dlclose(handle);
        return FAIL(REDOP_INVALID, "%s is not a redop plugin; build one with redop_add_plugin",
                    path);
    }
    pthread_mutex_lock(&lock);
    redop_status_t status = add_locked(plugin, path, asked);
    pthread_mutex_unlock(&lock);
    return status;
}

redop_status_t redop_load_plugin(const char *path) {
    if (!path || !*path)
        return FAIL(REDOP_INVALID, "redop_load_plugin: the path is NULL or empty");
    return load(path, true);
}

redop_status_t plugins_load_listed(const char *list) {
    while (list && *list) {
        char path[PATH_MAX];
        int length = (int)strcspn(list, ":");
        snprintf(path, sizeof path, "%.*s", length, list);
        redop_status_t status = length ? load(path, false) : REDOP_OK;
        if (status != REDOP_OK)
            return FAIL(status, "REDOP_PLUGINS: %s", redop_last_error());
        list += length + (list[length] == ':');
    }
    return REDOP_OK;
}
