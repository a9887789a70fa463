#include "tools/bench/data.h"

#include <redop/formats.h>
#include <redop/interpose.h>

#include "base/util.h"
#include "kernels/wire/abi.h"
#include "tools/bench/machine.h"

/* Results on the int8 wire repeat only after whole blocks, so it takes a prime number of those. */
enum { PERIOD = 65521, WIRE_PERIOD = 2039 * WIRE_BLOCK };

static bool is_narrow(redop_type_t type) {
    return type == REDOP_F16 || type == REDOP_BF16 || type == REDOP_E4M3 || type == REDOP_E5M2;
}

static redop_type_t part_type(redop_type_t type) {
    return type == REDOP_C64 ? REDOP_F32 : type == REDOP_C128 ? REDOP_F64 : type;
}

static bool is_signed_integer(redop_type_t type) { return redop_type_name(type)[0] == 'i'; }

bool is_real(redop_type_t type) {
    return is_narrow(type) || type == REDOP_F32 || type == REDOP_F64;
}

long double value_at(const void *array, size_t index, redop_type_t type) {
    size_t size = redop_type_size(type), spare = 64 - 8 * size;
    uint64_t bits = 0;
    memcpy(&bits, (const char *)array + index * size, size);
    switch (type) {
    case REDOP_F16:
        return redop_widen_f16((redop_f16_t){(uint16_t)bits});
    case REDOP_BF16:
        return redop_widen_bf16((redop_bf16_t){(uint16_t)bits});
    case REDOP_E4M3:
        return redop_widen_e4m3((redop_e4m3_t){(uint8_t)bits});
    case REDOP_E5M2:
        return redop_widen_e5m2((redop_e5m2_t){(uint8_t)bits});
    case REDOP_F32:
        return redop_f32_from_bits((uint32_t)bits);
    case REDOP_F64:
        return redop_f64_from_bits(bits);
    default:
        return is_signed_integer(type) ? (long double)((int64_t)(bits << spare) >> spare)
                                       : (long double)bits;
    }
}

void set_value(void *array, size_t index, redop_type_t type, double value) {
    uint64_t bits = type == REDOP_F16    ? redop_narrow_f16((float)value).bits
                    : type == REDOP_BF16 ? redop_narrow_bf16((float)value).bits
                    : type == REDOP_E4M3 ? redop_narrow_e4m3((float)value).bits
                    : type == REDOP_E5M2 ? redop_narrow_e5m2((float)value).bits
                    : type == REDOP_F32  ? redop_f32_bits((float)value)
                    : type == REDOP_F64  ? redop_f64_bits(value)
                                         : (uint64_t)(int64_t)value;
    memcpy((char *)array + index * redop_type_size(type), &bits, redop_type_size(type));
}

double rank_scalar(redop_type_t type, int rank) {
    return is_real(type) ? 1.0 / (1 << rank % 3) : 1 + rank % 3;
}

/* Floats are about standard normal, as gradients are; integers are small. */
static char *make_input(const subject_t *subject, int source) {
    redop_type_t type = part_type(subject->type);
    size_t bytes = subject->period * subject->info.input_size;
    char *input = memset(must_allocate(2 * bytes), 0, bytes);
    unsigned short state[3] = {0x330e, (unsigned short)source, (unsigned short)(source >> 16)};
    for (size_t i = 0; i < bytes / redop_type_size(type); i++) {
        double bell = 2 * (erand48(state) + erand48(state) + erand48(state) - 1.5);
        set_value(input, i, type,
                  is_real(type)             ? bell
                  : is_signed_integer(type) ? 2 * bell
                                            : fabs(2 * bell));
    }
    return input;
}

/* The same places on every source, as in an embedding's gradient, so that the sums are tiny too. */
static void make_sparse(char *input, const subject_t *subject) {
    const redop_type_t type = part_type(subject->type);
    const size_t size = redop_type_size(type), bytes = subject->period * subject->info.input_size;
    for (size_t at = 0; is_real(type) && at + size <= bytes; at += 3 * size) {
        const uint64_t bits = at / size % 2; /* zero, or the least subnormal */
        memcpy(input + at, &bits, size);
    }
}

static void write_arguments(const subject_t *subject, const options_t *options, int source,
                            char *data) {
    redop_type_t type = is_narrow(subject->type) ? REDOP_F32 : part_type(subject->type);
    double usual = strcmp(subject->name, "premulsum") == 0 ? rank_scalar(type, source) : 1;
    memset(data, 0, subject->info.data_size);
    for (size_t i = 0; i < subject->info.data_size / redop_type_size(type); i++)
        set_value(data, i, type, i < options->value_count ? options->values[i] : usual);
}

