#include <math.h>

#include "base/util.h"
#include "tools/bench/machine.h"
#include "tools/bench/report.h"
#include "tools/bench/runs.h"
#include "tools/bench/sent.h"

enum { STRIDE_ELEMENTS = 256 };

typedef struct {
    const subject_t *subject;
    const rival_t *rival;
    const options_t *options;
    buffer_t send, recv, rival_send;
    size_t capacity; /* elements in each buffer */

    size_t count, total;    /* the call's argument, and the elements of input */
    size_t first, received; /* the input elements whose results this rank gets */
} trial_t;

/* As in nccl-tests, successive calls walk through the buffers, so that the cache flatters nobody.
 */
static size_t offset_at(const trial_t *trial, uint64_t turn) {
    size_t stride = round_up(trial->total, STRIDE_ELEMENTS);
    return stride && stride <= trial->capacity ? turn % (trial->capacity / stride) * stride : 0;
}

static void call_redop(const trial_t *trial, const char *send, char *recv) {
    const subject_t *subject = trial->subject;
    if (trial->options->collective == ALLREDUCE)
        must(redop_allreduce(send, recv, trial->count, subject->type, subject->op, machine.comm,
                             machine.stream));
    else if (trial->options->collective == REDUCE)
        must(redop_reduce(send, recv, trial->count, subject->type, subject->op,
                          (int)trial->options->root, machine.comm, machine.stream));
    else
        must(redop_reduce_scatter(send, recv, trial->count, subject->type, subject->op,
                                  machine.comm, machine.stream));
}

static void call_out_of_place(const trial_t *trial, size_t at) {
    call_redop(trial, trial->send.bytes + at * trial->subject->info.input_size,
               trial->recv.bytes + at * trial->subject->info.output_size);
}

static void call_in_place(const trial_t *trial, size_t at) {
    size_t size = trial->subject->info.input_size;
    char *buffer = trial->recv.bytes + at * size;
    call_redop(trial, buffer, buffer + trial->first * size);
}

static void call_group(const trial_t *trial, uint64_t turn, void (*call)(const trial_t *, size_t)) {
    const uint64_t calls = trial->options->grouped;
    must(calls > 1 ? redop_group_start() : REDOP_OK);
    for (uint64_t k = 0; k < calls; k++)
        call(trial, offset_at(trial, turn * calls + k));
    must(calls > 1 ? redop_group_end() : REDOP_OK);
}

static void out_of_place(const void *trial, uint64_t turn) {
    call_group(trial, turn, call_out_of_place);
}

static void in_place(const void *trial, uint64_t turn) { call_group(trial, turn, call_in_place); }

/* MPI has no groups, so it makes the calls one by one. */
static void by_rival(const void *context, uint64_t turn) {
    const trial_t *trial = context;
    const uint64_t calls = trial->options->grouped;
    const bool groups = calls > 1 && machine.on_gpu;
    must(groups ? nccl_status(nccl.GroupStart(), "ncclGroupStart") : REDOP_OK);
    for (uint64_t k = 0; k < calls; k++) {
        size_t at = offset_at(trial, turn * calls + k) * redop_type_size(trial->rival->type);
        rival_call(trial->rival, trial->options, trial->rival_send.bytes + at,
                   trial->recv.bytes + at, trial->count);
    }
    must(groups ? nccl_status(nccl.GroupEnd(), "ncclGroupEnd") : REDOP_OK);
}

static bool can_work_in_place(const trial_t *trial) {
    return trial->subject->info.input_size == trial->subject->info.output_size;
}

typedef struct {
    double wrong, wrong_in_place, error, rival_error;
} findings_t;

static double worst_error(const trial_t *trial, const char *name, redop_type_t type, double scale) {
    double error = subject_error(trial->subject, name, type, scale, trial->recv.bytes, trial->first,
                                 trial->received);
    double worst = machine_max(isnan(error) ? INFINITY : error);
    return isinf(worst) || trial->options->value_count ? NAN : worst;
}

