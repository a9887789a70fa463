/* redop-model: counts what calls on several nodes send, and predicts their times beside NCCL's. */
#include <getopt.h>
#include <math.h>

#include "base/settings.h"
#include "base/util.h"
#include "tools/model/cost.h"
#include "tools/model/nccl_time.h"

static const char usage[] =
    "usage: redop-model [options]\n"
    "Runs redop's plans for a bf16 mean with no data, and predicts times beside NCCL's.\n"
    "  --ranks N,...       (default 16,64,512,4096)\n"
    "  --sizes SIZE,...    a rank's input (default 16K,1M,64M,1G)\n"
    "  --gbits N,...       a link's rate each way, in Gb/s (default 100,400)\n"
    "  --per-node N        ranks on each node (default 8)\n"
    "  --links N           of each node, which its ranks share (default: one each)\n"
    "  --latency US        added to each hop between nodes (default 0, for InfiniBand)\n"
    "  --node-gbytes N     GB/s at which a rank sends in its node, and folds (default 360)\n"
    "  --kernel US         a small kernel's time on its stream (default 3)\n"
    "  --no-ll128          NCCL lacks that protocol, as on sockets\n";

enum { MOST_LISTED = 32, MOST_RANKS = 65536 };

typedef struct {
    uint64_t values[MOST_LISTED];
    size_t count;
} list_t;

typedef struct {
    list_t ranks, sizes, megabits;
    cluster_t cluster;
    bool wants_help;
} request_t;

/* Values are multiplied by `unit`, or are sizes if that is 0. */
static redop_status_t read_list(list_t *list, const char *name, uint64_t unit, uint64_t most) {
    list->count = 0;
    for (const char *word; (word = strsep(&optarg, ","));) {
        uint64_t value;
        if (!(unit ? parse_scaled(word, unit, &value) : parse_bytes(word, &value)) || value == 0 ||
            value > most || list->count == MOST_LISTED)
            return FAIL(REDOP_INVALID, "--%s has \"%s\"; give up to %d values above 0, up to %.0f",
                        name, word, MOST_LISTED, (double)most / (double)max_size(unit, 1));
        list->values[list->count++] = value;
    }
    return REDOP_OK;
}

static redop_status_t read_real(double *value, const char *name, double least) {
    char *end;
    *value = strtod(optarg, &end);
    if (end != optarg && !*end && isfinite(*value) && *value >= least)
        return REDOP_OK;
    return FAIL(REDOP_INVALID, "--%s is \"%s\"; give a number of %g or more", name, optarg, least);
}

static redop_status_t read_count(int *count, const char *name) {
    uint64_t value;
    if (!parse_scaled(optarg, 1, &value) || value == 0 || value > MOST_RANKS)
        return FAIL(REDOP_INVALID, "--%s is \"%s\"; give 1 to %d", name, optarg, MOST_RANKS);
    *count = (int)value;
    return REDOP_OK;
}

static redop_status_t read_option(request_t *request, int letter, const char *name) {
    cluster_t *cluster = &request->cluster;
    switch (letter) {
    case 'r':
        return read_list(&request->ranks, name, 1, MOST_RANKS);
    case 's':
        return read_list(&request->sizes, name, 0, UINT64_C(1) << 36);
    case 'g':
        return read_list(&request->megabits, name, 1000, 1000000000);
    case 'p':
        return read_count(&cluster->per_node, name);
    case 'l':
        return read_count(&cluster->links, name);
    case 'a':
        return read_real(&cluster->latency, name, 0);
    case 'k':
        return read_real(&cluster->kernel, name, 0);
    case 'n':
        TRY(read_real(&cluster->node_rate, name, 0.001));
        cluster->node_rate *= 1e3;
        return REDOP_OK;
    case '8':
        cluster->has_ll128 = false;
        return REDOP_OK;
    default:
        request->wants_help = true;
        return REDOP_OK;
    }
}

