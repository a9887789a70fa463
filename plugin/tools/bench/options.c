#include "tools/bench/options.h"

#include <getopt.h>
#include <inttypes.h>

#include "base/settings.h"
#include "base/util.h"

const char options_usage[] =
    "usage: mpirun -n RANKS redop-bench [options]\n"
    "Checks and times a reduction beside NCCL's, or beside MPI's where there is no GPU.\n"
    "  -b, --minbytes SIZE      first size (default 32M); K, M and G are binary\n"
    "  -e, --maxbytes SIZE      last size (default: the first, if that is above 32M)\n"
    "  -f, --stepfactor N       multiply the size by N each time\n"
    "  -i, --stepbytes SIZE     or add SIZE each time (default 1M)\n"
    "  -n, --iters N            timed calls in a batch (default 20)\n"
    "  -w, --warmup_iters N     untimed calls first (default 5)\n"
    "  -m, --agg_iters N        make each call a group of N, on separate buffers (default 1)\n"
    "  -o, --op OP              an op, several with commas, all, or an op file (default avg)\n"
    "  -d, --datatype TYPE      a type, several with commas, or all (default bf16)\n"
    "  -c, --check 0|1          check every value (default 1)\n"
    "  -r, --root RANK          of a reduce (default 0)\n"
    "  -G, --cudagraph N        capture a batch in a CUDA graph and launch it N times\n"
    "  -R, --local_register N   above 0: register the buffers, as symmetric windows for NCCL\n"
    "  -J, --output_file FILE   write JSON too; - prints it in place of the table\n"
    "      --collective NAME    all_reduce (default), reduce, reduce_scatter, or several\n"
    "      --fold N             time a local fold of N sources against memory bandwidth instead\n"
    "      --cpu                use host buffers even if there is a GPU\n"
    "      --sparse             a third of the floats are zero or subnormal, at the same places\n"
    "      --output-f32         narrow floats give f32\n"
    "      --wire WIRE          exact (default), int8, which is lossy, or both with a comma\n"
    "      --args X,Y,...       the op's arguments, as values of its arithmetic type (default 1s)\n"
    "      --versus OP[:TYPE]   what NCCL or MPI runs, on as many elements\n"
    "      --batches N          report the median of N batches (default 3)\n"
    "      --batch-bytes SIZE   make fewer calls where a batch would exceed SIZE\n"
    "Exit status: 0, 1 if a value was wrong, 2 on any other error.\n";

static const char *const collective_names[] = {
    [ALLREDUCE] = "all_reduce", [REDUCE] = "reduce", [REDUCE_SCATTER] = "reduce_scatter"};

static const char *const wire_names[] = {[WIRE_EXACT] = "exact", [WIRE_INT8] = "int8"};

const char *collective_name(collective_t collective) { return collective_names[collective]; }

enum { COLLECTIVE = 256, FOLD, CPU, SPARSE, OUTPUT_F32, WIRE, ARGS, VERSUS, BATCHES, BATCH_BYTES };

static const struct option long_options[] = {{"minbytes", 1, NULL, 'b'},
                                             {"maxbytes", 1, NULL, 'e'},
                                             {"stepfactor", 1, NULL, 'f'},
                                             {"stepbytes", 1, NULL, 'i'},
                                             {"iters", 1, NULL, 'n'},
                                             {"warmup_iters", 1, NULL, 'w'},
                                             {"agg_iters", 1, NULL, 'm'},
                                             {"op", 1, NULL, 'o'},
                                             {"datatype", 1, NULL, 'd'},
                                             {"check", 1, NULL, 'c'},
                                             {"root", 1, NULL, 'r'},
                                             {"cudagraph", 1, NULL, 'G'},
                                             {"local_register", 1, NULL, 'R'},
                                             {"output_file", 1, NULL, 'J'},
                                             {"ngpus", 1, NULL, 'g'},
                                             {"nthreads", 1, NULL, 't'},
                                             {"help", 0, NULL, 'h'},
                                             {"fold", 1, NULL, FOLD},
                                             {"collective", 1, NULL, COLLECTIVE},
                                             {"cpu", 0, NULL, CPU},
                                             {"sparse", 0, NULL, SPARSE},
                                             {"args", 1, NULL, ARGS},
                                             {"output-f32", 0, NULL, OUTPUT_F32},
                                             {"wire", 1, NULL, WIRE},
                                             {"versus", 1, NULL, VERSUS},
                                             {"batches", 1, NULL, BATCHES},
                                             {"batch-bytes", 1, NULL, BATCH_BYTES},
                                             {0}};

static const char *flag_name(int letter) {
    const struct option *option = long_options;
    while (option->name && option->val != letter)
        option++;
    return option->name;
}

static redop_status_t read_number(uint64_t *value, int letter, uint64_t least, uint64_t most) {
    if (parse_scaled(optarg, 1, value) && *value >= least && *value <= most)
        return REDOP_OK;
    return FAIL(REDOP_INVALID, "--%s is \"%s\"; use a whole number from %" PRIu64 " to %" PRIu64,
                flag_name(letter), optarg, least, most);
}

static redop_status_t read_size(uint64_t *value, int letter) {
    if (parse_bytes(optarg, value) && *value < UINT64_C(1) << 48)
        return REDOP_OK;
    return FAIL(REDOP_INVALID, "--%s is \"%s\"; use a size such as 512, 64K or 1G",
                flag_name(letter), optarg);
}