/* In the results of the first group, each of which starts `skip` elements into its place. */
static double count_wrong(const trial_t *trial, size_t skip) {
    uint64_t wrong = 0;
    for (uint64_t k = 0; k < trial->options->grouped; k++) {
        const size_t at = offset_at(trial, k), size = trial->subject->info.output_size;
        wrong += subject_count_wrong(trial->subject, trial->recv.bytes + (at + skip) * size,
                                     at + trial->first, trial->received);
    }
    return (double)machine_sum(wrong);
}

static findings_t check(const trial_t *trial) {
    static const char junk[4096] = {0x5a, 0x5b, 0x5c};
    const subject_t *subject = trial->subject;
    findings_t found = {NAN, NAN, NAN, NAN};
    if (!trial->options->check)
        return found;
    const size_t last = offset_at(trial, trial->options->grouped - 1);
    machine_fill(trial->recv.bytes, (last + trial->received) * subject->info.output_size, junk,
                 sizeof junk);
    out_of_place(trial, 0);
    found.wrong = count_wrong(trial, 0);
    found.error = worst_error(trial, subject->name, subject->output_type, 1);
    if (trial->rival->exists) {
        by_rival(trial, 0);
        found.rival_error =
            worst_error(trial, trial->rival->name, trial->rival->type, trial->rival->scale);
    }
    if (can_work_in_place(trial)) {
        size_t size = subject->info.input_size;
        machine_copy(trial->recv.bytes, trial->send.bytes, (last + trial->total) * size);
        in_place(trial, 0);
        found.wrong_in_place = count_wrong(trial, trial->first);
    }
    return found;
}

static uint64_t run_size(trial_t *trial, size_t bytes) {
    const subject_t *subject = trial->subject;
    collective_t collective = trial->options->collective;
    size_t ranks = (size_t)machine.ranks, shares = collective == REDUCE_SCATTER ? ranks : 1;
    trial->count = bytes / subject->info.input_size / shares;
    trial->total = trial->count * shares;
    trial->first = collective == REDUCE_SCATTER ? (size_t)machine.rank * trial->count : 0;
    trial->received =
        collective != REDUCE || machine.rank == (int)trial->options->root ? trial->count : 0;
    findings_t found = check(trial);

    contender_t sides[3] = {{out_of_place, trial, 0}};
    size_t count = 1;
    const contender_t *rival = trial->rival->exists ? &sides[count] : NULL;
    if (rival)
        sides[count++] = (contender_t){by_rival, trial, 0};
    const contender_t *same = can_work_in_place(trial) ? &sides[count] : NULL;
    if (same)
        sides[count++] = (contender_t){in_place, trial, 0};
    options_t timing = options_for_size(trial->options, bytes);
    machine_time(sides, count, &timing);
    for (size_t i = 0; i < count; i++) /* As in nccl-tests, a time is that of one call. */
        sides[i].microseconds /= (double)timing.grouped;

    double size = (double)(trial->total * subject->info.input_size);
    double bus =
        collective == REDUCE ? 1 : (collective == ALLREDUCE ? 2 : 1) * (1 - 1 / (double)ranks);
    double time = sides[0].microseconds, time_in_place = same ? same->microseconds : NAN;
    double rival_time = rival ? rival->microseconds : NAN;
    const sent_t sent = sent_by_call(subject, trial->options, trial->count);
    const char *them = machine.on_gpu ? "NCCL" : "MPI";
    const cell_t cells[] = {
        {"size", "size", "(B)", 11, 'd', size, NULL},
        {"count", "count", "(elements)", 11, 'd', (double)trial->count, NULL},
        {"type", "type", "", 5, 's', 0, redop_type_name(subject->type)},
        {"redop", "redop", "", 6, 's', 0, subject->name},
        {"root", "root", "", 4, 'd', collective == REDUCE ? (double)trial->options->root : -1,
         NULL},
        {"time_us", "time", "(us)", 8, 'f', time, NULL},
        {"algbw", "algbw", "(GB/s)", 7, 'f', size / time / 1e3, NULL},
        {"busbw", "busbw", "(GB/s)", 7, 'f', bus * size / time / 1e3, NULL},
        {"wrong", "#wrong", "", 6, 'd', found.wrong, NULL},
        {"in_place_time_us", "time", "in place", 8, 'f', time_in_place, NULL},
        {"in_place_algbw", "algbw", "(GB/s)", 7, 'f', size / time_in_place / 1e3, NULL},
        {"in_place_busbw", "busbw", "(GB/s)", 7, 'f', bus * size / time_in_place / 1e3, NULL},
        {"in_place_wrong", "#wrong", "", 6, 'd', found.wrong_in_place, NULL},
        {"baseline", NULL, "", 0, 's', 0, rival ? trial->rival->description : ""},
        {"baseline_time_us", them, "(us)", 8, 'f', rival_time, NULL},
        {"ratio", "ratio", "", 5, 'f', rival_time / time, NULL},
        {"path", "path", "", 13, 's', 0, redop_comm_last_path(machine.comm)},
        {"error", "error", "redop", 8, 'e', found.error, NULL},
        {"baseline_error", "error", them, 8, 'e', found.rival_error, NULL},
        {"collective", NULL, "", 0, 's', 0, collective_name(collective)},
        {"wire", NULL, "", 0, 's', 0, trial->options->int8_wire ? "int8" : "exact"},
        {"sent", "sent", "(B, a rank)", 11, 'd', sent.all, NULL},
        {"sent_off_node", "off node", "(B, a rank)", 11, 'd', sent.off_node, NULL},
    };
    report_row(cells, COUNT_OF(cells));
    return (uint64_t)(fmax(found.wrong, 0) + fmax(found.wrong_in_place, 0));
}

