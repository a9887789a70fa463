#include "tools/model/cost.h"

#include <math.h>

#include "base/settings.h"
#include "base/util.h"
#include "kernels/collective/guard_abi.h"
#include "plan/tuning.h"
#include "tools/model/nccl_time.h"
#include "tools/traffic.h"

enum { EVERY_LEVEL = -1, NO_LEVEL = -2 };

typedef struct {
    const cluster_t *cluster;
    const exchange_t *exchange;
    cost_t cost;
} tally_t;

/* ---- The letters, as in transport/nccl/letters.c ---- */

static bool meets_every_rank(const network_t *network) {
    return network->butterfly.ranks <= MAX_FLAT_RANKS && !network->has_teams;
}

static size_t letter_room(const network_t *network) {
    const butterfly_t *b = &network->butterfly;
    int most = meets_every_rank(network) ? b->ranks : 2;
    for (int level = network->has_teams; level < b->levels; level++)
        most = butterfly_radix(b, level) > most ? butterfly_radix(b, level) : most;
    return min_size(round_down(LETTERS_BYTES / (size_t)(most - 1), LETTER_LEAST_BYTES),
                    LETTER_MOST_BYTES);
}

static bool gets_letter(const network_t *network, int level, int peer) {
    const butterfly_t *b = &network->butterfly;
    if (level != EVERY_LEVEL)
        return level >= network->has_teams && level < b->levels && butterfly_meets(b, level, peer);
    bool meets = meets_every_rank(network) && peer != b->rank;
    for (level = network->has_teams; level < b->levels; level++)
        meets |= butterfly_meets(b, level, peer);
    return meets;
}

static int level_of_letters(const exchange_t *x, size_t step) {
    if (x->is_short && x->scheme != BY_FLAT)
        return (int)step;
    return step == 0 ? EVERY_LEVEL : NO_LEVEL;
}

/* ---- Steps ---- */

static bool is_on_other_node(const tally_t *tally, int peer) {
    const int per_node = tally->cluster->per_node;
    return peer / per_node != tally->exchange->network->butterfly.rank / per_node;
}

static void add_flow(const tally_t *tally, sends_t *sends, int peer, flow_t flow) {
    sends->messages += flow.messages;
    *(is_on_other_node(tally, peer) ? &sends->bytes_leaving : &sends->bytes_inside) += flow.bytes;
}

/* A team's kernel waits at a barrier, which takes about as long as starting it. */
static double team_time(const cluster_t *cluster, size_t bytes) {
    return 2 * cluster->kernel + (double)bytes / cluster->node_rate;
}

/* A step's letters are sealed and opened, and its folds follow its messages. The team works beside
 * all that, and the next step waits for both. */
static void add_messages(tally_t *tally, const step_traffic_t *traffic, int level, size_t room) {
    const cluster_t *cluster = tally->cluster;
    sends_t sends = {0};
    bool has_letters = false;
    for (int peer = 0; peer < cluster->ranks; peer++) {
        const flow_t data = traffic->to ? traffic->to[peer] : (flow_t){0};
        if (gets_letter(tally->exchange->network, level, peer)) {
            add_flow(tally, &sends, peer, (flow_t){sizeof(letter_head_t) + room, 1});
            has_letters = true;
        }
        if (!tally->exchange->is_short || data.bytes > room)
            add_flow(tally, &sends, peer, data);
        tally->cost.data_leaving += is_on_other_node(tally, peer) ? data.bytes : 0;
    }
    const double by_messages = nccl_sends_time(cluster, sends) +
                               (double)(traffic->folds + (has_letters ? 2 : 0)) * cluster->kernel +
                               (double)traffic->folded_bytes / cluster->node_rate;
    tally->cost.microseconds +=
        fmax(by_messages, traffic->moves_in_team ? team_time(cluster, traffic->team_bytes) : 0);
    tally->cost.steps += sends.messages != 0;
    tally->cost.all_leaving += sends.bytes_leaving;
    tally->cost.team_bytes += traffic->team_bytes;
    tally->cost.scratch_bytes = max_size(tally->cost.scratch_bytes, traffic->scratch_bytes);
}

