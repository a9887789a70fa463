#include "nccl/settings.h"

#include <errno.h>
#include <stdlib.h>

const char *nccl_setting_text(const char *name) { return getenv(name); }

int64_t nccl_setting_integer(const char *name, int64_t fallback) {
    const char *text = nccl_setting_text(name);
    if (!text || !*text)
        return fallback;
    errno = 0;
    int64_t value = strtoll(text, NULL, 0);
    return errno ? fallback : value;
}
