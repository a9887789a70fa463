/* What a communicator's ncclConfig_t and NCCL's settings ask of redop. As in NCCL, a setting beats
 * the config. team/topology.h has the settings that bear on peer memory. */
#ifndef REDOP_NCCL_CONFIG_H
#define REDOP_NCCL_CONFIG_H

#include <stdint.h>

#include "nccl/api.h"

/* A config that outlives the caller's. It points into itself, so it must stay where it is. */
typedef struct {
    nccl_config_t config;
    char net_name[128];
} kept_config_t;

/* `config` may be NULL, which keeps NCCL's defaults. */
void nccl_keep_config(kept_config_t *kept, const nccl_config_t *config)
    FOR_DROPINS(nccl_keep_config);

typedef struct {
    int max_ctas; /* 0 if nothing limits them */
    bool blocking;
    bool mixes_graphs, orders_launches; /* see order_rules_t */
    bool may_share;                     /* a split's child would share its connections */
    bool shares_when_shrunk;
    bool restricts_collectives; /* so an all-gather or all-reduce may have no algorithm */
    bool checks_pointers;
    bool forbids_direct; /* peers may not address the caller's buffers */
    uint64_t sync_domain;
} nccl_rules_t;

/* `config` is NULL if it is not known. */
nccl_rules_t nccl_rules(const nccl_config_t *config) FOR_DROPINS(nccl_rules);

/* For a communicator of redop's own, which is to use the network as the caller's does. It points
 * into `callers`, which may be NULL. `max_ctas` may be 0. */
nccl_config_t nccl_private_config(const nccl_config_t *callers, int max_ctas);

#endif
