/* redop-bench's command line. The short flags are nccl-tests'. */
#ifndef REDOP_BENCH_OPTIONS_H
#define REDOP_BENCH_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "plan/plan.h"

enum { MAX_ARGUMENT_VALUES = 64, MAX_BATCHES = 99 };

typedef struct {
    uint64_t min_bytes, max_bytes, step_bytes, factor, batch_bytes;
    uint64_t iterations, warmups, batches, check, root, graph_launches, registered, fold_sources;
    uint64_t grouped; /* the calls in a group */
    const char *op, *types, *json;
    const char *rival_op, *rival_type; /* NULL: the same as ours */
    unsigned collectives, wires;       /* a bit for each that was asked for */
    collective_t collective;           /* and with `int8_wire`, the one that is running */
    bool on_cpu, sparse, output_f32, int8_wire, wants_help;
    double values[MAX_ARGUMENT_VALUES];
    size_t value_count;
} options_t;

extern const char options_usage[];

redop_status_t options_read(options_t *options, int argc, char **argv);

/* The size after `bytes`, or 0 past the last. */
uint64_t options_next_size(const options_t *options, uint64_t bytes);

/* The options for timing a call of this size, with as many calls as --batch-bytes allows. */
options_t options_for_size(const options_t *options, uint64_t bytes);

const char *collective_name(collective_t collective);

#endif