/* With `source` negative, arguments for every source of a fold. */
static redop_status_t create(redop_t *op, const subject_t *subject, const options_t *options,
                             int source) {
    size_t size = subject->info.data_size;
    redop_args_t args = {.size = sizeof args, .flags = options->output_f32 ? REDOP_OUTPUT_F32 : 0};
    args.flags |= options->int8_wire ? REDOP_WIRE_INT8 : 0;
    char *data = must_allocate(size * (size_t)subject->sources);
    if (subject->info.data_required || options->value_count) {
        args.data = data;
        args.data_size = size;
        args.sources =
            source < 0 && strcmp(subject->name, "premulsum") == 0 ? (size_t)subject->sources : 0;
        for (size_t r = 0; r < max_size(args.sources, 1); r++)
            write_arguments(subject, options, source < 0 ? (int)r : source, data + r * size);
    }
    redop_status_t status = redop_create(op, subject->name, subject->type, &args);
    free(data);
    return status;
}

static bool all_close(const char *a, const char *b, size_t bytes, redop_type_t type) {
    size_t size = redop_type_size(type);
    long double tolerance = size == 1 ? 0.26L : size == 2 ? 0.016L : size == 4 ? 1e-4L : 1e-12L;
    bool close = is_real(type) && bytes % size == 0;
    for (size_t i = 0; close && i < bytes / size; i++) {
        long double x = value_at(a, i, type), y = value_at(b, i, type);
        close = x == y || (x != x && y != y) || fabsl(x - y) <= tolerance * fmaxl(1, fabsl(x));
    }
    return close;
}

/* The CPU's and the GPU's math libraries differ in the last places. A struct's fields are not known
 * here, so each word may be of the op's type or a float. */
static bool differs_by_rounding(const subject_t *subject, const char *a, const char *b) {
    redop_type_t type = part_type(subject->output_type);
    size_t size = subject->info.output_size,
           word = min_size(size, max_size(redop_type_size(type), 4));
    bool close = true;
    for (size_t at = 0; close && at < size; at += word) {
        size_t bytes = min_size(word, size - at);
        close = memcmp(a + at, b + at, bytes) == 0 || all_close(a + at, b + at, bytes, type) ||
                (subject->info.output_is_own_type && all_close(a + at, b + at, bytes, REDOP_F32));
    }
    return close;
}

/* An op that may call transcendental functions must equal the GPU's fold, and be near the CPU's. */
static redop_status_t expect_gpu_fold(subject_t *subject, redop_t op) {
    size_t in_bytes = subject->period * subject->info.input_size,
           out_size = subject->info.output_size;
    buffer_t memory =
        buffer_make((size_t)subject->sources * in_bytes + subject->period * out_size, false);
    const void **src = must_allocate((size_t)subject->sources * sizeof(void *));
    char *dst = memory.bytes + (size_t)subject->sources * in_bytes,
         *result = must_allocate(subject->period * out_size);
    for (int r = 0; r < subject->sources; r++) {
        src[r] = memory.bytes + (size_t)r * in_bytes;
        machine_copy((void *)src[r], subject->inputs[r], in_bytes);
    }
    redop_status_t status =
        redop_fold(op, src, subject->sources, dst, subject->period, machine.stream);
    machine_copy(result, dst, subject->period * out_size);
    for (size_t at = 0; at < subject->period * out_size; at += out_size)
        subject->fold_differences +=
            !differs_by_rounding(subject, subject->expected + at, result + at);
    free(subject->expected);
    subject->expected = result;
    free((void *)src);
    buffer_free(memory);
    return status;
}

static redop_status_t expect(subject_t *subject, const options_t *options) {
    redop_t op;
    TRY(create(&op, subject, options, -1));
    subject->expected = must_allocate(subject->period * subject->info.output_size);
    redop_status_t status = redop_fold_host(op, (const void *const *)subject->inputs,
                                            subject->sources, subject->expected, subject->period);
    bool transcendental = subject->from_file || strcmp(subject->name, "logsumexp") == 0 ||
                          strstr(subject->name, "attention_merge");
    if (status == REDOP_OK && machine.on_gpu && transcendental)
        status = expect_gpu_fold(subject, op);
    redop_destroy(op);
    return status;
}

/* With the period twice in each input, a fold may start anywhere in the first. */
static redop_status_t expect_on_wire(subject_t *subject, const options_t *options) {
    const size_t bytes = subject->period * subject->info.input_size;
    for (int r = 0; r < subject->sources; r++)
        memcpy(subject->inputs[r] + bytes, subject->inputs[r], bytes);
    subject->expected = must_allocate(subject->period * subject->info.output_size);
    TRY(create(&subject->wire_fold, subject, options, -1));
    return options->fold_sources
               ? REDOP_OK
               : redop_follow_wire(subject->wire_fold, redop_comm_wire_group(machine.comm),
                                   options->collective == REDUCE_SCATTER);
}

