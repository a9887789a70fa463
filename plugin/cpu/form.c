#include "cpu/form.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <redop/detail/op_functions.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/cache.h"
#include "base/embedded.h"
#include "base/log.h"
#include "base/process.h"
#include "base/settings.h"
#include "base/tokens.h"
#include "cpu/dialect.h"
#include "generated/config.h"

enum { COMPILE_SECONDS = 120, MAX_OUTPUT_BYTES = 64 << 20 };

typedef struct {
    const definition_t *definition;
    const type_t *type;
    char compiler[PATH_MAX];
} job_t;

/* With no system headers and no built-in names, the op sees only the library that the GPU has too.
 */
#define FLAGS                                                                                      \
    REDOP_OP_C_FLAGS, "-std=gnu11", "-fgnu89-inline", "-nostdinc", "-fno-builtin",                 \
        "-DREDOP_NO_LIBC", "-fPIC", "-shared", "-fvisibility=hidden",                              \
        "-Werror=implicit-function-declaration", "-Werror=implicit-int", "-Werror=return-type",    \
        "-Werror=incompatible-pointer-types", "-Wno-parentheses", "-Wl,-z,defs"
static const char *const flags[] = {FLAGS};

/* The standard names of the library's functions, as <redop/detail/op_names.h> describes. */
#define NAME(name, choosers)                                                                       \
    "#define " #name "f redop_c_" #name "f\n#define " #name " redop_c_" #name "\n"                 \
    "#define redop_c_" #name "(...) REDOP_CALL_" #choosers "(redop_c_" #name "f, redop_c_" #name   \
    ", __VA_ARGS__)\n",
static const char *const names[] = {REDOP_EACH_FUNCTION(NAME)};

static redop_status_t identify(void *context, hash_t *identity) {
    job_t *job = context;
    const char *chosen = setting_text("REDOP_CC");
    struct stat about;
    if (!process_find_c_compiler(job->compiler) || stat(job->compiler, &about) != 0)
        return FAIL(REDOP_MISSING,
                    "op \"%s\" needs a C compiler to run on the CPU, and %s was not found; install "
                    "one, name it in REDOP_CC, or build the op ahead of time with redop_add_plugin",
                    job->definition->name, chosen ? chosen : "cc, gcc or clang");
    /* All but the op's text counts as part of the compiler, so a plugin's keys outlive an upgrade.
     */
    *identity = hash_text(hash_text(HASH_START, job->compiler), embedded_digest);
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        *identity = hash_text(*identity, flags[i]);
    *identity = hash_bytes(*identity, &about.st_size, sizeof about.st_size);
    *identity = hash_bytes(*identity, &about.st_mtime, sizeof about.st_mtime);
    return REDOP_OK;
}

static bool write_unit(const job_t *job, const char *path) {
    FILE *out = fopen(path, "we");
    if (!out)
        return false;
    fprintf(out,
            "#define REDOP_OP_ROW %s\n"
            "#define REDOP_EXPORTED __attribute__((visibility(\"default\")))\n"
            "#define REDOP_FORM REDOP_EXPORTED redop_form\n"
            "REDOP_EXPORTED const char redop_stamp[] = \"%s\";\n"
            "#include <redop/detail/op_support.h>\n"
            "#include <redop/detail/op_libc.h>\n",
            job->type->row, embedded_digest);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        fputs(names[i], out);
    fputs("#include <redop/detail/op_begin.h>\n", out);
    write_with_signed_enums(out, job->definition->source);
    fputs("\n#include <redop/detail/host_end.h>\n", out);
    return !(ferror(out) | fclose(out));
}

static bool write_sources(const job_t *job, const char *folder, char unit_path[PATH_MAX]) {
    for (size_t i = 0; i < embedded_count; i++) {
        char path[PATH_MAX];
        if (!path_join(path, folder, embedded_names[i]))
            return false;
        make_parents(path);
        if (!file_write(path, embedded_texts[i], strlen(embedded_texts[i])))
            return false;
    }
    return path_join(unit_path, folder, "op.c") && write_unit(job, unit_path);
}