static redop_status_t read_names(unsigned *chosen, int letter, const char *const *names,
                                 size_t count, const char *advice) {
    *chosen = 0;
    for (const char *word; (word = strsep(&optarg, ","));) {
        size_t i = 0;
        while (i < count && strcmp(word, names[i]) != 0)
            i++;
        if (i == count)
            return FAIL(REDOP_INVALID, "--%s is \"%s\"; use %s", flag_name(letter), word, advice);
        *chosen |= 1U << i;
    }
    return REDOP_OK;
}

static redop_status_t read_values(options_t *options) {
    options->value_count = 0;
    for (char *word, *end; (word = strsep(&optarg, ","));) {
        double value = strtod(word, &end);
        if (end == word || *end || options->value_count == MAX_ARGUMENT_VALUES)
            return FAIL(REDOP_INVALID, "--args has \"%s\"; give up to %d numbers", word,
                        MAX_ARGUMENT_VALUES);
        options->values[options->value_count++] = value;
    }
    return REDOP_OK;
}

static redop_status_t read_one(options_t *options, int letter, const char *word) {
    uint64_t one;
    switch (letter) {
    case 'b':
        return read_size(&options->min_bytes, letter);
    case 'e':
        return read_size(&options->max_bytes, letter);
    case 'i':
        return read_size(&options->step_bytes, letter);
    case BATCH_BYTES:
        return read_size(&options->batch_bytes, letter);
    case 'f':
        return read_number(&options->factor, letter, 1, 1 << 16);
    case 'n':
        return read_number(&options->iterations, letter, 1, INT32_MAX);
    case 'w':
        return read_number(&options->warmups, letter, 0, INT32_MAX);
    case 'm':
        return read_number(&options->grouped, letter, 1, 1 << 14);
    case 'c':
        return read_number(&options->check, letter, 0, INT32_MAX);
    case 'r':
        return read_number(&options->root, letter, 0, INT32_MAX);
    case 'G':
        return read_number(&options->graph_launches, letter, 0, INT32_MAX);
    case 'R':
        return read_number(&options->registered, letter, 0, 2);
    case 'g':
    case 't':
        return read_number(&one, letter, 1, 1); /* a rank is a process */
    case FOLD:
        return read_number(&options->fold_sources, letter, 1, 1024);
    case BATCHES:
        return read_number(&options->batches, letter, 1, MAX_BATCHES);
    case COLLECTIVE:
        return read_names(&options->collectives, letter, collective_names,
                          COUNT_OF(collective_names), "all_reduce, reduce or reduce_scatter");
    case WIRE:
        return read_names(&options->wires, letter, wire_names, COUNT_OF(wire_names),
                          "exact or int8");
    case ARGS:
        return read_values(options);
    case 'o':
        options->op = optarg;
        break;
    case 'd':
        options->types = optarg;
        break;
    case 'J':
        options->json = optarg;
        break;
    case 'h':
        options->wants_help = true;
        break;
    case CPU:
        options->on_cpu = true;
        break;
    case SPARSE:
        options->sparse = true;
        break;
    case OUTPUT_F32:
        options->output_f32 = true;
        break;
    case VERSUS:
        options->rival_op = strsep(&optarg, ":");
        options->rival_type = optarg;
        break;
    default:
        return FAIL(REDOP_INVALID, "%s %s; see redop-bench --help", word,
                    letter == ':' ? "needs a value" : "is not an option");
    }
    return REDOP_OK;
}

redop_status_t options_read(options_t *options, int argc, char **argv) {
    const uint64_t unset = UINT64_MAX, usual = 32 << 20;
    *options = (options_t){.min_bytes = unset,
                           .max_bytes = unset,
                           .step_bytes = 1 << 20,
                           .factor = 1,
                           .batch_bytes = UINT64_MAX,
                           .iterations = 20,
                           .warmups = 5,
                           .grouped = 1,
                           .batches = 3,
                           .check = 1,
                           .collectives = 1 << ALLREDUCE,
                           .wires = 1 << WIRE_EXACT,
                           .op = "avg",
                           .types = "bf16"};
    for (int letter; (letter = getopt_long(argc, argv, ":b:e:f:i:n:w:m:o:d:c:r:G:R:J:g:t:h",
                                           long_options, NULL)) != -1;)
        TRY(read_one(options, letter, argv[optind - 1]));
    if (optind < argc)
        return FAIL(REDOP_INVALID, "\"%s\" follows no option; see redop-bench --help",
                    argv[optind]);
    if (options->min_bytes == unset)
        options->min_bytes = min_size(usual, options->max_bytes);
    if (options->max_bytes == unset)
        options->max_bytes = max_size(usual, options->min_bytes);
    if (options->min_bytes > options->max_bytes)
        return FAIL(REDOP_INVALID, "--minbytes is above --maxbytes");
    if (options->fold_sources && options->grouped > 1)
        return FAIL(REDOP_INVALID, "--agg_iters groups collectives, so it does not go with --fold");
    if (options->fold_sources)
        options->collectives = 1 << ALLREDUCE;
    if (options->factor == 1 && options->step_bytes == 0)
        return FAIL(REDOP_INVALID, "--stepbytes is 0; give a step, or a --stepfactor above 1");
    return REDOP_OK;
}

options_t options_for_size(const options_t *options, uint64_t bytes) {
    options_t fewer = *options;
    fewer.iterations =
        min_size(options->iterations,
                 max_size(options->batch_bytes / max_size(bytes * options->grouped, 1), 1));
    fewer.warmups = divide_up(options->warmups * fewer.iterations, options->iterations);
    return fewer;
}

uint64_t options_next_size(const options_t *options, uint64_t bytes) {
    uint64_t next =
        options->factor > 1 ? max_size(bytes * options->factor, 1) : bytes + options->step_bytes;
    return next <= options->max_bytes ? next : 0;
}
