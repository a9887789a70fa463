#include "cuda/wanted.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/cache.h"
#include "base/settings.h"
#include "base/util.h"

static bool path_in(char path[PATH_MAX], const char *folder, const kernel_key_t *key) {
    char name[NAME_MAX];
    hash_t kind =
        hash_bytes(hash_text(HASH_START, key->kind->header), key->numbers, sizeof key->numbers);
    snprintf(name, sizeof name, ".wanted-%s-%s-%d-%" PRIx64, key->variant->definition->name,
             key->variant->type->name, key->ranks, hash_to_64(kind));
    return folder && path_join(path, folder, name);
}

void kernel_note_wanted(const kernel_key_t *key) {
    char folder[PATH_MAX], path[PATH_MAX];
    if (cache_folder(folder) != REDOP_OK || !path_in(path, folder, key))
        return;
    int descriptor = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    if (descriptor >= 0)
        close(descriptor);
}

bool kernel_is_wanted(const kernel_key_t *key) {
    char folder[PATH_MAX], path[PATH_MAX];
    return (path_in(path, setting_text("REDOP_PRECOMPILED_DIR"), key) && !access(path, F_OK)) ||
           (cache_folder(folder) == REDOP_OK && path_in(path, folder, key) && !access(path, F_OK));
}
