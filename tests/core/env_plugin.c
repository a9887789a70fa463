/* An environment plugin for NCCL, which limits the blocks and hides every other variable. */
#include <string.h>

static const char *get(const char *name) { return strcmp(name, "NCCL_MAX_CTAS") == 0 ? "5" : NULL; }

__attribute__((visibility("default"))) const struct {
    const char *name;
    int (*init)(void), (*finalize)(void);
    const char *(*get)(const char *);
} ncclEnvPlugin_v1 = {"test", NULL, NULL, get};
