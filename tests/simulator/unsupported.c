/* redop binds every function that it may use. Those that are not simulated fail. */
#include "cuda/driver.h"
#include "nccl/api.h"

#define FAILING(name, symbol)                                                                      \
    int name(void) __asm__(symbol) __attribute__((weak));                                          \
    int name(void) { return 1; }

#define FAILING_DRIVER(name, symbol, parameters) FAILING(failing_cu##name, symbol)
#define FAILING_NCCL(name, optional, parameters) FAILING(failing_nccl##name, "pnccl" #name)
GPU_FUNCTIONS(FAILING_DRIVER)
NCCL_FUNCTIONS(FAILING_NCCL)
