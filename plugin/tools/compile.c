/* redop-compile: compiles ops ahead of time, into a cache folder or into the C source of a plugin.
 * Either way it just asks the library for each form, with the cache pointed at the result. */
#include <dirent.h>
#include <errno.h>
#include <getopt.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/cache.h"
#include "base/util.h"
#include "cuda/device.h"
#include "handle/common_kernels.h"
#include "op/text.h"

static const char usage[] =
    "usage: redop-compile (--cache DIR | --plugin OUT.c) --types LIST [options] OP...\n"
    "       redop-compile --cache DIR --common --architectures LIST [--ranks LIST]\n"
    "An OP is a built-in op's name, or an op file, which is named after its stem.\n"
    "  --cache DIR           fill a folder for REDOP_PRECOMPILED_DIR\n"
    "  --plugin OUT.c        write the source of a plugin that holds the op files\n"
    "  --types LIST          such as bf16,f32\n"
    "  --common              compile what a communicator loads when it is made\n"
    "  --architectures LIST  such as 80,90, or native; without it only the CPU form is made\n"
    "  --ranks LIST          rank and source counts (default 1,2,4,8)\n"
    "  --nodes               also compile for ranks on several nodes\n"
    "  --output-f32          also compile narrow floats with f32 output\n";

enum { MAX_LIST = 64, NAME_BYTES = 64, MAX_FILE_BYTES = 256 << 20 };

typedef struct {
    const char *cache, *plugin;
    redop_type_t types[MAX_LIST];
    int architectures[MAX_LIST], ranks[MAX_LIST];
    size_t type_count, architecture_count, rank_count;
    bool output_f32, common;
    unsigned flags;
    char **ops;
    int op_count;
} job_t;

static redop_status_t read_numbers(int *numbers, size_t *count, char *list, const char *what) {
    *count = 0;
    for (char *word; (word = strsep(&list, ","));) {
        char *end;
        long number = strtol(word + (strncmp(word, "sm_", 3) == 0 ? 3 : 0), &end, 10);
        if (*end || number < 1 || number > INT32_MAX || *count == MAX_LIST)
            return FAIL(REDOP_INVALID, "%s has \"%s\"; give up to %d positive numbers", what, word,
                        MAX_LIST);
        numbers[(*count)++] = (int)number;
    }
    return REDOP_OK;
}

static redop_status_t find_architectures(job_t *job) {
    int count = 0, major, minor;
    TRY(driver_start());
    TRY(CU(DeviceGetCount, &count));
    job->architecture_count = 0;
    for (int gpu = 0; gpu < count && gpu < MAX_LIST; gpu++) {
        TRY(CU(DeviceGetAttribute, &major, GPU_MAJOR, gpu));
        TRY(CU(DeviceGetAttribute, &minor, GPU_MINOR, gpu));
        if (10 * major + minor >= OLDEST_SM) /* A second of a kind finds its kernels made. */
            job->architectures[job->architecture_count++] = 10 * major + minor;
    }
    return job->architecture_count
               ? REDOP_OK
               : FAIL(REDOP_MISSING, "there is no GPU of sm_%d or later", OLDEST_SM);
}

static redop_status_t read_types(job_t *job, char *list) {
    job->type_count = 0;
    for (char *word; job->type_count < MAX_LIST && (word = strsep(&list, ","));)
        TRY(redop_type_from_name(&job->types[job->type_count++], word));
    return REDOP_OK;
}

