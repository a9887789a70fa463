#include "nccl/config.h"

#include <limits.h>

#include "base/util.h"
#include "cuda/driver.h"
#include "nccl/settings.h"

#define UNSET INT_MIN
#define FIELD(config, field)                                                                       \
    ((config) && (config)->size >= offsetof(nccl_config_t, field) + sizeof(int) ? (config)->field  \
                                                                                : UNSET)
enum { MOST_CTAS = 64, GRAPHS_MIX = 2 };

static nccl_config_t defaults(void) {
    return (nccl_config_t){.size = offsetof(nccl_config_t, traffic_class),
                           .magic = 0xcafebeef,
                           .version = 21800,
                           .blocking = UNSET,
                           .cluster_size = UNSET,
                           .min_ctas = UNSET,
                           .max_ctas = UNSET,
                           .split_share = UNSET};
}

void nccl_keep_config(kept_config_t *kept, const nccl_config_t *config) {
    kept->config = defaults();
    if (config)
        memcpy(&kept->config, config, min_size(config->size, sizeof *config));
    kept->config.size = min_size(kept->config.size, sizeof *config);
    kept->config.comm_name = NULL;
    if (kept->config.net_name) {
        snprintf(kept->net_name, sizeof kept->net_name, "%s", kept->config.net_name);
        kept->config.net_name = kept->net_name;
    }
}

/* NCCL passes over a switch that is neither 0 nor 1. */
static bool switch_is_on(const char *name, bool otherwise) {
    int64_t value = nccl_setting_integer(name, -1);
    return value == 0 || value == 1 ? value : otherwise;
}

static bool is_set(const char *name) {
    const char *text = nccl_setting_text(name);
    return text && *text;
}

static bool checks_pointers(void) {
    const char *mode = nccl_setting_text("NCCL_CHECK_MODE");
    return switch_is_on("NCCL_CHECK_POINTERS", false) ||
           (mode && (!strcasecmp(mode, "DEBUG_LOCAL") || !strcasecmp(mode, "DEBUG_GLOBAL")));
}

/* A channel takes a block, so the older settings that limit channels limit blocks too. Beside
 * NCCL_ALGO they only pin NCCL's order of summation, as inference engines do, and ours is fixed. */
static int block_limit(const nccl_config_t *config) {
    const int64_t not_given = -2;
    int64_t ctas = nccl_setting_integer("NCCL_MAX_CTAS", 0);
    int64_t channels = nccl_setting_integer("NCCL_MAX_NCHANNELS",
                                            nccl_setting_integer("NCCL_MAX_NRINGS", not_given));
    ctas = ctas > 0 ? ctas : FIELD(config, max_ctas);
    if (channels != not_given && !is_set("NCCL_ALGO") && (ctas <= 0 || channels < ctas))
        ctas = channels > 0 ? channels : 1;
    return ctas > 0 ? (int)min_size((size_t)ctas, MOST_CTAS) : 0;
}

nccl_rules_t nccl_rules(const nccl_config_t *config) {
    int graphs = FIELD(config, graph_usage);
    return (nccl_rules_t){
        .max_ctas = block_limit(config),
        .blocking = switch_is_on("NCCL_COMM_BLOCKING", FIELD(config, blocking) != 0),
        .mixes_graphs =
            switch_is_on("NCCL_GRAPH_MIXING_SUPPORT", graphs == UNSET || graphs == GRAPHS_MIX),
        .orders_launches = nccl_setting_integer("NCCL_LAUNCH_ORDER_IMPLICIT",
                                                FIELD(config, launch_order) == 1) != 0,
        .may_share = switch_is_on("NCCL_COMM_SPLIT_SHARE_RESOURCES",
                                  !config || FIELD(config, split_share) == 1),
        .shares_when_shrunk =
            switch_is_on("NCCL_COMM_SHRINK_SHARE_RESOURCES", FIELD(config, shrink_share) == 1),
        .restricts_collectives = is_set("NCCL_ALGO") || is_set("NCCL_PROTO"),
        .checks_pointers = checks_pointers(),
        .forbids_direct = nccl_setting_integer("NCCL_P2P_DIRECT_DISABLE", 0) != 0,
        .sync_domain = nccl_setting_integer("NCCL_MEM_SYNC_DOMAIN", GPU_SYNC_DOMAIN_REMOTE) != 0};
}

nccl_config_t nccl_private_config(const nccl_config_t *callers, int max_ctas) {
    nccl_config_t config = callers ? *callers : defaults();
    config.blocking = 1;
    config.split_share = 0;
    config.p2p_peers = UNSET; /* The caller's hint is about its own sends. */
    if (max_ctas) {
        config.min_ctas = 1;
        config.max_ctas = max_ctas;
    }
    return config;
}
