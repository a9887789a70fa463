#include "cuda/kernels.h"

#include "base/cache.h"
#include "base/embedded.h"
#include "base/log.h"
#include "base/trace.h"
#include "base/util.h"
#include "cuda/dialect.h"
#include "cuda/nvrtc.h"
#include "cuda/wanted.h"

const kernel_kind_t KERNEL_FOLD[] = {
    {.header = "fold/fold",
     .function = "redop_fold",
     .numbers = {"REDOP_READS_PARTIALS", "REDOP_WRITES_PARTIALS"}}};
const kernel_kind_t KERNEL_LL[] = {{.header = "collective/ll", .function = "redop_ll"}};
const kernel_kind_t KERNEL_SIMPLE[] = {
    {.header = "collective/simple",
     .function = "redop_simple",
     .numbers = {"REDOP_READS_PARTIALS", "REDOP_WRITES_PARTIALS"}}};
const kernel_kind_t KERNEL_WIRE_FOLD[] = {
    {.header = "fold/wire_fold", .function = "redop_wire_fold"}};
const kernel_kind_t KERNEL_WIRE[] = {
    {.header = "collective/wire", .function = "redop_wire", .numbers = {"REDOP_CODES_INPUTS"}}};
const kernel_kind_t KERNEL_GATHER[] = {{.header = "collective/gather",
                                        .function = "redop_gather",
                                        .numbers = {"REDOP_GATHERS_CODED"}}};
const kernel_kind_t KERNEL_CPU_FOLD[] = {
    {.header = "collective/cpu_fold", .function = "redop_cpu_fold"}};
const kernel_kind_t KERNEL_PUT[] = {{.header = "common/put", .function = "redop_put"}};
const kernel_kind_t KERNEL_GUARD[] = {
    [GUARD_SEAL] = {.header = "collective/guard", .function = "redop_seal_letters"},
    [GUARD_OPEN] = {.header = "collective/guard", .function = "redop_open_letters"},
    [GUARD_COPY_FUSED] = {.header = "collective/guard", .function = "redop_copy_fused"},
    [GUARD_CLOSE] = {.header = "collective/guard", .function = "redop_close_call"}};
static const kernel_kind_t KERNEL_DESCRIBE[] = {{.header = "common/describe"}};

/* A general kernel's key has no variant, and its family in place of a rank count. */
static const kernel_kind_t KERNEL_GENERAL[] = {
    {.header = "fold/general_fold", .function = "redop_fold"},
    {.header = "collective/ll", .function = "redop_ll"},
    {.header = "collective/simple", .function = "redop_simple"}};

/* A variant's list also remembers which general kernel stands in, until its own is put in front. */
struct loaded_kernel {
    unsigned long long context_id;
    kernel_key_t key;
    kernel_choice_t choice;
    struct loaded_kernel *next;
};

typedef struct {
    const kernel_key_t *key;
    int sm;
} job_t;

kernel_key_t kernel_general(const kernel_kind_t *kind, general_family_t family) {
    for (size_t i = 0; i < COUNT_OF(KERNEL_GENERAL); i++)
        if (strcmp(KERNEL_GENERAL[i].function, kind->function) == 0)
            return (kernel_key_t){.kind = &KERNEL_GENERAL[i], .ranks = (int)family};
    return (kernel_key_t){0};
}

static void write_macros(char *text, size_t capacity, const kernel_key_t *key) {
    const kernel_kind_t *kind = key->kind;
    size_t used = 0;
    *text = '\0';
    for (size_t i = 0; i < KERNEL_NUMBERS && kind->numbers[i]; i++)
        used += (size_t)snprintf(text + used, capacity - used, "#define %s %u\n", kind->numbers[i],
                                 key->numbers[i]);
    for (size_t i = 0; i < KERNEL_WORDS && kind->words[i]; i++)
        used += (size_t)snprintf(text + used, capacity - used, "#define %s %s\n", kind->words[i],
                                 key->words[i]);
}