static redop_status_t read_options(job_t *job, int argc, char **argv) {
    static const struct option options[] = {
        {"cache", 1, NULL, 'c'},      {"plugin", 1, NULL, 'p'},
        {"types", 1, NULL, 't'},      {"ranks", 1, NULL, 'r'},
        {"output-f32", 0, NULL, 'f'}, {"architectures", 1, NULL, 'a'},
        {"nodes", 0, NULL, 'n'},      {"common", 0, NULL, 'm'},
        {"help", 0, NULL, 'h'},       {0}};
    for (int letter; (letter = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (letter == 'h')
            exit(fputs(usage, stdout) < 0);
        else if (letter == 'c')
            job->cache = optarg;
        else if (letter == 'p')
            job->plugin = optarg;
        else if (letter == 'f')
            job->output_f32 = true;
        else if (letter == 'n')
            job->flags |= REDOP_FOR_NODES;
        else if (letter == 't')
            TRY(read_types(job, optarg));
        else if (letter == 'r')
            TRY(read_numbers(job->ranks, &job->rank_count, optarg, "--ranks"));
        else if (letter == 'm')
            job->common = true;
        else if (letter == 'a' && strcmp(optarg, "native") == 0)
            TRY(find_architectures(job));
        else if (letter == 'a')
            TRY(read_numbers(job->architectures, &job->architecture_count, optarg,
                             "--architectures"));
        else
            return FAIL(REDOP_INVALID, "see redop-compile --help");
    }
    job->ops = argv + optind;
    job->op_count = argc - optind;
    if (job->common && (!job->cache || job->plugin || job->architecture_count == 0))
        return FAIL(REDOP_INVALID, "--common needs --cache and --architectures");
    const bool lacks_ops = job->op_count == 0 ? !job->common : job->type_count == 0;
    if (!job->cache == !job->plugin || lacks_ops)
        return FAIL(REDOP_INVALID, "it needs --cache or --plugin, --types, and an op\n%s", usage);
    return REDOP_OK;
}

static const char *file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static redop_status_t compile_type(const job_t *job, const char *name, redop_type_t type) {
    redop_info_t info = {.size = sizeof info};
    TRY(redop_precompile(name, type, 0, 0, 1));
    TRY(redop_describe(name, type, &info));
    bool narrow =
        type == REDOP_F16 || type == REDOP_BF16 || type == REDOP_E4M3 || type == REDOP_E5M2;
    for (size_t a = 0; a < job->architecture_count; a++) {
        for (size_t r = 0; r < job->rank_count; r++) {
            TRY(redop_precompile(name, type, job->flags, job->architectures[a], job->ranks[r]));
            if (job->output_f32 && narrow && !info.output_is_own_type)
                TRY(redop_precompile(name, type, job->flags | REDOP_OUTPUT_F32,
                                     job->architectures[a], job->ranks[r]));
        }
    }
    return REDOP_OK;
}

static redop_status_t compile_all(const job_t *job, const char *folder) {
    setenv("REDOP_CACHE_DIR", folder, 1);
    unsetenv("REDOP_PRECOMPILED_DIR"); /* what is found elsewhere would not be written here */
    unsetenv("REDOP_PLUGINS");
    char checked[PATH_MAX];
    TRY(cache_folder(checked));
    for (size_t a = 0; job->common && a < job->architecture_count; a++)
        TRY(precompile_common(job->architectures[a], job->ranks, job->rank_count));
    for (int i = 0; i < job->op_count; i++) {
        char name[NAME_BYTES];
        file_stem(name, sizeof name, job->ops[i]);
        if (job->plugin || strpbrk(job->ops[i], "./"))
            TRY(redop_register_file(name, job->ops[i]));
        for (size_t t = 0; t < job->type_count; t++)
            TRY(compile_type(job, name, job->types[t]));
    }
    return REDOP_OK;
}

static void write_array(FILE *out, const char *name, size_t index, const char *bytes, size_t size) {
    fprintf(out, "static const unsigned char %s_%zu[] = {", name, index);
    for (size_t i = 0; i < size; i++)
        fprintf(out, "%u,%s", (unsigned char)bytes[i], i % 32 == 31 ? "\n" : "");
    fprintf(out, "0};\n");
}

static redop_status_t write_image(FILE *out, size_t index, const char *path) {
    blob_t file;
    if (!file_read(&file, path, MAX_FILE_BYTES))
        return FAIL(REDOP_SYSTEM, "cannot read %s: %s", path, strerror(errno));
    write_array(out, "image", index, file.bytes, file.size - CACHE_TRAILER_BYTES);
    free(file.bytes);
    return REDOP_OK;
}

static int is_entry(const struct dirent *entry) { return entry->d_name[0] != '.'; }

static redop_status_t write_images(FILE *out, const char *folder, struct dirent **entries,
                                   size_t count) {
    for (size_t i = 0; i < count; i++) {
        char path[PATH_MAX];
        path_join(path, folder, entries[i]->d_name);
        TRY(write_image(out, i, path));
    }
    fprintf(out, "static const redop_plugin_image_t images[] = {\n");
    for (size_t i = 0; i < count; i++)
        fprintf(out, "{\"%.*s\", image_%zu, sizeof image_%zu - 1},\n", CACHE_KEY_LENGTH,
                entries[i]->d_name, i, i);
    fprintf(out, "};\n");
    return REDOP_OK;
}

static redop_status_t write_ops(FILE *out, const job_t *job) {
    for (size_t i = 0; i < (size_t)job->op_count; i++) {
        write_array(out, "file", i, file_name(job->ops[i]), strlen(file_name(job->ops[i])));
        blob_t text; /* with its headers in it, since they will not be there when it is loaded */
        TRY(text_from_file(&text, job->ops[i]));
        write_array(out, "source", i, text.bytes, text.size - 1);
        free(text.bytes);
    }
    fprintf(out, "static const redop_plugin_op_t ops[] = {\n");
    for (int i = 0; i < job->op_count; i++) {
        char name[NAME_BYTES];
        file_stem(name, sizeof name, job->ops[i]);
        fprintf(out,
                "{\"%s\", (const char *)file_%d, (const char *)source_%d, sizeof source_%d - 1},\n",
                name, i, i, i);
    }
    fprintf(out, "};\n");
    return REDOP_OK;
}

static redop_status_t write_plugin(const job_t *job, const char *folder) {
    FILE *out = fopen(job->plugin, "we");
    if (!out)
        return FAIL(REDOP_SYSTEM, "cannot write %s: %s", job->plugin, strerror(errno));
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_entry, alphasort);
    fprintf(out, "/* Generated by redop-compile. */\n#include <redop/plugin.h>\n");
    redop_status_t status = count > 0 ? write_images(out, folder, entries, (size_t)count)
                                      : FAIL(REDOP_SYSTEM, "could not write to %s", folder);
    if (status == REDOP_OK)
        status = write_ops(out, job);
    fprintf(out,
            "__attribute__((visibility(\"default\")))\n"
            "const redop_plugin_t redop_plugin = {%d, ops, %d, images, %d};\n",
            REDOP_PLUGIN_ABI, job->op_count, count);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free((void *)entries);
    if (fclose(out) != 0 && status == REDOP_OK)
        status = FAIL(REDOP_SYSTEM, "cannot write %s: %s", job->plugin, strerror(errno));
    if (status != REDOP_OK)
        unlink(job->plugin);
    return status;
}

