#include "handle/map.h"

#include <ctype.h>
#include <inttypes.h>
#include <pthread.h>

#include "base/files.h"
#include "base/hash.h"
#include "base/util.h"
#include "op/text.h"

/* NCCL's ops and MPI's, under redop's names. */
static const char *const replaceable[] = {"sum",       "prod", "min",    "max",   "avg",
                                          "premulsum", "band", "bor",    "bxor",  "land",
                                          "lor",       "lxor", "argmin", "argmax"};

static char *trimmed(char *text) {
    while (isspace((unsigned char)*text))
        text++;
    for (char *end = text + strlen(text); end > text && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    return text;
}

bool is_registered(const char *name) {
    const char *known;
    for (size_t i = 0; redop_op_at(i, &known, NULL); i++)
        if (strcmp(known, name) == 0)
            return true;
    return false;
}

static redop_status_t read_source(map_entry_t *entry, char *text) {
    char *type = text, *from = trimmed(strsep(&type, ":")), known[256] = "";
    entry->one_type = type != NULL;
    if (type)
        TRY(redop_type_from_name(&entry->type, trimmed(type)));
    for (size_t i = 0; i < COUNT_OF(replaceable); i++) {
        list_append(known, sizeof known, replaceable[i]);
        if (strcmp(from, replaceable[i]) == 0) {
            snprintf(entry->from, sizeof entry->from, "%s", from);
            return REDOP_OK;
        }
    }
    return FAIL(REDOP_INVALID, "\"%.80s\" is not an op that can be replaced; those are %s", from,
                known);
}

static bool names_a_file(const char *to) { return strpbrk(to, "./") != NULL; }

static redop_status_t read_target(map_entry_t *entry, const char *to) {
    redop_info_t info = {.size = sizeof info};
    if (names_a_file(to)) {
        /* Named by its path too, so that both drop-ins can read the same map. */
        char stem[32];
        file_stem(stem, sizeof stem, to);
        snprintf(entry->to, sizeof entry->to, "%s-%08" PRIx32, stem,
                 (uint32_t)hash_to_64(hash_text(HASH_START, to)));
        return is_registered(entry->to) ? REDOP_OK : redop_register_file(entry->to, to);
    }
    snprintf(entry->to, sizeof entry->to, "%s", to);
    TRY(redop_describe("sum", REDOP_F32, &info)); /* loads REDOP_PLUGINS */
    if (entry->one_type || !is_registered(to))
        return redop_describe(to, entry->one_type ? entry->type : REDOP_F32, &info);
    return REDOP_OK;
}

static const char *take_entry(char entry[PATH_MAX], const char *text) {
    size_t length = 0;
    for (; *text && (*text != ',' || text[1] == ','); text += *text == ',' ? 2 : 1)
        if (length + 1 < PATH_MAX)
            entry[length++] = *text;
    entry[length] = '\0';
    return text + (*text == ',');
}

static redop_status_t read_entries(op_map_t *map, const char *text) {
    for (map->count = 0; text && *text;) {
        char entry[PATH_MAX] = "";
        text = take_entry(entry, text);
        char *to = trimmed(entry), *from = strsep(&to, "=");
        if (!to && !*from)
            continue;
        if (!to)
            return FAIL(REDOP_INVALID, "\"%.80s\" has no =; write op[:type]=replacement", from);
        if (map->count == MAP_ENTRIES)
            return FAIL(REDOP_INVALID, "it has more than %d entries", MAP_ENTRIES);
        TRY(read_source(&map->entries[map->count], from));
        TRY(read_target(&map->entries[map->count++], trimmed(to)));
    }
    return REDOP_OK;
}

redop_status_t map_read(op_map_t *map, const char *text) {
    redop_status_t status = read_entries(map, text);
    return status == REDOP_OK ? status : FAIL(status, "REDOP_MAP: %s", redop_last_error());
}

/* The next op file that `text` names, inside `entry`; NULL if there is none. */
static const char *next_file(char entry[PATH_MAX], const char **text) {
    while (**text) {
        *text = take_entry(entry, *text);
        char *to = entry;
        strsep(&to, "=");
        if (to && names_a_file(to))
            return trimmed(to);
    }
    return NULL;
}

void map_register_files(const char *text) {
    char entry[PATH_MAX] = "";
    for (const char *file; (file = next_file(entry, &text));)
        read_target(&(map_entry_t){0}, file);
}

/* False if one cannot be read. */
static bool digest_files(hash_t *digest, const char *text) {
    char entry[PATH_MAX] = "";
    *digest = HASH_START;
    for (const char *file; (file = next_file(entry, &text));) {
        blob_t source;
        if (text_from_file(&source, file) != REDOP_OK)
            return false;
        *digest = hash_bytes(*digest, source.bytes, source.size + 1);
        free(source.bytes);
    }
    return true;
}

uint64_t map_files_digest(const char *text) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static hash_t digested_text, digest;
    hash_t this_text = hash_text(HASH_START, text);
    pthread_mutex_lock(&lock);
    if (this_text != digested_text)
        digested_text = digest_files(&digest, text) ? this_text : 0;
    uint64_t result = hash_to_64(digest);
    pthread_mutex_unlock(&lock);
    return result;
}

const char *map_find(const op_map_t *map, const char *from, redop_type_t type) {
    const map_entry_t *general = NULL;
    for (const map_entry_t *entry = map->entries; entry < map->entries + map->count; entry++) {
        if (strcmp(entry->from, from) != 0)
            continue;
        if (entry->one_type && entry->type == type)
            return entry->to;
        general = entry->one_type ? general : entry;
    }
    redop_info_t info = {.size = sizeof info};
    return general && redop_describe(general->to, type, &info) != REDOP_UNSUPPORTED ? general->to
                                                                                    : NULL;
}