static redop_status_t write_unit(char **unit, const kernel_key_t *key, bool names_file) {
    if (!key->variant && key->ranks != GENERAL_NONE) {
        *unit = general_unit((general_family_t)key->ranks, key->kind->header);
        return *unit ? REDOP_OK : FAIL_NO_MEMORY();
    }
    const variant_t *variant = key->variant;
    const char *header = key->kind->header;
    char defines[128 * (KERNEL_NUMBERS + KERNEL_WORDS)];
    write_macros(defines, sizeof defines, key);
    int length = !variant ? asprintf(unit, "%s\n#include \"kernels/%s.cuh\"\n", defines, header)
                          : asprintf(unit,
                                     "#define REDOP_OP_ROW %s\n"
                                     "#define REDOP_OUTPUT_IS_F32 %d\n"
                                     "#define REDOP_RANKS %d\n"
                                     "#include <redop/detail/op_support.h>\n"
                                     "#include <redop/detail/op_libc.h>\n"
                                     "#include \"kernels/abi.h\"\n"
                                     "#include \"kernels/common/access.cuh\"\n"
                                     "namespace redop_op {\n"
                                     "#include <redop/detail/op_begin.h>\n"
                                     "%s\n"
                                     "#include <redop/detail/op_end.cuh>\n"
                                     "}\n%s\n"
                                     "#include \"kernels/%s.cuh\"\n",
                                     variant->type->row, variant->f32_output, key->ranks,
                                     names_file ? variant->definition->source
                                                : definition_text(variant->definition),
                                     defines, header);
    if (length < 0)
        return FAIL_NO_MEMORY();
    respell_compound_literals(*unit);
    return REDOP_OK;
}

static redop_status_t identify(void *context, hash_t *identity) {
    (void)context;
    int version;
    TRY(nvrtc_version(&version));
    *identity = (hash_t)version;
    return REDOP_OK;
}

static redop_status_t build(void *context, blob_t *image) {
    const job_t *job = context;
    const kernel_key_t *key = job->key;
    const char *op = key->variant ? key->variant->definition->name : "no op";
    const char *type = key->variant ? key->variant->type->name : "any type";
    if (key->variant)
        log_line("compiling the %s kernel of %s for %s, %d ranks, sm_%d", key->kind->header, op,
                 type, key->ranks, job->sm);
    else
        log_line("compiling a %s kernel for any op, sm_%d", key->kind->header, job->sm);
    if (key->variant && general_op_index(key->variant) >= 0 && kernel_general(key->kind, 0).kind)
        kernel_note_wanted(key);
    TRACE("redop: compiling a kernel");
    char *unit;
    TRY(write_unit(&unit, key, true));
    redop_status_t status = nvrtc_compile(image, unit, job->sm);
    free(unit);
    if (status == REDOP_COMPILE)
        set_error("op \"%s\" does not compile for %s on the GPU:\n%s", op, type,
                  redop_last_error());
    return status;
}

redop_status_t kernel_image(blob_t *image, const kernel_key_t *key, int sm) {
    job_t job = {key, sm};
    char *unit;
    TRY(write_unit(&unit, key, false));
    hash_t name =
        hash_text(hash_text(hash_bytes(HASH_START, &sm, sizeof sm), embedded_digest), unit);
    free(unit);
    for (const char *const *option = nvrtc_options; *option; option++)
        name = hash_text(name, *option);
    return cache_get(image, &(cache_request_t){name, identify, build, &job});
}

/* PTX spells the struct as "redop_layout[28] = {2, 0, ...}", without its trailing zeros. */
static bool read_layout(redop_layout_t *layout, const char *ptx) {
    const char *at = strstr(ptx, "redop_layout[");
    at = at ? strchr(at, '{') : NULL;
    unsigned char bytes[sizeof *layout] = {0};
    for (size_t i = 0; at && *at != '}' && i < sizeof bytes; i++) {
        char *end;
        bytes[i] = (unsigned char)strtoul(at + 1, &end, 10);
        at = end;
    }
    memcpy(layout, bytes, sizeof bytes);
    return layout->in_size && layout->acc_size && layout->out_size;
}