static redop_status_t make_plugin(const job_t *job) {
    char folder[PATH_MAX];
    if (!temporary_folder(folder))
        return FAIL(REDOP_SYSTEM, "cannot make a temporary folder: %s", strerror(errno));
    redop_status_t status = compile_all(job, folder);
    if (status == REDOP_OK)
        status = write_plugin(job, folder);
    remove_tree(folder);
    return status;
}

/* Unlike a user's own cache, this one is for everybody to read. */
static redop_status_t make_cache(const job_t *job) {
    bool is_new = access(job->cache, F_OK) != 0;
    TRY(compile_all(job, job->cache));
    DIR *listing = opendir(job->cache);
    for (struct dirent *entry; listing && (entry = readdir(listing));)
        if (strspn(entry->d_name, "0123456789abcdef") == CACHE_KEY_LENGTH)
            fchmodat(dirfd(listing), entry->d_name, 0644, 0);
    if (listing)
        closedir(listing);
    if (is_new)
        chmod(job->cache, 0755);
    return REDOP_OK;
}

int main(int argc, char **argv) {
    job_t job = {.ranks = {1, 2, 4, 8}, .rank_count = 4};
    redop_status_t status = read_options(&job, argc, argv);
    if (status == REDOP_OK)
        status = job.plugin ? make_plugin(&job) : make_cache(&job);
    if (status != REDOP_OK)
        fprintf(stderr, "redop-compile: %s\n", redop_last_error());
    return status != REDOP_OK;
}