redop_status_t subject_prepare(subject_t *subject, const options_t *options) {
    subject->period = options->int8_wire ? WIRE_PERIOD : PERIOD;
    subject->info.size = sizeof subject->info;
    subject->output_type = options->output_f32 ? REDOP_F32 : subject->type;
    TRY(redop_describe(subject->name, subject->type, &subject->info));
    TRY(create(&subject->op, subject, options, options->fold_sources ? -1 : machine.rank));
    TRY(redop_get_info(subject->op, &subject->info));
    subject->inputs = must_allocate((size_t)subject->sources * sizeof(char *));
    for (int r = 0; r < subject->sources; r++)
        subject->inputs[r] = make_input(subject, r);
    for (int r = 0; options->sparse && r < subject->sources; r++)
        make_sparse(subject->inputs[r], subject);
    if (!options->check)
        return REDOP_OK;
    return options->int8_wire ? expect_on_wire(subject, options) : expect(subject, options);
}

void subject_free(subject_t *subject) {
    for (int r = 0; subject->inputs && r < subject->sources; r++)
        free(subject->inputs[r]);
    free((void *)subject->inputs);
    free(subject->expected);
    redop_destroy(subject->wire_fold);
    redop_destroy(subject->op);
}

/* The first result should be element `first` of `expected`, which repeats. */
static uint64_t count_differences(const subject_t *subject, const char *results, size_t first,
                                  size_t count) {
    const size_t size = subject->info.output_size, stretch = (16 << 20) / size;
    char *copy = must_allocate(min_size(count, stretch) * size);
    uint64_t wrong = 0;
    for (size_t done = 0; done < count;) {
        if (done % stretch == 0)
            machine_copy(copy, results + done * size, min_size(stretch, count - done) * size);
        size_t phase = (first + done) % subject->period;
        size_t run =
            min_size(min_size(subject->period - phase, count - done), stretch - done % stretch);
        const char *got = copy + done % stretch * size, *wanted = subject->expected + phase * size;
        if (memcmp(got, wanted, run * size) != 0)
            for (size_t i = 0; i < run; i++)
                wrong += memcmp(got + i * size, wanted + i * size, size) != 0;
        done += run;
    }
    free(copy);
    return wrong;
}

/* The results must start a block, and be whole blocks or at most a period. */
static uint64_t count_differences_on_wire(const subject_t *subject, const char *results,
                                          size_t first, size_t count) {
    const void **src = must_allocate((size_t)subject->sources * sizeof(void *));
    for (int r = 0; r < subject->sources; r++)
        src[r] = subject->inputs[r] + first % subject->period * subject->info.input_size;
    must(redop_fold_host(subject->wire_fold, src, subject->sources, subject->expected,
                         min_size(count, subject->period)));
    free((void *)src);
    return count_differences(subject, results, 0, count);
}

uint64_t subject_count_wrong(const subject_t *subject, const char *results, size_t first,
                             size_t count) {
    if (!subject->wire_fold)
        return subject->fold_differences + count_differences(subject, results, first, count);
    const size_t whole = round_down(count, WIRE_BLOCK);
    const uint64_t wrong = count_differences_on_wire(subject, results, first, whole);
    return wrong + count_differences_on_wire(subject, results + whole * subject->info.output_size,
                                             first + whole, count - whole);
}

static long double exact(const subject_t *subject, const char *name, size_t index) {
    long double sum = 0, scaled = 0, product = 1, least = INFINITY, greatest = -INFINITY;
    for (int r = 0; r < subject->sources; r++) {
        long double x = value_at(subject->inputs[r], index, subject->type);
        sum += x;
        scaled += x * rank_scalar(subject->type, r);
        product *= x;
        least = x < least ? x : least;
        greatest = x > greatest ? x : greatest;
    }
    long double mean =
        is_real(subject->type) ? sum / subject->sources : truncl(sum / subject->sources);
    const struct {
        const char *name;
        long double value;
    } forms[] = {{"avg", mean},     {"sum", sum},          {"prod", product},   {"min", least},
                 {"max", greatest}, {"premulsum", scaled}, {"sumpostdiv", mean}};
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        if (strcmp(name, forms[i].name) == 0)
            return forms[i].value;
    return NAN;
}

double subject_error(const subject_t *subject, const char *name, redop_type_t type, double scale,
                     const char *results, size_t first, size_t count) {
    if (subject->type != part_type(subject->type) || subject->type == REDOP_BOOL ||
        subject->info.output_is_own_type || isnan(exact(subject, name, 0)))
        return NAN;
    count = min_size(count, subject->period);
    char *copy = must_allocate(count * redop_type_size(type));
    machine_copy(copy, results, count * redop_type_size(type));
    long double error = 0, size = 0;
    for (size_t i = 0; i < count; i++) {
        long double wanted = exact(subject, name, (first + i) % subject->period),
                    got = scale * value_at(copy, i, type);
        long double off = (is_real(subject->type) ? got : truncl(got)) - wanted;
        error += off * off;
        size += wanted * wanted;
    }
    free(copy);
    return error == 0 ? 0 : (double)sqrtl(error / size);
}
