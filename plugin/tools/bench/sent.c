#include "tools/bench/sent.h"

#include <math.h>
#include <mpi.h>
#include <redop/interpose.h>

#include "base/hash.h"
#include "base/settings.h"
#include "base/util.h"
#include "plan/peer.h"
#include "plan/schemes.h"
#include "plan/tuning.h"
#include "tools/bench/machine.h"
#include "tools/traffic.h"

typedef struct {
    uint64_t *nodes;
    uint64_t all, off_node;
} totals_t;

static uint64_t *find_nodes(const settings_t *settings) {
    char host[MPI_MAX_PROCESSOR_NAME] = "";
    int length;
    MPI_Get_processor_name(host, &length);
    FILE *boot = fopen("/proc/sys/kernel/random/boot_id", "re");
    char boot_id[64];
    const char *name = boot && fgets(boot_id, sizeof boot_id, boot) ? boot_id : host;
    if (boot)
        fclose(boot);
    uint64_t own = hash_to_64(hash_text(HASH_START, settings->node_id ? settings->node_id : name));
    uint64_t *nodes = must_allocate((size_t)machine.ranks * sizeof own);
    PMPI_Allgather(&own, 1, MPI_UINT64_T, nodes, 1, MPI_UINT64_T, MPI_COMM_WORLD);
    return nodes;
}

static void add_step(void *context, size_t step, const step_traffic_t *traffic) {
    (void)step;
    totals_t *totals = context;
    totals->all += traffic->team_bytes;
    for (int peer = 0; peer < machine.ranks; peer++) {
        totals->all += traffic->to[peer].bytes;
        if (totals->nodes[peer] != totals->nodes[machine.rank])
            totals->off_node += traffic->to[peer].bytes;
    }
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* The Simple protocol has one shot too, under the same path's name. */
static bool simple_takes_one_shot(const shape_t *shape, bool on_host) {
    const scratch_layout_t layout = on_host ? host_scratch_layout(shape->ranks, 1, 0, 64 * MIB)
                                            : scratch_layout(shape->ranks, 1, 1, 0, 64 * MIB);
    peer_plan_t call = {.plan.shape = *shape};
    peer_plan_list(&call, &layout, 1, 1, SPREAD_NEVER);
    return !call.plan.shares_results;
}

/* Inside a node each piece goes straight to its owner, as in the flat exchange. */
static void plan_in_memory(exchange_t *exchange, network_t *network, const char *path) {
    const bool is_ll = strstr(path, "-shot");
    network->scratch_bytes = (size_t)machine.ranks * 16 * MIB;
    flat_plan(exchange, is_ll ? strstr(path, "one-shot") != NULL
                              : simple_takes_one_shot(exchange->shape, starts_with(path, "pcie")));
}

static bool plan_over_mpi(exchange_t *exchange, network_t *network, const settings_t *settings) {
    const shape_t *shape = exchange->shape;
    network->one_shot_bytes = MESSAGE_ONE_SHOT_BYTES;
    network->scratch_bytes =
        min_size(max_size(MESSAGE_ROUND_BYTES, (size_t)shape->ranks * MESSAGE_BYTES_PER_RANK),
                 settings->scratch_bytes);
    /* A smaller call may travel in the handshake, which has no plan. */
    return shape_input_count(shape) * shape->in_size > MESSAGE_ONE_SHOT_BYTES &&
           exchange_plan(exchange) == REDOP_OK;
}

static bool plan_over_nccl(exchange_t *exchange, network_t *network, const settings_t *settings,
                           const char *path) {
    network->has_teams = starts_with(path, "nodes-fused");
    network->one_shot_bytes = settings->one_shot_bytes;
    network->scratch_bytes =
        traffic_nccl_scratch(settings->scratch_bytes, machine.ranks, network->has_teams);
    return (!network->has_teams || network->butterfly.team) && exchange_plan(exchange) == REDOP_OK;
}

static bool plan_path(exchange_t *exchange, network_t *network, const settings_t *settings,
                      const char *path) {
    if (starts_with(path, "peer") || starts_with(path, "pcie") || starts_with(path, "shm")) {
        plan_in_memory(exchange, network, path);
        return true;
    }
    if (starts_with(path, "mpi"))
        return plan_over_mpi(exchange, network, settings);
    return (starts_with(path, "nccl") || starts_with(path, "nodes")) &&
           plan_over_nccl(exchange, network, settings, path);
}

/* The API does not give an accumulator's size, which these ops are known to have. */
static size_t accumulator_size(const subject_t *subject) {
    static const char *const adders[] = {"sum", "avg", "premulsum", "sumpostdiv"};
    for (size_t i = 0; i < COUNT_OF(adders) && is_real(subject->type); i++)
        if (strcmp(subject->name, adders[i]) == 0)
            return max_size(subject->info.input_size, sizeof(float));
    return 0;
}

sent_t sent_by_call(const subject_t *subject, const options_t *options, size_t count) {
    const char *path = redop_comm_last_path(machine.comm);
    settings_t settings;
    must(settings_read(&settings));
    /* Ranks that share the CPU's memory read each other's values as they are. */
    const bool is_coded = options->int8_wire && !starts_with(path, "shm");
    const shape_t shape = {.collective = options->collective,
                           .ranks = machine.ranks,
                           .root = (int)options->root,
                           .count = count,
                           .in_size = subject->info.input_size,
                           .out_size = subject->info.output_size,
                           .wire_group = is_coded ? redop_comm_wire_group(machine.comm) : 0};
    totals_t totals = {.nodes = find_nodes(&settings)};
    network_t network = {0};
    butterfly_make(&network.butterfly, totals.nodes, machine.ranks, machine.rank);
    exchange_t exchange = {
        .network = &network, .shape = &shape, .acc_size = accumulator_size(subject)};
    /* The calls of a group are planned together. */
    const bool is_known = count && options->grouped == 1 &&
                          (exchange.acc_size || !strstr(path, "nodes")) &&
                          plan_path(&exchange, &network, &settings, path);
    must(is_known ? traffic_count(&exchange, add_step, &totals) : REDOP_OK);
    free(totals.nodes);
    if (machine_sum(!is_known))
        return (sent_t){NAN, NAN};
    const double all = (double)machine_sum(totals.all);
    return (sent_t){all / machine.ranks, (double)machine_sum(totals.off_node) / machine.ranks};
}
