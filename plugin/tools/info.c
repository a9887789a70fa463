/* redop-info: the ops, types and settings, and what redop finds on this machine. */
#include <dlfcn.h>
#include <unistd.h>

#include "base/cache.h"
#include "base/process.h"
#include "base/settings.h"
#include "base/util.h"
#include "cpu/isa.h"
#include "cuda/device.h"
#include "cuda/nvrtc.h"
#include "nccl/api.h"

static void print_types(void) {
    redop_type_t type;
    printf("Types:");
    for (size_t i = 0; redop_type_at(i, &type); i++)
        printf(" %s", redop_type_name(type));
    printf("\n");
}

static void print_ops(void) {
    const char *name, *summary;
    printf("\nOps:\n");
    for (size_t i = 0; redop_op_at(i, &name, &summary); i++) {
        printf("  %-16s %s\n  %-16s", name, summary, "");
        redop_type_t type;
        for (size_t t = 0; redop_type_at(t, &type); t++)
            if (redop_describe(name, type, &(redop_info_t){.size = sizeof(redop_info_t)}) ==
                REDOP_OK)
                printf(" %s", redop_type_name(type));
        printf("\n");
    }
}

static bool is_setting(const char *variable) {
    const setting_t *setting;
    size_t length = strcspn(variable, "=");
    for (size_t i = 0; (setting = setting_at(i)); i++)
        if (strlen(setting->name) == length && strncmp(setting->name, variable, length) == 0)
            return true;
    return false;
}

static void print_settings(void) {
    const setting_t *setting;
    printf("\nSettings:\n");
    for (size_t i = 0; (setting = setting_at(i)); i++) {
        const char *value = setting_text(setting->name);
        const char *fallback = setting->fallback ? setting->fallback : "";
        printf("  %s=%s%s", setting->name, value ? value : fallback, value ? "  (set)" : "");
        if (setting->choices)
            printf("  [%s]", setting->choices);
        printf("\n      %s\n", setting->help);
    }
    for (char **variable = environ; *variable; variable++)
        if (strncmp(*variable, "REDOP_", 6) == 0 && !is_setting(*variable))
            printf("  %s  (not a setting of redop: ignored)\n", *variable);
}

static int gpu_count(void) {
    int count = 0;
    return driver_start() == REDOP_OK && CU(DeviceGetCount, &count) == REDOP_OK ? count : 0;
}

static void print_gpus(void) {
    int count = gpu_count(), version = 0;
    if (count == 0) {
        printf("  GPU:        none: %s\n", redop_last_error());
        return;
    }
    cu.DriverGetVersion(&version);
    printf("  Driver:     CUDA %d.%d\n", version / 1000, version % 1000 / 10);
    for (int ordinal = 0; ordinal < count; ordinal++) {
        char name[256] = "";
        int major = 0, minor = 0;
        cu.DeviceGetName(name, sizeof name, ordinal);
        cu.DeviceGetAttribute(&major, GPU_MAJOR, ordinal);
        cu.DeviceGetAttribute(&minor, GPU_MINOR, ordinal);
        printf("  GPU %d:      %s, sm_%d%d\n", ordinal, name, major, minor);
    }
}

static void print_machine(void) {
    char path[PATH_MAX];
    int version;
    printf("\nThis machine:\n  CPU folds:  %s\n", isa_name(isa_widest()));
    print_gpus();
    if (nvrtc_version(&version) == REDOP_OK)
        printf("  NVRTC:      %d.%d\n", version / 1000, version % 1000 / 10);
    else
        printf("  NVRTC:      none: %s\n", redop_last_error());
    if (nccl_load() == REDOP_OK)
        printf("  NCCL:       %d.%d.%d\n", nccl.version / 10000, nccl.version / 100 % 100,
               nccl.version % 100);
    else
        printf("  NCCL:       none: %s\n", redop_last_error());
    void *bridge = dlopen("libredop-bridge.so", RTLD_NOW);
    int (*describe_mpi)(char *, int *) = NULL;
    char mpi[8192] = "none: redop was built without it";
    if (bridge)
        *(void **)&describe_mpi = dlsym(bridge, "PMPI_Get_library_version");
    if (describe_mpi)
        describe_mpi(mpi, &version);
    printf("  MPI:        %.*s\n", (int)strcspn(mpi, ",\n"), mpi);
    printf("  C compiler: %s\n", process_find_c_compiler(path) ? path : "none");
    printf("  Cache:      %s\n", cache_folder(path) == REDOP_OK ? path : redop_last_error());
}

int main(int argc, char **argv) {
    const char *option = argc == 2 ? argv[1] : "";
    if (strcmp(option, "--gpu-count") == 0)
        return printf("%d\n", gpu_count()) < 0;
    if (strcmp(option, "--nccl-version") == 0)
        return printf("%d\n", nccl_load() == REDOP_OK ? nccl.version : 0) < 0;
    if (strcmp(option, "--nvrtc-version") == 0) {
        int version = 0;
        nvrtc_version(&version);
        return printf("%d\n", version) < 0;
    }
    if (argc > 1) {
        bool asked = strcmp(option, "--help") == 0 || strcmp(option, "-h") == 0;
        fprintf(asked ? stdout : stderr,
                "usage: redop-info [--gpu-count | --nccl-version | --nvrtc-version]\n"
                "Lists ops, types, settings and what is on this machine. Each option prints one\n"
                "number instead, 0 if the thing is missing.\n");
        return asked ? 0 : 2;
    }
    /* Reads the settings and loads REDOP_PLUGINS. */
    if (redop_describe("sum", REDOP_F32, &(redop_info_t){.size = sizeof(redop_info_t)}) !=
        REDOP_OK) {
        fprintf(stderr, "redop-info: %s\n", redop_last_error());
        return 1;
    }
    printf("redop %s\n\n", redop_version());
    print_types();
    print_ops();
    print_settings();
    print_machine();
    return 0;
}
