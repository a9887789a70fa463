#include "nccl/settings.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Versions 1 and 2 of NCCL's ncclEnv_t differ only in the parameters of `init`. */
typedef struct {
    const char *name;
    void (*init)(void), (*finalize)(void);
    const char *(*get)(const char *name);
} env_plugin_t;

static _Atomic(const env_plugin_t *) plugin;

/* The names are those that NCCL tries. One that it has not loaded is not its plugin. */
static void *loaded_plugin(void) {
    const char *name = getenv("NCCL_ENV_PLUGIN");
    const int flags = RTLD_LAZY | RTLD_NOLOAD;
    if (!name || !*name)
        return dlopen("libnccl-env.so", flags);
    if (strcasecmp(name, "none") == 0)
        return NULL;
    char file[PATH_MAX];
    snprintf(file, sizeof file, "libnccl-env-%s.so", name);
    void *handle = dlopen(strcasecmp(name, "STATIC_PLUGIN") == 0 ? NULL : name, flags);
    return handle ? handle : dlopen(file, flags);
}

void nccl_settings_follow_plugin(void) {
    void *handle = plugin ? NULL : loaded_plugin();
    if (!handle)
        return;
    const env_plugin_t *newer = dlsym(handle, "ncclEnvPlugin_v2");
    plugin = newer ? newer : dlsym(handle, "ncclEnvPlugin_v1");
}

const char *nccl_setting_text(const char *name) {
    const env_plugin_t *source = plugin;
    return source ? source->get(name) : getenv(name);
}

int64_t nccl_setting_integer(const char *name, int64_t fallback) {
    const char *text = nccl_setting_text(name);
    if (!text || !*text)
        return fallback;
    errno = 0;
    int64_t value = strtoll(text, NULL, 0);
    return errno ? fallback : value;
}
