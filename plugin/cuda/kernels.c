#include "cuda/kernels.h"

#include "base/cache.h"
#include "base/embedded.h"
#include "base/log.h"
#include "base/trace.h"
#include "base/util.h"
#include "cuda/dialect.h"
#include "cuda/nvrtc.h"
#include "cuda/wanted.h"

const kernel_kind_t KERNEL_FOLD[] = {{"fold/fold", "redop_fold", NULL}};
const kernel_kind_t KERNEL_LL[] = {{"collective/ll", "redop_ll", NULL}};
const kernel_kind_t KERNEL_SIMPLE[] = {{"collective/simple", "redop_simple", NULL}};
const kernel_kind_t KERNEL_PUT[] = {{"common/put", "redop_put", NULL}};
const kernel_kind_t KERNEL_GUARD[] = {
    [GUARD_OPEN] = {"collective/guard", "redop_open_call", NULL},
    [GUARD_VOTE] = {"collective/guard", "redop_vote", NULL},
    [GUARD_CLOSE] = {"collective/guard", "redop_close_call", NULL}};
static const kernel_kind_t KERNEL_DESCRIBE[] = {{"common/describe", NULL, NULL}};

/* A general kernel's key has no variant, and its family in place of a rank count. */
static const kernel_kind_t KERNEL_GENERAL[] = {{"fold/general_fold", "redop_fold", NULL},
                                               {"collective/ll", "redop_ll", NULL},
                                               {"collective/simple", "redop_simple", NULL}};

/* A variant's list also remembers which general kernel stands in, until its own is put in front. */
struct loaded_kernel {
    unsigned long long context_id;
    const kernel_kind_t *kind;
    int ranks;
    kernel_choice_t choice;
    struct loaded_kernel *next;
};

typedef struct {
    const variant_t *variant;
    const kernel_kind_t *kind;
    int ranks, sm;
} job_t;

kernel_key_t kernel_general(const kernel_kind_t *kind, general_family_t family) {
    for (size_t i = 0; i < COUNT_OF(KERNEL_GENERAL); i++)
        if (strcmp(KERNEL_GENERAL[i].function, kind->function) == 0)
            return (kernel_key_t){NULL, &KERNEL_GENERAL[i], (int)family};
    return (kernel_key_t){0};
}

static redop_status_t write_unit(char **unit, const job_t *job, bool names_file) {
    if (!job->variant && job->ranks != GENERAL_NONE) {
        *unit = general_unit((general_family_t)job->ranks, job->kind->header);
        return *unit ? REDOP_OK : FAIL_NO_MEMORY();
    }
    const variant_t *variant = job->variant;
    const char *header = job->kind->header;
    const char *defines = job->kind->defines ? job->kind->defines : "";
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
                                     variant->type->row, variant->f32_output, job->ranks,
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
    const char *op = job->variant ? job->variant->definition->name : "no op";
    const char *type = job->variant ? job->variant->type->name : "any type";
    if (job->variant)
        log_line("compiling the %s kernel of %s for %s, %d ranks, sm_%d", job->kind->header, op,
                 type, job->ranks, job->sm);
    else
        log_line("compiling a %s kernel for any op, sm_%d", job->kind->header, job->sm);
    if (job->variant && general_op_index(job->variant) >= 0 && kernel_general(job->kind, 0).kind)
        kernel_note_wanted(&(kernel_key_t){(variant_t *)job->variant, job->kind, job->ranks});
    TRACE("redop: compiling a kernel");
    char *unit;
    TRY(write_unit(&unit, job, true));
    redop_status_t status = nvrtc_compile(image, unit, job->sm);
    free(unit);
    if (status == REDOP_COMPILE)
        set_error("op \"%s\" does not compile for %s on the GPU:\n%s", op, type,
                  redop_last_error());
    return status;
}

redop_status_t kernel_image(blob_t *image, const variant_t *variant, const kernel_kind_t *kind,
                            int ranks, int sm) {
    job_t job = {variant, kind, ranks, sm};
    char *unit;
    TRY(write_unit(&unit, &job, false));
    hash_t key =
        hash_text(hash_text(hash_bytes(HASH_START, &sm, sizeof sm), embedded_digest), unit);
    free(unit);
    for (const char *const *option = nvrtc_options; *option; option++)
        key = hash_text(key, *option);
    return cache_get(image, &(cache_request_t){key, identify, build, &job});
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
    TRY(kernel_image(&ptx, &plain, KERNEL_DESCRIBE, 1, 0));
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
        if (at->kind == key->kind && at->ranks == key->ranks &&
            at->context_id == device->context_id && (!only_own || at->choice.general_op < 0))
            return &at->choice;
    return NULL;
}

static redop_status_t remember(const kernel_key_t *key, const device_t *device,
                               kernel_choice_t choice) {
    struct loaded_kernel *kernel = malloc(sizeof *kernel);
    if (!kernel)
        return FAIL_NO_MEMORY();
    *kernel = (struct loaded_kernel){device->context_id, key->kind, key->ranks, choice,
                                     atomic_load(list_of(key))};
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

redop_status_t kernel_get(gpu_function_t *function, variant_t *variant, const kernel_kind_t *kind,
                          int ranks, const device_t *device) {
    const kernel_key_t key = {variant, kind, ranks};
    const kernel_choice_t *own;
    while (!(own = find(&key, device, true))) {
        blob_t image;
        TRY(kernel_image(&image, variant, kind, ranks, device->sm));
        redop_status_t status = kernel_load(&key, &image, device);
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
        return kernel_get(&choice->function, key->variant, key->kind, key->ranks, device);
    log_line("%s on %s takes the general %s kernel; later communicators will load its own",
             key->variant->definition->name, key->variant->type->name, key->kind->header);
    kernel_note_wanted(key);
    return remember(key, device, *choice);
}
