#include "base/trace.h"

#ifdef REDOP_HAS_NVTX
#include <nvtx3/nvToolsExt.h>
#else
#define nvtxRangePushA(name) (void)(name)
#define nvtxRangePop()
#endif

char trace_push(const char *name) {
    nvtxRangePushA(name);
    return 0;
}

void trace_pop(const char *unused) {
    (void)unused;
    nvtxRangePop();
}
