/* The REDOP_* variables. settings.c has the one table, with defaults and help. */
#ifndef REDOP_BASE_SETTINGS_H
#define REDOP_BASE_SETTINGS_H

#include <redop/redop.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/private.h"

enum { PATH_AUTO, PATH_PEER, PATH_PCIE, PATH_NCCL };
enum { CPU_FOLD_OFF, CPU_FOLD_ON, CPU_FOLD_AUTO };
enum { MULTIMEM_OFF, MULTIMEM_ON, MULTIMEM_STAND_IN };
enum { POLICY_EXACT, POLICY_FAST, POLICY_OFF };
enum { WIRE_EXACT, WIRE_INT8 };

/* Text is as setting_text gives it. */
typedef struct {
    uint64_t max_ctas, path, one_shot_bytes, scratch_bytes, timeout_ms, first_epoch;
    uint64_t multimem, cpu_isa, stats, log, policy, check, shared_bytes, gather_bytes;
    uint64_t cpu_fold, pinned_bytes, wire, wire_group;
    const char *node_id, *cache_dir, *precompiled_dir, *plugins, *nvrtc, *nccl, *cc, *map;
} settings_t;

/* The group size that REDOP_WIRE_GROUP asks for, or `otherwise`. */
static inline int settings_wire_group(const settings_t *settings, int otherwise) {
    return settings->wire_group ? 1 << (settings->wire_group - 1) : otherwise;
}

typedef enum {
    SETTING_NUMBER,
    SETTING_BYTES,
    SETTING_SECONDS,
    SETTING_CHOICE,
    SETTING_TEXT,
    SETTING_PATHS /* text in which a path may start with ~ */
} setting_kind_t;

typedef struct {
    const char *name;
    size_t offset;
    setting_kind_t kind;
    bool shared; /* all ranks of a communicator must agree */
    const char *fallback;
    uint64_t least, most;
    const char *choices; /* separated by | */
    const char *help;
} setting_t;

enum { MAX_SHARED_SETTINGS = 14 };

/* NULL past the last. */
const setting_t *setting_at(size_t index);

/* A variable without the spaces and quotes round it, or NULL if that leaves nothing. Of redop's
 * own, a choice is spelt as in the table ("1" for "yes") and a path has its ~ expanded. The text is
 * valid until the variable changes. */
const char *setting_text(const char *name) FOR_DROPINS(setting_text);

/* Reads the environment as it is now. */
redop_status_t settings_read(settings_t *settings) FOR_DROPINS(settings_read);

/* The values that ranks compare, and the error that names the first to differ. */
void settings_shared(const settings_t *settings, uint64_t values[MAX_SHARED_SETTINGS])
    FOR_DROPINS(settings_shared);
redop_status_t settings_compare(const uint64_t *of_rank_0, const uint64_t *values, int rank)
    FOR_DROPINS(settings_compare);

/* A decimal number, with a fraction or not, times `unit`; or a size such as 64K, 1.5GiB or 8MB, all
 * binary. False unless all of the text is used and the result fits. */
bool parse_scaled(const char *text, uint64_t unit, uint64_t *value);
bool parse_bytes(const char *text, uint64_t *value);

#endif
