/* redop-bench: checks and times each op and type that was asked for. */
#include <mpi.h>
#include <redop/interpose.h>
#include <unistd.h>

#include "base/files.h"
#include "base/settings.h"
#include "base/util.h"
#include "handle/map.h"
#include "tools/bench/machine.h"
#include "tools/bench/report.h"
#include "tools/bench/runs.h"

enum { MAX_LISTED = 256, NAME_BYTES = 64 };

typedef struct {
    char ops[MAX_LISTED][NAME_BYTES];
    redop_type_t types[MAX_LISTED];
    size_t op_count, type_count;
    bool from_file, skips_unsupported;
} selection_t;

static redop_status_t select_file(selection_t *selection, const char *path) {
    char *name = selection->ops[selection->op_count++];
    file_stem(name, NAME_BYTES - 8, path);
    if (is_registered(name))
        memcpy(name + strlen(name), "-file", sizeof "-file");
    selection->from_file = true;
    return redop_register_file(name, path);
}

static redop_status_t select_ops(selection_t *selection, const char *list) {
    redop_info_t info = {.size = sizeof info};
    TRY(redop_describe("sum", REDOP_F32, &info)); /* reads the settings and loads REDOP_PLUGINS */
    const char *name;
    if (strpbrk(list, "./") || (!is_registered(list) && access(list, F_OK) == 0))
        return select_file(selection, list);
    if (strcmp(list, "all") == 0) {
        while (selection->op_count < MAX_LISTED && redop_op_at(selection->op_count, &name, NULL))
            snprintf(selection->ops[selection->op_count++], NAME_BYTES, "%s", name);
        selection->skips_unsupported = true;
        return REDOP_OK;
    }
    do {
        int length = (int)strcspn(list, ",");
        char *op = selection->ops[selection->op_count++];
        snprintf(op, NAME_BYTES, "%.*s", length, list);
        if (strcmp(op, "mulsum") == 0) /* nccl-tests' name */
            snprintf(op, NAME_BYTES, "premulsum");
        if (!is_registered(op))
            return redop_describe(op, REDOP_F32, &info);
        list += length;
    } while (*list++ && selection->op_count < MAX_LISTED);
    return REDOP_OK;
}

static redop_status_t select_types(selection_t *selection, const char *list) {
    if (strcmp(list, "all") == 0) {
        while (redop_type_at(selection->type_count, &selection->types[selection->type_count]))
            selection->type_count++;
        selection->skips_unsupported = true;
        return REDOP_OK;
    }
    do {
        char name[NAME_BYTES];
        int length = (int)strcspn(list, ",");
        snprintf(name, sizeof name, "%.*s", length, list);
        TRY(redop_type_from_name(&selection->types[selection->type_count++], name));
        list += length;
    } while (*list++ && selection->type_count < MAX_LISTED);
    return REDOP_OK;
}

/* The lowest rank that failed says why, and all give up. */
static bool all_succeeded(redop_status_t status) {
    double first = -machine_max(status == REDOP_OK ? -machine.ranks : -machine.rank);
    if (first == machine.rank)
        fprintf(stderr, "redop-bench: %s\n", redop_last_error());
    return first == machine.ranks;
}

static bool run_one(subject_t *subject, const selection_t *selection, const options_t *options,
                    uint64_t *wrong) {
    rival_t rival = {0};
    redop_status_t status = subject_prepare(subject, options);
    if (selection->skips_unsupported && status == REDOP_UNSUPPORTED)
        return true;
    if (selection->skips_unsupported && status == REDOP_COMPILE && selection->from_file) {
        report_note("%s does not compile for %s; -d %s shows why", subject->name,
                    redop_type_name(subject->type), redop_type_name(subject->type));
        return true;
    }
    if (status == REDOP_OK && !options->fold_sources)
        status = rival_choose(&rival, subject, options);
    if (!all_succeeded(status))
        return false;
    *wrong += options->fold_sources ? run_fold(subject, options)
                                    : run_collective(subject, &rival, options);
    rival_free(&rival);
    return true;
}

static bool run_selection(const selection_t *selection, const options_t *options, uint64_t *wrong) {
    for (size_t t = 0; t < selection->type_count; t++) {
        for (size_t o = 0; o < selection->op_count; o++) {
            subject_t subject = {.name = selection->ops[o],
                                 .type = selection->types[t],
                                 .from_file = selection->from_file,
                                 .sources = options->fold_sources ? (int)options->fold_sources
                                                                  : machine.ranks};
            bool ran = run_one(&subject, selection, options, wrong);
            subject_free(&subject);
            if (!ran)
                return false;
        }
    }
    return true;
}

static void announce(const options_t *options) {
    const char *work = options->fold_sources ? "fold" : collective_name(options->collective);
    if (options->int8_wire && !options->fold_sources)
        report_note("%s on the int8 wire, with a group size of %d:", work,
                    redop_comm_wire_group(machine.comm));
    else
        report_note("%s on the %s wire:", work, options->int8_wire ? "int8" : "exact");
}

static int run_all(const selection_t *selection, const options_t *options) {
    uint64_t wrong = 0;
    if (!all_succeeded(report_begin(options)))
        return 2;
    const bool is_announced =
        __builtin_popcount(options->collectives) > 1 || options->wires != 1 << WIRE_EXACT;
    for (int collective = 0; collective < COLLECTIVES; collective++) {
        for (int wire = WIRE_EXACT; wire <= WIRE_INT8; wire++) {
            if (!(options->collectives >> collective & options->wires >> wire & 1))
                continue;
            options_t one = *options;
            one.collective = (collective_t)collective;
            one.int8_wire = wire == WIRE_INT8;
            if (is_announced)
                announce(&one);
            if (!run_selection(selection, &one, &wrong))
                return 2;
        }
    }
    return all_succeeded(report_end(wrong)) ? wrong != 0 : 2;
}

static redop_status_t read_request(selection_t *selection, options_t *options, int argc,
                                   char **argv) {
    TRY(options_read(options, argc, argv));
    if (options->root >= (uint64_t)machine.ranks)
        return FAIL(REDOP_INVALID, "--root is above the last rank, %d", machine.ranks - 1);
    TRY(select_ops(selection, options->op));
    return select_types(selection, options->types);
}

int main(int argc, char **argv) {
    static selection_t selection;
    options_t options;
    int threads, exit_status = 2;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &threads);
    MPI_Comm_rank(MPI_COMM_WORLD, &machine.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &machine.ranks);
    if (all_succeeded(read_request(&selection, &options, argc, argv))) {
        if (options.wants_help)
            exit_status = machine.rank == 0 && fputs(options_usage, stdout) < 0;
        else if (all_succeeded(machine_start(&options)))
            exit_status = run_all(&selection, &options);
    }
    machine_stop();
    MPI_Finalize();
    return exit_status;
}