redop_status_t kernel_describe(variant_t *variant) {
    variant_t plain = {.definition = variant->definition, .type = variant->type};
    blob_t ptx;
    TRY(kernel_image(&ptx, &(kernel_key_t){.variant = &plain, .kind = KERNEL_DESCRIBE, .ranks = 1},
                     0));
    bool found = read_layout(&variant->layout, ptx.bytes);
    free(ptx.bytes);
    return found ? REDOP_OK
                 : FAIL(REDOP_COMPILE, "op \"%s\" has an empty type", variant->definition->name);
}

static _Atomic(struct loaded_kernel *) *list_of(const kernel_key_t *key) {
    static _Atomic(struct loaded_kernel *) opless;
    return key->variant ? &key->variant->kernels : &opless;
}

static const kernel_choice_t *find(const kernel_key_t *key, const device_t *device, bool only_own) {
    for (const struct loaded_kernel *at = atomic_load(list_of(key)); at; at = at->next)
        if (kernel_keys_equal(&at->key, key) && at->context_id == device->context_id &&
            (!only_own || at->choice.general_op < 0))
            return &at->choice;
    return NULL;
}

static redop_status_t remember(const kernel_key_t *key, const device_t *device,
                               kernel_choice_t choice) {
    struct loaded_kernel *kernel = malloc(sizeof *kernel);
    if (!kernel)
        return FAIL_NO_MEMORY();
    *kernel = (struct loaded_kernel){device->context_id, *key, choice, atomic_load(list_of(key))};
    while (!atomic_compare_exchange_weak(list_of(key), &kernel->next, kernel)) {
    }
    return REDOP_OK;
}

bool kernel_is_loaded(const kernel_key_t *key, const device_t *device) {
    return find(key, device, true) != NULL;
}

static redop_status_t load(const kernel_key_t *key, const blob_t *image, const device_t *device) {
    gpu_module_t module;
    kernel_choice_t own = {.general_op = -1};
    TRY(CU(ModuleLoadData, &module, image->bytes));
    TRY(CU(ModuleGetFunction, &own.function, module, key->kind->function));
    return remember(key, device, own);
}

/* Ranks that share a context must load a kernel only once: a second load could wait for the first
 * rank's launch, which waits for the second's. */
redop_status_t kernel_load(const kernel_key_t *key, const blob_t *image, const device_t *device) {
    static pthread_mutex_t locks[MAX_DEVICES]; /* zeroed is unlocked, on Linux */
    pthread_mutex_t *lock = &locks[device->ordinal % MAX_DEVICES];
    int mode = relaxed_capture_enter();
    pthread_mutex_lock(lock);
    redop_status_t status = kernel_is_loaded(key, device) ? REDOP_OK : load(key, image, device);
    pthread_mutex_unlock(lock);
    relaxed_capture_leave(mode);
    return status;
}

redop_status_t kernel_get(gpu_function_t *function, const kernel_key_t *key,
                          const device_t *device) {
    const kernel_choice_t *own;
    while (!(own = find(key, device, true))) {
        blob_t image;
        TRY(kernel_image(&image, key, device->sm));
        redop_status_t status = kernel_load(key, &image, device);
        free(image.bytes);
        TRY(status);
    }
    *function = own->function;
    return REDOP_OK;
}

static const kernel_choice_t *find_general(const kernel_key_t *key, int op,
                                           const device_t *device) {
    if (op < 0 || key->ranks == 0)
        return NULL;
    kernel_key_t general = kernel_general(key->kind, general_op_at((size_t)op)->family);
    return general.kind ? find(&general, device, true) : NULL;
}

redop_status_t kernel_choose(kernel_choice_t *choice, const kernel_key_t *key,
                             const device_t *device) {
    const kernel_choice_t *known = find(key, device, false);
    if (known) {
        *choice = *known;
        return REDOP_OK;
    }
    int op = general_op_index(key->variant);
    const kernel_choice_t *general = find_general(key, op, device);
    *choice = (kernel_choice_t){general ? general->function : NULL, general ? op : -1};
    if (!general)
        return kernel_get(&choice->function, key, device);
    log_line("%s on %s takes the general %s kernel; later communicators will load its own",
             key->variant->definition->name, key->variant->type->name, key->kind->header);
    kernel_note_wanted(key);
    return remember(key, device, *choice);
}
