#include "cuda/nvrtc.h"

#include <dlfcn.h>

#include "base/embedded.h"
#include "base/library.h"
#include "base/settings.h"
#include "base/util.h"
#include "cuda/device.h"
#include "generated/config.h"

typedef struct _nvrtcProgram *program_t; /* NOLINT(bugprone-reserved-identifier): NVRTC's name */

#define NVRTC_FUNCTIONS(X)                                                                         \
    X(Version, (int *, int *))                                                                     \
    X(GetNumSupportedArchs, (int *))                                                               \
    X(GetSupportedArchs, (int *))                                                                  \
    X(CreateProgram,                                                                               \
      (program_t *, const char *, const char *, int, const char *const *, const char *const *))    \
    X(CompileProgram, (program_t, int, const char *const *))                                       \
    X(DestroyProgram, (program_t *))                                                               \
    X(GetProgramLogSize, (program_t, size_t *))                                                    \
    X(GetProgramLog, (program_t, char *))                                                          \
    X(GetPTXSize, (program_t, size_t *))                                                           \
    X(GetPTX, (program_t, char *))                                                                 \
    X(GetCUBINSize, (program_t, size_t *))                                                         \
    X(GetCUBIN, (program_t, char *))

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator */
#define DECLARE(name, parameters) int(*name) parameters;
static struct { NVRTC_FUNCTIONS(DECLARE) } nvrtc;

static int loaded_version;

enum { OLDEST_MAJOR = 12, NEWEST_MAJOR = 13, MAX_ARCHS = 128 };

const char *const nvrtc_options[] = {
    "--std=c++20", /* for C's designated initialisers */
    "--device-as-default-execution-space",
    "--device-int128",
    "--fmad=false",
    "--diag-suppress=177,550,2361,2362", /* unused names; conversions in braces, which C allows */
    "--diag-error=940",                  /* a missing return */
    NULL,
};

static void *open_major(int major) {
    char file[32];
    snprintf(file, sizeof file, "libnvrtc.so.%d", major);
    void *handle = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    const char *toolkits[] = {setting_text("CUDA_HOME"), setting_text("CUDA_PATH"),
                              "/usr/local/cuda"};
    for (size_t i = 0; !handle && i < COUNT_OF(toolkits); i++) {
        char folder[PATH_MAX];
        if (toolkits[i] && path_join(folder, toolkits[i], "lib64"))
            handle = library_open_in(folder, file);
    }
    return handle ? handle : library_open_in(REDOP_NVRTC_FOLDER, file);
}

/* NVRTC opens its builtins by bare name, which fails in a folder that is not searched. */
static void open_builtins(int major, int minor) {
    Dl_info about;
    void *inside;
    char folder[PATH_MAX], file[64];
    memcpy(&inside, &nvrtc.Version, sizeof inside);
    if (!dladdr(inside, &about) || !realpath(about.dli_fname, folder))
        return;
    *strrchr(folder, '/') = '\0';
    snprintf(file, sizeof file, "libnvrtc-builtins.so.%d.%d", major, minor);
    library_open_in(folder, file);
}

static redop_status_t load(void) {
    /* A driver cannot run code from a later major version. */
    int driver = 0;
    if (driver_bind() == REDOP_OK)
        cu.DriverGetVersion(&driver);
    int newest = driver ? driver / 1000 : NEWEST_MAJOR;

    const char *chosen = setting_text("REDOP_NVRTC");
    void *handle = chosen ? dlopen(chosen, RTLD_NOW | RTLD_LOCAL) : NULL;
    if (chosen && !handle)
        return FAIL(REDOP_MISSING, "cannot load the NVRTC that REDOP_NVRTC names: %s", dlerror());
    for (int major = newest; !handle && major >= OLDEST_MAJOR; major--)
        handle = open_major(major);
    if (!handle)
        return FAIL(REDOP_MISSING,
                    "NVRTC (libnvrtc.so.%d) was not found; install the CUDA Toolkit or its NVRTC "
                    "wheel, and name the library in REDOP_NVRTC",
                    newest);
#define SYMBOL(name, parameters) {"nvrtc" #name, (void *)&nvrtc.name, false},
    const symbol_t symbols[] = {NVRTC_FUNCTIONS(SYMBOL)};
    TRY(library_bind(handle, "NVRTC", symbols, COUNT_OF(symbols)));
    int major = 0, minor = 0;
    nvrtc.Version(&major, &minor);
    if (major < OLDEST_MAJOR)
        return FAIL(REDOP_MISSING, "NVRTC is %d.%d; redop needs %d or later", major, minor,
                    OLDEST_MAJOR);
    loaded_version = 1000 * major + 10 * minor;
    open_builtins(major, minor);
    return REDOP_OK;
}

redop_status_t nvrtc_version(int *version) {
    static load_once_t once = LOAD_ONCE_INIT;
    TRY(load_once(&once, load));
    *version = loaded_version;
    return REDOP_OK;
}

/* The newest architecture that this NVRTC knows, up to `sm`. */
static int nearest_target(int sm) {
    int count = 0, known[MAX_ARCHS], best = OLDEST_SM;
    if (nvrtc.GetNumSupportedArchs(&count) != 0 || count > MAX_ARCHS ||
        nvrtc.GetSupportedArchs(known) != 0)
        return sm;
    for (int i = 0; i < count; i++)
        best = known[i] <= sm && known[i] > best ? known[i] : best;
    return best;
}

static redop_status_t fetch(blob_t *blob, program_t program, int (*get_size)(program_t, size_t *),
                            int (*get)(program_t, char *)) {
    if (get_size(program, &blob->size) != 0 || !(blob->bytes = calloc(blob->size + 1, 1)))
        return FAIL_NO_MEMORY();
    get(program, blob->bytes);
    return REDOP_OK;
}

static redop_status_t compile(blob_t *image, program_t program, int sm) {
    const char *suffix = sm & SM_SPECIFIC ? "a" : "";
    sm &= ~SM_SPECIFIC;
    int target = nearest_target(sm);
    char architecture[40];
    snprintf(architecture, sizeof architecture, "--gpu-architecture=%s_%d%s",
             target == sm ? "sm" : "compute", target, suffix);
    const char *options[COUNT_OF(nvrtc_options)];
    memcpy(options, nvrtc_options, sizeof options);
    options[COUNT_OF(options) - 1] = architecture;

    int result = nvrtc.CompileProgram(program, COUNT_OF(options), options);
    if (result == 0)
        return target == sm ? fetch(image, program, nvrtc.GetCUBINSize, nvrtc.GetCUBIN)
                            : fetch(image, program, nvrtc.GetPTXSize, nvrtc.GetPTX);
    blob_t log;
    TRY(fetch(&log, program, nvrtc.GetProgramLogSize, nvrtc.GetProgramLog));
    set_error("%s(NVRTC error %d)", log.bytes, result);
    free(log.bytes);
    return REDOP_COMPILE;
}

redop_status_t nvrtc_compile(blob_t *image, const char *unit, int sm) {
    int version;
    TRY(nvrtc_version(&version));
    program_t program;
    int result = nvrtc.CreateProgram(&program, unit, "redop.cu", (int)embedded_count,
                                     embedded_texts, embedded_names);
    if (result != 0)
        return FAIL(REDOP_COMPILE, "nvrtcCreateProgram failed (NVRTC error %d)", result);
    redop_status_t status = compile(image, program, sm);
    nvrtc.DestroyProgram(&program);
    return status;
}