/* The same values as ours, in the rival's type. */
static buffer_t make_rival_input(const trial_t *trial) {
    const subject_t *subject = trial->subject;
    size_t size = redop_type_size(trial->rival->type);
    buffer_t buffer = buffer_make(trial->capacity * size, trial->options->registered);
    char *pattern = must_allocate(subject->period * size);
    for (size_t i = 0; i < subject->period; i++)
        set_value(pattern, i, trial->rival->type,
                  (double)value_at(subject->inputs[machine.rank], i, subject->type));
    machine_fill(buffer.bytes, trial->capacity * size, pattern, subject->period * size);
    free(pattern);
    return buffer;
}

uint64_t run_collective(const subject_t *subject, const rival_t *rival, const options_t *options) {
    size_t in_size = subject->info.input_size;
    size_t out_size =
        max_size(subject->info.output_size, rival->exists ? redop_type_size(rival->type) : 0);
    trial_t trial = {.subject = subject,
                     .rival = rival,
                     .options = options,
                     .capacity = options->max_bytes / in_size};
    if (options->grouped > 1)
        trial.capacity = round_up(trial.capacity, STRIDE_ELEMENTS) * options->grouped;
    trial.send = buffer_make(trial.capacity * in_size, options->registered);
    trial.recv = buffer_make(trial.capacity * out_size, options->registered);
    machine_fill(trial.send.bytes, trial.capacity * in_size, subject->inputs[machine.rank],
                 subject->period * in_size);
    machine_fill(trial.recv.bytes, trial.capacity * out_size, subject->inputs[machine.rank],
                 subject->period * in_size);
    bool converts = rival->exists && rival->type != subject->type;
    trial.rival_send = converts ? make_rival_input(&trial) : trial.send;
    must(redop_comm_prepare(machine.comm, subject->op));

    if (rival->exists)
        report_note("ratio: %s's time over redop's, out of place. error: relative L2, against the "
                    "exact result.",
                    rival->description);
    uint64_t wrong = 0, bytes = options->min_bytes;
    do
        wrong += run_size(&trial, bytes);
    while ((bytes = options_next_size(options, bytes)));

    if (converts)
        buffer_free(trial.rival_send);
    buffer_free(trial.recv);
    buffer_free(trial.send);
    return wrong;
}
