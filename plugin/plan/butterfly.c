#include "plan/butterfly.h"

#include "base/util.h"
#include "plan/plan.h"

/* The largest full subtree, short of the whole, that lies inside one node. */
static int largest_local_subtree(const uint64_t *nodes, int ranks) {
    int largest = 1;
    for (int start = 0, end = 1; start < ranks; start = end++) {
        while (end < ranks && nodes[end] == nodes[start])
            end++;
        if (end - start == ranks)
            return 1; /* one node: nothing to keep off the network */
        while (round_up((size_t)start, 2 * (size_t)largest) + 2 * (size_t)largest <= (size_t)end)
            largest *= 2;
    }
    return largest;
}

int butterfly_host(const butterfly_t *b, int position) {
    if (position < b->ranks)
        return position;
    /* The last first-level group fills its own gaps, which keeps raw input inside its node. */
    int group = (b->ranks - 1) / b->span[1] * b->span[1];
    if (position < group + b->span[1])
        return group + (position - group) % (b->ranks - group);
    return position - b->span[b->levels - 1];
}

int butterfly_partner(const butterfly_t *b, int position, int level, int child) {
    return position + (child - butterfly_digit(b, position, level)) * b->span[level];
}

int butterfly_children(const butterfly_t *b, int position, int level) {
    int left = b->ranks - position / b->span[level + 1] * b->span[level + 1];
    return left <= 0 ? 0
                     : (int)min_size(divide_up((size_t)left, (size_t)b->span[level]),
                                     (size_t)butterfly_radix(b, level));
}

int butterfly_first_cell(const butterfly_t *b, int position, int levels) {
    int cell = 0;
    for (int level = 0; level < levels; level++)
        cell += butterfly_digit(b, position, level) * butterfly_width(b, level + 1);
    return cell;
}

int butterfly_owner(const butterfly_t *b, int cell) {
    int position = 0;
    for (int level = 0; level < b->levels; level++)
        position +=
            cell / butterfly_width(b, level + 1) % butterfly_radix(b, level) * b->span[level];
    return position;
}

static int by_target_then_source(const void *left, const void *right) {
    const edge_t *a = left, *b = right;
    return a->to != b->to ? a->to - b->to : a->from - b->from;
}

static void find_edges(butterfly_t *b, int level) {
    edge_t *edges = b->edges[level];
    int count = 0;
    for (int h = 0; h < b->hosted_count; h++) {
        int own = b->hosted[h], children = butterfly_children(b, own, level);
        bool has_data = own / b->span[level] * b->span[level] < b->ranks;
        for (int child = 0; child < butterfly_radix(b, level); child++) {
            int other = butterfly_partner(b, own, level, child);
            if (butterfly_host(b, other) == b->rank)
                continue;
            if (child < children)
                edges[count++] = (edge_t){other, own};
            if (has_data)
                edges[count++] = (edge_t){own, other};
        }
    }
    qsort(edges, (size_t)count, sizeof *edges, by_target_then_source);
    b->edge_count[level] = count;
}

static void find_hosted(butterfly_t *b) {
    int group = (b->ranks - 1) / b->span[1] * b->span[1];
    b->most_hosted = (int)divide_up((size_t)b->span[1], (size_t)(b->ranks - group));
    if (b->most_hosted == 1 && butterfly_positions(b) > b->ranks)
        b->most_hosted = 2;
    b->hosted[b->hosted_count++] = b->rank;
    for (int position = b->ranks; position < butterfly_positions(b); position++)
        if (butterfly_host(b, position) == b->rank)
            b->hosted[b->hosted_count++] = position;
}

void butterfly_make(butterfly_t *b, const uint64_t *nodes, int ranks, int rank) {
    b->ranks = ranks;
    b->rank = rank;
    b->levels = b->team = b->hosted_count = 0;
    b->span[0] = 1;
    int local = largest_local_subtree(nodes, ranks);
    if (local == 1 && ranks <= MAX_FLAT_RANKS)
        return;
    for (int span = 1; span < ranks;) {
        size_t radix =
            span < local ? (size_t)(local / span) : divide_up((size_t)ranks, (size_t)span);
        span = b->span[++b->levels] = span * (int)min_size(radix, MAX_RADIX);
    }
    if (ranks % b->span[1] == 0 && plan_aligned_ranks(nodes, ranks) % b->span[1] == 0)
        b->team = b->span[1];
    find_hosted(b);
    for (int level = 0; level < b->levels; level++)
        find_edges(b, level);
}

bool butterfly_meets(const butterfly_t *b, int level, int peer) {
    bool found = false;
    for (const edge_t *edge = b->edges[level]; edge < b->edges[level] + b->edge_count[level];
         edge++)
        found |= butterfly_host(b, edge->from) == peer || butterfly_host(b, edge->to) == peer;
    return found && peer != b->rank;
}
