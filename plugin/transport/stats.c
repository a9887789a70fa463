#include "transport/stats.h"

#include <inttypes.h>
#include <redop/interpose.h>
#include <stdatomic.h>

#include "base/settings.h"
#include "base/util.h"

#define PATH_NAME(name, text, reason) text,
#define PATH_REASON(name, text, reason) reason,
static const char *const names[] = {EACH_PATH(PATH_NAME)};
static const char *const reasons[] = {EACH_PATH(PATH_REASON)};

static atomic_uint_fast64_t by_path[PATH_COUNT], forwarded;

const char *path_name(path_t path) { return names[path]; }

const char *path_reason(path_t path) { return reasons[path]; }

void stats_count(path_t path) {
    atomic_fetch_add_explicit(&by_path[path], 1, memory_order_relaxed);
}

void stats_recount(path_t from, path_t to, uint64_t calls) {
    atomic_fetch_sub(&by_path[from], calls);
    atomic_fetch_add(&by_path[to], calls);
}

void redop_count_handled(void) { stats_count(VIA_LOCAL); }

void redop_count_forwarded(void) { atomic_fetch_add_explicit(&forwarded, 1, memory_order_relaxed); }

/* A process that made no call, such as a shell under LD_PRELOAD, stays silent. */
__attribute__((destructor)) static void print_stats(void) {
    const char *wanted = setting_text("REDOP_STATS");
    char paths[512] = "";
    uint64_t handled = 0, passed_on = atomic_load(&forwarded);
    for (size_t path = 0; path < PATH_COUNT; path++) {
        uint64_t calls = atomic_load(&by_path[path]);
        size_t used = strlen(paths);
        handled += calls;
        if (calls)
            snprintf(paths + used, sizeof paths - used, " %s=%" PRIu64, names[path], calls);
    }
    if (wanted && wanted[0] == '1' && handled + passed_on > 0)
        fprintf(stderr, "redop: handled=%" PRIu64 " forwarded=%" PRIu64 "%s\n", handled, passed_on,
                paths);
}
