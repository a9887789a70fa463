#include "base/cores.h"

#include <sched.h>

#include "base/hash.h"
#include "base/util.h"

/* A container with a limit on its CPU time still sees every core. */
static size_t cores_in_quota(void) {
    unsigned long quota = 0, period = 0;
    FILE *file = fopen("/sys/fs/cgroup/cpu.max", "re");
    bool is_limited = file && fscanf(file, "%lu %lu", &quota, &period) == 2 && period;
    if (file)
        fclose(file);
    return is_limited ? quota / period : SIZE_MAX;
}

cores_t usable_cores(void) {
    cpu_set_t sets[8] = {0}; /* for up to 8,192 processors */
    sched_getaffinity(0, sizeof sets, sets);
    return (cores_t){max_size((size_t)CPU_COUNT_S(sizeof sets, sets), 1), cores_in_quota(),
                     hash_to_64(hash_bytes(HASH_START, sets, sizeof sets))};
}
