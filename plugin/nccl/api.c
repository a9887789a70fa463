#include "nccl/api.h"

#include <dlfcn.h>
#include <sched.h>

#include "base/library.h"
#include "base/settings.h"
#include "base/util.h"
#include "generated/config.h"
#include "nccl/config.h"

#define SONAME "libnccl.so.2"

nccl_api_t nccl;

static bool is_nccl(void *handle, const void *unused) {
    (void)unused;
    return dlsym(handle, "pncclGetVersion") != NULL;
}

/* By soname: RTLD_NEXT misses a copy that Python has loaded privately, and RTLD_DEFAULT may find a
 * drop-in. A copy that is renamed, or linked in and exported, is known by the profiling alias. */
static void *loaded_copy(void) {
    void *handle = dlopen(SONAME, RTLD_NOW | RTLD_NOLOAD);
    return handle ? handle : library_search(is_nccl, NULL);
}

static redop_status_t bind_symbols(void) {
    if (!(nccl.handle = loaded_copy()))
        return FAIL(REDOP_MISSING, "this process has not loaded NCCL (" SONAME "); link it as a "
                                   "shared library");
    const symbol_t version = {"pncclGetVersion", (void *)&nccl.GetVersion, false};
    TRY(library_bind(nccl.handle, "NCCL", &version, 1));
    nccl.GetVersion(&nccl.version);
#define NCCL_SYMBOL(name, optional, parameters)                                                    \
    {"pnccl" #name, (void *)&nccl.name, (optional) || nccl_is_too_old()},
    const symbol_t symbols[] = {NCCL_FUNCTIONS(NCCL_SYMBOL) NCCL_SYMBOL(GetErrorString, false, )
                                    NCCL_SYMBOL(GetLastError, false, )};
    return library_bind(nccl.handle, "NCCL", symbols, COUNT_OF(symbols));
}

redop_status_t nccl_bind_any(void) {
    static load_once_t once = LOAD_ONCE_INIT;
    return load_once(&once, bind_symbols);
}

redop_status_t nccl_bind(void) {
    TRY(nccl_bind_any());
    return nccl_is_too_old() ? FAIL(REDOP_MISSING, "NCCL is %d.%d; redop needs 2.28 or later",
                                    nccl.version / 10000, nccl.version / 100 % 100)
                             : REDOP_OK;
}

redop_status_t nccl_load(void) {
    const char *chosen = setting_text("REDOP_NCCL");
    if (loaded_copy())
        return nccl_bind();
    if (chosen && !dlopen(chosen, RTLD_NOW))
        return FAIL(REDOP_MISSING, "cannot load the NCCL that REDOP_NCCL names: %s", dlerror());
    if (!chosen && !dlopen(SONAME, RTLD_NOW) && !library_open_in(REDOP_NCCL_FOLDER, SONAME))
        return FAIL(REDOP_MISSING, "NCCL (" SONAME ") was not found; install it or its wheel, and "
                                   "name the library in REDOP_NCCL");
    return nccl_bind();
}

redop_status_t nccl_status(int result, const char *call) {
    if (result == NCCL_SUCCESS)
        return REDOP_OK;
    return FAIL(result == NCCL_IN_PROGRESS ? REDOP_TIMED_OUT : REDOP_TRANSPORT, "%s failed: %s. %s",
                call, nccl.GetErrorString(result), nccl.GetLastError(NULL));
}

int nccl_settle(nccl_comm_t comm, int result, double deadline) {
    while (result == NCCL_IN_PROGRESS && seconds_now() < deadline) {
        int asked = nccl.CommGetAsyncError(comm, &result);
        if (asked != NCCL_SUCCESS)
            return asked;
        sched_yield();
    }
    return result;
}

redop_status_t nccl_create_with(nccl_comm_t *comm, int ranks, const nccl_id_t *id, int rank,
                                nccl_config_t *config) {
    *comm = NULL;
    int result = nccl.CommInitRankConfig(comm, ranks, *id, rank, config);
    /* NCCL_COMM_BLOCKING=0 overrides the config. */
    result = nccl_settle(*comm, result, __builtin_inf());
    if (result != NCCL_SUCCESS)
        *comm = NULL;
    return nccl_status(result, "ncclCommInitRankConfig");
}

redop_status_t nccl_create(nccl_comm_t *comm, int ranks, const nccl_id_t *id, int rank,
                           int max_ctas) {
    nccl_config_t config = nccl_private_config(NULL, max_ctas);
    return nccl_create_with(comm, ranks, id, rank, &config);
}