static redop_status_t read_request(request_t *request, int argc, char **argv) {
    static const struct option options[] = {{"ranks", 1, NULL, 'r'},
                                            {"sizes", 1, NULL, 's'},
                                            {"gbits", 1, NULL, 'g'},
                                            {"per-node", 1, NULL, 'p'},
                                            {"links", 1, NULL, 'l'},
                                            {"latency", 1, NULL, 'a'},
                                            {"node-gbytes", 1, NULL, 'n'},
                                            {"kernel", 1, NULL, 'k'},
                                            {"no-ll128", 0, NULL, '8'},
                                            {"help", 0, NULL, 'h'},
                                            {0}};
    *request =
        (request_t){.ranks = {{16, 64, 512, 4096}, 4},
                    .sizes = {{16 << 10, 1 << 20, 64 << 20, 1 << 30}, 4},
                    .megabits = {{100000, 400000}, 2},
                    .cluster = {.per_node = 8, .node_rate = 360e3, .kernel = 3, .has_ll128 = true}};
    for (int letter, index; (letter = getopt_long(argc, argv, ":", options, &index)) != -1;) {
        if (letter == '?' || letter == ':')
            return FAIL(REDOP_INVALID, "%s %s; see redop-model --help", argv[optind - 1],
                        letter == ':' ? "needs a value" : "is not an option");
        TRY(read_option(request, letter, options[index].name));
    }
    if (optind < argc)
        return FAIL(REDOP_INVALID, "\"%s\" follows no option; see redop-model --help",
                    argv[optind]);
    cluster_t *cluster = &request->cluster;
    cluster->links = cluster->links ? cluster->links : cluster->per_node;
    for (size_t i = 0; i < request->ranks.count; i++) {
        const int ranks = (int)request->ranks.values[i];
        if (ranks % cluster->per_node || ranks == cluster->per_node)
            return FAIL(REDOP_INVALID, "%d ranks are not 2 or more whole nodes of %d", ranks,
                        cluster->per_node);
    }
    return REDOP_OK;
}

static void print_headings(const request_t *request, collective_t collective) {
    printf("\n## %s\n\n| ranks | KiB | wire | steps | peers | scratch, MiB | leaves a node |",
           collective == ALLREDUCE ? "all-reduce" : "reduce-scatter");
    for (size_t i = 0; i < request->megabits.count; i++)
        printf(" %g Gb/s: redop | ring | tree | ratio |",
               (double)request->megabits.values[i] / 1e3);
    printf("\n|");
    for (size_t i = 0; i < 7 + 4 * request->megabits.count; i++)
        printf("---|");
    printf("\n");
}

static redop_status_t print_row(const request_t *request, cluster_t cluster,
                                collective_t collective, size_t bytes, bool int8_wire) {
    for (size_t i = 0; i < request->megabits.count; i++) {
        cost_t cost;
        cluster.link_rate = (double)request->megabits.values[i] / 8;
        TRY(cost_of_call(&cost, &cluster, collective, bytes, int8_wire));
        if (i == 0)
            printf("| %d | %.10g | %s | %zu | %zu | %.1f | %.2f |", cluster.ranks,
                   (double)bytes / 1024, int8_wire ? "int8" : "exact", cost.steps, cost.connections,
                   (double)cost.scratch_bytes / (1 << 20),
                   (double)cost.all_leaving * cluster.per_node / (double)bytes);
        const double ring = nccl_ring_time(&cluster, collective, bytes);
        const double tree = collective == ALLREDUCE ? nccl_tree_time(&cluster, bytes) : INFINITY;
        printf(" %.0f | %.0f |", cost.microseconds, ring);
        printf(isinf(tree) ? " |" : " %.0f |", tree);
        printf(" %.2f |", fmin(ring, tree) / cost.microseconds);
    }
    printf("\n");
    return REDOP_OK;
}

static redop_status_t print_table(const request_t *request, collective_t collective) {
    print_headings(request, collective);
    cluster_t cluster = request->cluster;
    for (size_t r = 0; r < request->ranks.count; r++) {
        cluster.ranks = (int)request->ranks.values[r];
        const size_t least = 2 * (collective == REDUCE_SCATTER ? (size_t)cluster.ranks : 1);
        for (size_t s = 0; s < request->sizes.count; s++) {
            const size_t bytes = round_down(request->sizes.values[s], least);
            TRY(bytes ? print_row(request, cluster, collective, bytes, false) : REDOP_OK);
            TRY(bytes ? print_row(request, cluster, collective, bytes, true) : REDOP_OK);
        }
    }
    return REDOP_OK;
}

static redop_status_t run(int argc, char **argv) {
    request_t request;
    TRY(read_request(&request, argc, argv));
    if (request.wants_help) {
        fputs(usage, stdout);
        return REDOP_OK;
    }
    printf("The counts are the busiest rank's, with letters and the vote. Steps are those with\n"
           "messages, and what leaves a node is over a rank's input. Times are predictions, in\n"
           "microseconds. The ratio is NCCL's better time over redop's.\n");
    TRY(print_table(&request, ALLREDUCE));
    return print_table(&request, REDUCE_SCATTER);
}

int main(int argc, char **argv) {
    if (run(argc, argv) == REDOP_OK)
        return 0;
    fprintf(stderr, "redop-model: %s\n", redop_last_error());
    return 2;
}
