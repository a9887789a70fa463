#include "tools/model/nccl_time.h"

#include <math.h>

typedef enum { LL, LL128, SIMPLE, PROTOCOLS } protocol_t;

typedef struct {
    double launch, hop_inside, hop_between;
    double efficiency; /* the share of the links' rate that is data */
} algorithm_t;

static const algorithm_t rings[] = {
    [LL] = {6.6, 0.6, 2.7, 0.5}, [LL128] = {14, 1.9, 4, 0.92}, [SIMPLE] = {8.4, 3.4, 14, 1}};
static const algorithm_t trees[] = {[LL] = {6.8, 0.6, 5, 0.92 / 3.8},
                                    [LL128] = {14, 1.25, 8.5, 0.92 * 120 / 128},
                                    [SIMPLE] = {8.4, 4, 14, 0.92}};

/* Simple pays the network's latency again for a flush. */
static double hop_between(const cluster_t *cluster, const algorithm_t *of, protocol_t protocol) {
    return of[protocol].hop_between + (protocol == SIMPLE ? 2 : 1) * cluster->latency;
}

static double post_overhead(protocol_t protocol) { return protocol == SIMPLE ? 3 : 1; }

static int nodes_of(const cluster_t *cluster) { return cluster->ranks / cluster->per_node; }

static double bus_rate(const cluster_t *cluster, const algorithm_t *of, protocol_t protocol) {
    /* Between two nodes a tree sends each byte once each way, and not twice. */
    const double boost = of == trees && nodes_of(cluster) == 2 ? 2 : 1;
    const double rate = fmin(boost * cluster->links * cluster->link_rate, cluster->node_rate) *
                        of[protocol].efficiency;
    const double most_by_ll = nodes_of(cluster) == 2 ? 39e3 : 20.4e3;
    return protocol == LL ? fmin(rate, most_by_ll) : rate;
}

static bool is_usable(const cluster_t *cluster, protocol_t protocol) {
    return protocol != LL128 || cluster->has_ll128;
}

double nccl_ring_time(const cluster_t *cluster, collective_t collective, size_t bytes) {
    const double laps = collective == ALLREDUCE ? 2 : 1;
    const double hops = laps * (cluster->ranks - 1), crossings = laps * (nodes_of(cluster) - 1);
    double best = INFINITY;
    for (protocol_t p = LL; p < PROTOCOLS; p++) {
        const double latency =
            rings[p].launch + (hops - crossings) * fmax(rings[p].hop_inside, post_overhead(p)) +
            crossings * hop_between(cluster, cluster->per_node == 1 ? trees : rings, p);
        const double sent = (double)bytes * hops / cluster->ranks;
        if (is_usable(cluster, p))
            best = fmin(best, latency + sent / bus_rate(cluster, rings, p));
    }
    return best;
}

double nccl_tree_time(const cluster_t *cluster, size_t bytes) {
    const double height = floor(log2(nodes_of(cluster)));
    double best = INFINITY;
    for (protocol_t p = LL; p < PROTOCOLS; p++) {
        const double one_way =
            (cluster->per_node - 1) * trees[p].hop_inside + height * hop_between(cluster, trees, p);
        if (is_usable(cluster, p))
            best = fmin(best, trees[p].launch +
                                  2 * (one_way + (double)bytes / bus_rate(cluster, trees, p)));
    }
    return best;
}

double nccl_sends_time(const cluster_t *cluster, sends_t sends) {
    if (sends.messages == 0)
        return 0;
    const double own_rate =
        cluster->link_rate * fmin(1, (double)cluster->links / cluster->per_node);
    const double moving = fmax((double)sends.bytes_leaving / own_rate,
                               (double)sends.bytes_inside / cluster->node_rate);
    const double hop =
        sends.bytes_leaving ? hop_between(cluster, trees, SIMPLE) : trees[SIMPLE].hop_inside;
    /* The host posts later messages while earlier ones are on the link. */
    return trees[SIMPLE].launch + hop +
           fmax(moving, (double)(sends.messages - 1) * post_overhead(SIMPLE));
}
