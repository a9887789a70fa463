#include <math.h>

#include "base/util.h"
#include "tools/bench/machine.h"
#include "tools/bench/report.h"
#include "tools/bench/runs.h"

typedef struct {
    const subject_t *subject;
    buffer_t memory; /* the sources, then the result */
    size_t stride, count;
    const void **src;
    char *dst;
} trial_t;

/* `copy` needs only its first source, and must not get credit for the others. */
static size_t bytes_read(const trial_t *trial) {
    bool only_first = strcmp(trial->subject->name, "copy") == 0;
    return (only_first ? 1 : (size_t)trial->subject->sources) * trial->count *
           trial->subject->info.input_size;
}

static void fold(const void *context, uint64_t turn) {
    (void)turn;
    const trial_t *trial = context;
    const subject_t *subject = trial->subject;
    must(machine.on_gpu ? redop_fold(subject->op, trial->src, subject->sources, trial->dst,
                                     trial->count, machine.stream)
                        : redop_fold_host(subject->op, trial->src, subject->sources, trial->dst,
                                          trial->count));
}

/* The GPU's ceiling: as many bytes as the fold reads are copied, into memory of their own. */
static void copy(const void *context, uint64_t turn) {
    (void)turn;
    const trial_t *trial = context;
    machine_start_copy(trial->dst, trial->memory.bytes, bytes_read(trial));
}

/* The CPU's ceiling is the quickest way that we know to read the same bytes and do nothing with
 * them. Processors differ in how many streams that takes, and in whether prefetching helps. */
typedef struct {
    const trial_t *trial;
    size_t streams, ahead;
} reading_t;

static const reading_t ways_to_read[] = {{NULL, 1, 0},    {NULL, 1, 4096}, {NULL, 4, 0},
                                         {NULL, 4, 1024}, {NULL, 8, 0},    {NULL, 8, 1024}};

/* A word of each cache line brings all of it, so no instruction set holds the ceiling down. */
static void read_all(const void *context, uint64_t turn) {
    (void)turn;
    const size_t line = 64;
    const reading_t way = *(const reading_t *)context;
    const char *bytes = way.trial->memory.bytes;
    size_t share = round_down(bytes_read(way.trial) / way.streams, 2 * line);
    uint64_t seen = 0;
    for (const char *first = bytes; first < bytes + share; first += 2 * line) {
        for (size_t s = 0; s < way.streams; s++) {
            const char *at = first + s * share;
            if (way.ahead) {
                __builtin_prefetch(at + way.ahead);
                __builtin_prefetch(at + way.ahead + line);
            }
            seen ^= *(const uint64_t *)at ^ *(const uint64_t *)(at + line);
        }
    }
    volatile uint64_t kept = seen;
    (void)kept;
}

/* Returns the fold's microseconds. */
static double time_beside_ceiling(const trial_t *trial, const options_t *options, double *ceiling) {
    reading_t readings[COUNT_OF(ways_to_read)];
    contender_t sides[1 + COUNT_OF(readings)] = {{fold, trial, 0}, {copy, trial, 0}};
    size_t rivals = machine.on_gpu ? 1 : COUNT_OF(readings);
    for (size_t i = 0; i < rivals && !machine.on_gpu; i++) {
        readings[i] = ways_to_read[i];
        readings[i].trial = trial;
        sides[1 + i] = (contender_t){read_all, &readings[i], 0};
    }
    machine_time(sides, 1 + rivals, options);
    *ceiling = INFINITY;
    for (size_t i = 1; i <= rivals; i++)
        *ceiling = fmin(*ceiling, sides[i].microseconds);
    return sides[0].microseconds;
}

static uint64_t run_size(trial_t *trial, size_t bytes, const options_t *options) {
    const subject_t *subject = trial->subject;
    trial->count = bytes / subject->info.input_size;
    double wrong = NAN;
    if (options->check) {
        fold(trial, 0);
        wrong = (double)machine_sum(subject_count_wrong(subject, trial->dst, 0, trial->count));
    }
    options_t timing = options_for_size(options, bytes);
    double ceiling_us, fold_us = time_beside_ceiling(trial, &timing, &ceiling_us);

    /* Each side counts what its ceiling counts: reads and writes on the GPU, reads on the CPU. */
    double read = (double)bytes_read(trial);
    double moved = read + (machine.on_gpu ? (double)(trial->count * subject->info.output_size) : 0);
    double rate = moved / fold_us / 1e3;
    double ceiling = (machine.on_gpu ? 2 : 1) * read / ceiling_us / 1e3;
    const cell_t cells[] = {
        {"size", "size", "(B, each)", 11, 'd', (double)(trial->count * subject->info.input_size),
         NULL},
        {"count", "count", "(elements)", 11, 'd', (double)trial->count, NULL},
        {"type", "type", "", 5, 's', 0, redop_type_name(subject->type)},
        {"redop", "redop", "", 15, 's', 0, subject->name},
        {"sources", "sources", "", 7, 'd', subject->sources, NULL},
        {"time_us", "time", "(us)", 9, 'f', fold_us, NULL},
        {"bandwidth", "fold", "(GB/s)", 8, 'f', rate, NULL},
        {"ceiling", machine.on_gpu ? "copy" : "read", "(GB/s)", 8, 'f', ceiling, NULL},
        {"percent", "share", "(%)", 6, 'f', 100 * rate / ceiling, NULL},
        {"wrong", "#wrong", "", 6, 'd', wrong, NULL},
        {"wire", NULL, "", 0, 's', 0, options->int8_wire ? "int8" : "exact"},
    };
    report_row(cells, COUNT_OF(cells));
    return (uint64_t)fmax(wrong, 0);
}

uint64_t run_fold(const subject_t *subject, const options_t *options) {
    size_t in_size = subject->info.input_size, sources = (size_t)subject->sources;
    size_t capacity = options->max_bytes / in_size;
    trial_t trial = {.subject = subject, .stride = round_up(capacity * in_size, 256)};
    size_t out_bytes =
        max_size(capacity * subject->info.output_size, machine.on_gpu ? sources * trial.stride : 0);
    trial.memory = buffer_make(sources * trial.stride + out_bytes, false);
    trial.src = must_allocate(sources * sizeof(void *));
    trial.dst = trial.memory.bytes + sources * trial.stride;
    for (size_t r = 0; r < sources; r++) {
        trial.src[r] = trial.memory.bytes + r * trial.stride;
        machine_fill(trial.memory.bytes + r * trial.stride, capacity * in_size, subject->inputs[r],
                     subject->period * in_size);
    }
    uint64_t wrong = 0, bytes = options->min_bytes;
    do
        wrong += run_size(&trial, bytes, options);
    while ((bytes = options_next_size(options, bytes)));
    free((void *)trial.src);
    buffer_free(trial.memory);
    return wrong;
}
