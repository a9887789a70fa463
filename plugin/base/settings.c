#include "base/settings.h"

#include <ctype.h>
#include <inttypes.h>
#include <pthread.h>
#include <search.h>
#include <unistd.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/spelling.h"
#include "base/util.h"

#define AT(field) offsetof(settings_t, field)
#define MIB (UINT64_C(1) << 20)

static const setting_t table[] = {
    {"REDOP_MAX_CTAS", AT(max_ctas), SETTING_NUMBER, true, "0", 0, 128, NULL,
     "Thread blocks that a collective may use. 0: NCCL_MAX_CTAS if that is set, else as many as "
     "NCCL takes on the link."},
    {"REDOP_PATH", AT(path), SETTING_CHOICE, true, "auto", 0, 0, "auto|peer|pcie|nccl",
     "How GPU collectives move data: through peer memory, through host memory, or by NCCL."},
    {"REDOP_CPU_FOLD", AT(cpu_fold), SETTING_CHOICE, true, "auto", 0, 0, "0|1|auto",
     "Whether the CPU folds large calls through host memory. auto: if that is quicker at set-up."},
    {"REDOP_PINNED_MEMORY", AT(pinned_bytes), SETTING_BYTES, false, "256M", 0, 4096 * MIB, NULL,
     "The most pinned host memory that a process provides for all its communicators."},
    {"REDOP_MULTIMEM", AT(multimem), SETTING_CHOICE, true, "0", 0, 0, "0|1|stand-in",
     "Let an NVSwitch do the reduction, in its own order. The stand-in imitates one, for tests."},
    {"REDOP_ONE_SHOT_BYTES", AT(one_shot_bytes), SETTING_BYTES, true, "1M", 0, 4 * MIB, NULL,
     "The most that a rank sends to all others together by the GPU's small-message protocols."},
    {"REDOP_SCRATCH", AT(scratch_bytes), SETTING_BYTES, true, "128M", 4 * MIB, 4096 * MIB, NULL,
     "The most scratch memory that a communicator takes on each rank."},
    {"REDOP_TIMEOUT", AT(timeout_ms), SETTING_SECONDS, false, "1800", 0, UINT64_C(1000000000), NULL,
     "Seconds to wait for another rank; 0 is no limit, as in the drop-ins when this is unset."},
    {"REDOP_CHECK", AT(check), SETTING_CHOICE, true, "0", 0, 0, "0|1",
     "Compare every call across ranks on every path, empty calls and shared arguments too."},
    {"REDOP_NODE_ID", AT(node_id), SETTING_TEXT, false, NULL, 0, 0, NULL,
     "Names this rank's node, in place of the boot id. Ranks share memory only within a node."},
    {"REDOP_CPU_ISA", AT(cpu_isa), SETTING_CHOICE, false, "avx512", 0, 0, "portable|avx2|avx512",
     "The widest instructions that CPU folds may use, where the processor has them."},
    {"REDOP_POLICY", AT(policy), SETTING_CHOICE, true, "exact", 0, 0, "exact|fast|off",
     "Built-in ops in the drop-ins: serve all, serve NCCL's only on fused paths, or serve none."},
    {"REDOP_WIRE", AT(wire), SETTING_CHOICE, true, "exact", 0, 0, "exact|int8",
     "In the NCCL drop-in, int8 sends bf16 and f16 sums and averages in half the bytes, with a "
     "loss."},
    {"REDOP_WIRE_GROUP", AT(wire_group), SETTING_CHOICE, true, "auto", 0, 0,
     "auto|1|2|4|8|16|32|64",
     "Ranks whose exact subtotal the int8 wire encodes. auto: 1 on one node, else a node's ranks."},
    {"REDOP_MAP", AT(map), SETTING_PATHS, true, NULL, 0, 0, NULL,
     "Replaces built-in ops in the drop-ins, as in max=max_nan,sum:bf16=/path/op.c."},
    {"REDOP_SHARED_MEMORY", AT(shared_bytes), SETTING_BYTES, false, "16M", 0, 4096 * MIB, NULL,
     "The most shared memory that a process takes for all its MPI communicators together."},
    {"REDOP_GATHER_BYTES", AT(gather_bytes), SETTING_BYTES, true, "16M", 0, UINT64_C(1) << 50, NULL,
     "Where a non-blocking MPI call must gather all inputs, MPI reduces those that are larger."},
    {"REDOP_PLUGINS", AT(plugins), SETTING_PATHS, false, NULL, 0, 0, NULL,
     "Op plugins to load, separated by colons."},
    {"REDOP_CACHE_DIR", AT(cache_dir), SETTING_PATHS, false, NULL, 0, 0, NULL,
     "The folder for compiled ops; by default redop in $XDG_CACHE_HOME or ~/.cache."},
    {"REDOP_PRECOMPILED_DIR", AT(precompiled_dir), SETTING_PATHS, false, NULL, 0, 0, NULL,
     "A read-only cache, made by redop-compile, that is searched first."},
    {"REDOP_NVRTC", AT(nvrtc), SETTING_PATHS, false, NULL, 0, 0, NULL, "The path of libnvrtc."},
    {"REDOP_NCCL", AT(nccl), SETTING_PATHS, false, NULL, 0, 0, NULL,
     "The path of libnccl, for a process that has not loaded one."},
    {"REDOP_CC", AT(cc), SETTING_PATHS, false, NULL, 0, 0, NULL,
     "The C compiler for the CPU form of your own ops; by default cc, gcc or clang."},
    {"REDOP_STATS", AT(stats), SETTING_CHOICE, false, "0", 0, 0, "0|1",
     "Print the calls handled, forwarded and per path on standard error at exit."},
    {"REDOP_LOG", AT(log), SETTING_CHOICE, false, "0", 0, 0, "0|1",
     "Say on standard error which path each communicator chose and why, and what is compiled."},
    {"REDOP_FIRST_EPOCH", AT(first_epoch), SETTING_NUMBER, true, "0", 0, UINT32_MAX, NULL,
     "For tests: where barrier epochs start, so that they wrap early."},
};