static redop_status_t build_in(const job_t *job, const char *folder, blob_t *image) {
    char unit[PATH_MAX], output[PATH_MAX], log[PATH_MAX];
    if (!write_sources(job, folder, unit) || !path_join(output, folder, "op.so") ||
        !path_join(log, folder, "log"))
        return FAIL(REDOP_SYSTEM, "cannot write to %s: %s; set TMPDIR", folder, strerror(errno));
    const char *command[] = {job->compiler, FLAGS, "-I", folder, "-o", output, unit, "-lm", NULL};
    TRY(process_run(command, log, COMPILE_SECONDS));
    if (file_read(image, output, MAX_OUTPUT_BYTES))
        return REDOP_OK;
    blob_t message = {0};
    file_read(&message, log, MAX_OUTPUT_BYTES);
    set_error("op \"%s\" does not compile for %s on the CPU:\n%s", job->definition->name,
              job->type->name, message.bytes ? message.bytes : "");
    free(message.bytes);
    return REDOP_COMPILE;
}

static redop_status_t build(void *context, blob_t *image) {
    const job_t *job = context;
    char folder[PATH_MAX];
    if (!temporary_folder(folder))
        return FAIL(REDOP_SYSTEM, "cannot make a temporary folder: %s; set TMPDIR",
                    strerror(errno));
    log_line("compiling %s for %s with %s", job->definition->name, job->type->name, job->compiler);
    redop_status_t status = build_in(job, folder, image);
    remove_tree(folder);
    return status;
}

/* The forms of redop 0.1 cut the argument of abs to an int. */
static bool older_form_is_right(const definition_t *definition, const type_t *type) {
    for (token_t token = first_token((char *)definition_text(definition)); token.length;
         token = after(token))
        if (spells(token, "abs") && spells(after(token), "("))
            return type->id == REDOP_I32 || (type->size < 4 && type->kind != REDOP_KIND_NARROW);
    return true;
}

redop_status_t host_form_image(blob_t *image, const definition_t *definition, const type_t *type) {
    job_t job = {.definition = definition, .type = type};
    hash_t key = hash_text(hash_text(HASH_START, REDOP_PROCESSOR), type->row);
    cache_request_t request = {hash_text(key, definition_text(definition)), identify, build, &job};
    return cache_get_stamped(image, &request, embedded_digest,
                             older_form_is_right(definition, type));
}

/* dlopen knows objects by the text of their paths, and descriptors' numbers come round again. So
 * each file gets a spelling of its own: the bits of its inode number, as ./ and .// */
static void spell_path(char path[256], int descriptor, uint64_t inode) {
    char *end = stpcpy(path, "/proc/self/fd/");
    for (; inode; inode /= 2)
        end = stpcpy(end, inode % 2 ? ".//" : "./");
    snprintf(end, 16, "%d", descriptor);
}

/* From memory, since home and temporary folders are often mounted noexec. */
static redop_status_t load(const redop_host_form_t **form, const blob_t *image, const char *name) {
    int descriptor = memfd_create("redop-op", MFD_CLOEXEC);
    char path[256];
    struct stat about;
    bool written = descriptor >= 0 && write_all(descriptor, image->bytes, image->size) &&
                   fstat(descriptor, &about) == 0;
    if (written)
        spell_path(path, descriptor, about.st_ino);
    void *handle = written ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    *form = handle ? dlsym(handle, "redop_form") : NULL;
    if (!*form)
        set_error("cannot load the CPU form of op \"%s\": %s", name,
                  written ? dlerror() : strerror(errno));
    if (descriptor >= 0)
        close(descriptor);
    return *form ? REDOP_OK : REDOP_SYSTEM;
}

/* The same text could lay its structs out differently in C and in CUDA, say under an #ifdef. */
static bool agrees_with_gpu(const variant_t *variant, const redop_layout_t *layout) {
    const redop_layout_t *known = &variant->layout;
    return known->in_size == 0 ||
           (known->in_size == layout->in_size && known->acc_size == layout->acc_size &&
            known->args_size == layout->args_size &&
            (variant->f32_output || known->out_size == layout->out_size));
}

redop_status_t host_form_compile(variant_t *variant) {
    blob_t image;
    TRY(host_form_image(&image, variant->definition, variant->type));
    const redop_host_form_t *form;
    redop_status_t status = load(&form, &image, variant->definition->name);
    free(image.bytes);
    TRY(status);
    if (!agrees_with_gpu(variant, &form->layout))
        return FAIL(REDOP_COMPILE, "the types of op \"%s\" have different sizes in C and in CUDA",
                    variant->definition->name);
    atomic_store(&variant->host_form, form);
    return REDOP_OK;
}
