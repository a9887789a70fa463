#include "cuda/driver.h"

#include <dlfcn.h>
#include <link.h>

#include "base/library.h"
#include "base/util.h"

gpu_driver_t cu;

static redop_status_t bind_symbols(void) {
    void *handle = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return FAIL(REDOP_MISSING,
                    "the NVIDIA driver was not found (%s); install it, or keep to "
                    "redop_fold_host and MPI communicators",
                    dlerror());
#define GPU_SYMBOL(name, symbol, parameters) {symbol, (void *)&cu.name, false},
    const symbol_t symbols[] = {GPU_FUNCTIONS(GPU_SYMBOL)};
    return library_bind(handle, "the NVIDIA driver (redop needs CUDA 12)", symbols,
                        COUNT_OF(symbols));
}

redop_status_t driver_bind(void) {
    static load_once_t once = LOAD_ONCE_INIT;
    return load_once(&once, bind_symbols);
}

static redop_status_t start(void) {
    TRY(driver_bind());
    if (CU(Init, 0) != REDOP_OK)
        return FAIL(REDOP_MISSING, "no usable GPU: %s", redop_last_error());
    return REDOP_OK;
}

redop_status_t driver_start(void) {
    static load_once_t once = LOAD_ONCE_INIT;
    return load_once(&once, start);
}

static int read_load_count(struct dl_phdr_info *object, size_t size, void *count) {
    (void)size;
    *(unsigned long long *)count = object->dlpi_adds;
    return 1;
}

/* The list of loaded objects is searched only when it has grown. */
bool driver_in_use(void) {
    static atomic_bool found;
    static atomic_ullong searched_at;
    if (atomic_load(&found))
        return true;
    unsigned long long loads = 0;
    dl_iterate_phdr(read_load_count, &loads);
    if (loads == atomic_load(&searched_at))
        return false;
    if (library_loaded("libcuda.so") && driver_bind() == REDOP_OK)
        atomic_store(&found, true);
    else
        atomic_store(&searched_at, loads);
    return atomic_load(&found);
}

redop_status_t driver_failure(int result, const char *call) {
    const char *text = NULL;
    cu.GetErrorString(result, &text);
    return FAIL(REDOP_CUDA, "%s failed: %s (CUDA error %d)", call, text ? text : "unknown", result);
}