const setting_t *setting_at(size_t index) { return index < COUNT_OF(table) ? &table[index] : NULL; }

/* Files of settings, such as Docker's, pass on the spaces, CRs and quotes that a shell removes. */
static char *unwrapped(char *text) {
    while (isspace((unsigned char)*text))
        text++;
    char *end = text + strlen(text);
    while (end > text && isspace((unsigned char)end[-1]))
        end--;
    if (end - text >= 2 && (*text == '"' || *text == '\'') && end[-1] == *text)
        text++, end--;
    *end = '\0';
    return text;
}

static void write_plainly(FILE *out, const setting_t *setting, const char *text) {
    int choice = setting->kind == SETTING_CHOICE ? find_choice(text, setting->choices) : -1;
    if (choice >= 0) {
        const char *word = setting->choices;
        while (choice--)
            word = strchr(word, '|') + 1;
        fwrite(word, 1, strcspn(word, "|"), out);
    } else if (setting->kind == SETTING_PATHS) {
        write_paths(out, text);
    } else {
        fputs(text, out);
    }
}

static int compare_texts(const void *a, const void *b) { return strcmp(a, b); }

/* Takes over `text`. Callers keep what they get, so each distinct text stays for good. */
static const char *intern(char *text) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static void *kept;
    pthread_mutex_lock(&lock);
    char **found = tsearch(text, &kept, compare_texts);
    const char *result = found ? *found : NULL;
    pthread_mutex_unlock(&lock);
    if (result != text)
        free(text);
    return result;
}

static const char *text_of(const setting_t *setting) {
    const char *given = getenv(setting->name), *result = given;
    char *copy = given ? strdup(given) : NULL, *plain = NULL;
    size_t size;
    FILE *out = copy ? open_memstream(&plain, &size) : NULL;
    if (out)
        write_plainly(out, setting, unwrapped(copy));
    if (out && fclose(out) == 0 && strcmp(plain, given) != 0)
        result = intern(plain);
    else
        free(plain);
    free(copy);
    return result && *result ? result : NULL;
}