static void add_step(void *context, size_t step, const step_traffic_t *traffic) {
    tally_t *tally = context;
    const exchange_t *x = tally->exchange;
    add_messages(tally, traffic, level_of_letters(x, step), letter_room(x->network));
}

/* After the vote, a team that has gathered results meets once more. */
static void add_vote(tally_t *tally) {
    const network_t *network = tally->exchange->network;
    const step_traffic_t no_data = {0};
    if (meets_every_rank(network))
        add_messages(tally, &no_data, EVERY_LEVEL, 0);
    else
        for (int level = network->has_teams; level < network->butterfly.levels; level++)
            add_messages(tally, &no_data, level, 0);
    if (network->has_teams && tally->exchange->shape->collective != REDUCE_SCATTER)
        tally->cost.microseconds += team_time(tally->cluster, 0);
}

static redop_status_t add_rank(cost_t *most, const cluster_t *cluster, const shape_t *shape,
                               const uint64_t *nodes, int rank) {
    settings_t settings;
    TRY(settings_read(&settings));
    network_t network = {.one_shot_bytes = settings.one_shot_bytes};
    butterfly_make(&network.butterfly, nodes, cluster->ranks, rank);
    network.has_teams = network.butterfly.team != 0;
    network.scratch_bytes =
        traffic_nccl_scratch(settings.scratch_bytes, cluster->ranks, network.has_teams);
    exchange_t exchange = {.network = &network, .shape = shape, .acc_size = sizeof(float)};
    TRY(exchange_plan(&exchange));

    tally_t tally = {cluster, &exchange, {.microseconds = cluster->kernel}}; /* the closing one */
    TRY(traffic_count(&exchange, add_step, &tally));
    if (!exchange.is_short)
        add_vote(&tally);
    for (int peer = 0; peer < cluster->ranks; peer++)
        tally.cost.connections += gets_letter(&network, EVERY_LEVEL, peer);

    const cost_t own = tally.cost;
    *most = (cost_t){max_size(most->steps, own.steps),
                     max_size(most->connections, own.connections),
                     max_size(most->scratch_bytes, own.scratch_bytes),
                     max_size(most->data_leaving, own.data_leaving),
                     max_size(most->all_leaving, own.all_leaving),
                     max_size(most->team_bytes, own.team_bytes),
                     fmax(most->microseconds, own.microseconds)};
    return REDOP_OK;
}

redop_status_t cost_of_call(cost_t *cost, const cluster_t *cluster, collective_t collective,
                            size_t bytes, bool int8_wire) {
    const int ranks = cluster->ranks;
    settings_t settings;
    TRY(settings_read(&settings));
    uint64_t *nodes = malloc((size_t)ranks * sizeof *nodes);
    if (!nodes)
        return FAIL_NO_MEMORY();
    for (int r = 0; r < ranks; r++)
        nodes[r] = (uint64_t)(r / cluster->per_node);
    const int group = settings_wire_group(&settings, plan_wire_group(nodes, ranks));
    const shape_t shape = {.collective = collective,
                           .ranks = ranks,
                           .count = bytes / 2 / (collective == REDUCE_SCATTER ? (size_t)ranks : 1),
                           .in_size = 2,
                           .out_size = 2,
                           .wire_group = int8_wire ? group : 0};
    /* The first rank has the largest shards, and those that stand in for missing ones are near
     * the end. */
    const int asked[] = {0, ranks / 2, ranks - cluster->per_node, ranks - 1};
    redop_status_t status = REDOP_OK;
    *cost = (cost_t){0};
    for (size_t i = 0; i < COUNT_OF(asked) && status == REDOP_OK; i++)
        status = add_rank(cost, cluster, &shape, nodes, asked[i]);
    free(nodes);
    return status;
}