const char *setting_text(const char *name) {
    for (size_t i = 0; i < COUNT_OF(table); i++)
        if (strcmp(table[i].name, name) == 0)
            return text_of(&table[i]);
    return text_of(&(setting_t){.name = name, .kind = SETTING_TEXT});
}

static redop_status_t parse(const setting_t *setting, const char *text, uint64_t *value) {
    if (setting->kind == SETTING_CHOICE) {
        int choice = find_choice(text, setting->choices);
        *value = (uint64_t)choice;
        return choice >= 0 ? REDOP_OK
                           : FAIL(REDOP_INVALID, "%s is \"%.80s\"; use one of %s", setting->name,
                                  text, setting->choices);
    }
    bool bytes = setting->kind == SETTING_BYTES, seconds = setting->kind == SETTING_SECONDS;
    uint64_t unit = seconds ? 1000 : 1;
    bool parsed = bytes     ? parse_bytes(text, value)
                  : seconds ? parse_milliseconds(text, value)
                            : parse_scaled(text, 1, value);
    if (parsed && *value >= setting->least && *value <= setting->most)
        return REDOP_OK;
    return FAIL(REDOP_INVALID, "%s is \"%.80s\"; use %s from %" PRIu64 " to %" PRIu64,
                setting->name, text,
                bytes     ? "bytes (or K, M, G)"
                : seconds ? "seconds (or ms, min, h)"
                          : "a whole number",
                setting->least / unit, setting->most / unit);
}

static bool is_text(const setting_t *setting) {
    return setting->kind == SETTING_TEXT || setting->kind == SETTING_PATHS;
}

static settings_t defaults;

static void *field_of(settings_t *settings, const setting_t *setting) {
    return (char *)settings + setting->offset;
}

static void read_defaults(void) {
    for (const setting_t *setting = table; setting < table + COUNT_OF(table); setting++)
        if (!is_text(setting))
            parse(setting, setting->fallback, field_of(&defaults, setting));
}

static redop_status_t read_one(settings_t *settings, const setting_t *setting) {
    const char *text = text_of(setting);
    if (is_text(setting))
        *(const char **)field_of(settings, setting) = text;
    return text && !is_text(setting) ? parse(setting, text, field_of(settings, setting)) : REDOP_OK;
}

/* In one pass over the environment, which is long under mpirun: every new communicator reads it. */
redop_status_t settings_read(settings_t *settings) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_defaults);
    *settings = defaults;
    for (char **entry = environ; entry && *entry; entry++) {
        if (**entry != 'R' || strncmp(*entry, "REDOP_", strlen("REDOP_")) != 0)
            continue;
        size_t length = strcspn(*entry, "=");
        for (const setting_t *setting = table; setting < table + COUNT_OF(table); setting++)
            if (strncmp(setting->name, *entry, length) == 0 && !setting->name[length])
                TRY(read_one(settings, setting));
    }
    return REDOP_OK;
}

static uint64_t digest_of(const char *text) {
    return text ? hash_to_64(hash_text(HASH_START, text)) : 0;
}

void settings_shared(const settings_t *settings, uint64_t values[MAX_SHARED_SETTINGS]) {
    memset(values, 0, MAX_SHARED_SETTINGS * sizeof *values);
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        const void *field = (const char *)settings + table[i].offset;
        if (table[i].shared)
            *values++ = is_text(&table[i]) ? digest_of(*(const char *const *)field)
                                           : *(const uint64_t *)field;
    }
}

redop_status_t settings_compare(const uint64_t *of_rank_0, const uint64_t *values, int rank) {
    for (size_t i = 0; i < COUNT_OF(table); i++)
        if (table[i].shared && *of_rank_0++ != *values++)
            return FAIL(REDOP_MISMATCH,
                        "%s differs between rank 0 and rank %d; set it alike on all", table[i].name,
                        rank);
    return REDOP_OK;
}
