#include "tools/run/environment.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/library.h"
#include "base/util.h"

redop_status_t set_joined(const char *name, const char *first, char separator, const char *second) {
    char *both = NULL;
    if (second && *second && asprintf(&both, "%s%c%s", first, separator, second) < 0)
        return FAIL_NO_MEMORY();
    const int failed = setenv(name, both ? both : first, 1);
    free(both);
    return failed ? FAIL_NO_MEMORY() : REDOP_OK;
}

/* LD_PRELOAD splits at spaces and colons, expands dollars, and has no way to quote them. */
static bool can_be_preloaded(const char *path) { return !strpbrk(path, " :$"); }

/* The link outlasts this process, because the job's children load through it. */
static redop_status_t link_to(char link[PATH_MAX], const char *folder) {
    const char *temporary = getenv("TMPDIR");
    if (!temporary || *temporary != '/' || !can_be_preloaded(temporary))
        temporary = "/tmp";
    char links[PATH_MAX - NAME_MAX];
    snprintf(links, sizeof links, "%s/redop-run-%u", temporary, geteuid());
    snprintf(link, PATH_MAX, "%s/%016" PRIx64, links, hash_to_64(hash_text(HASH_START, folder)));
    struct stat about;
    if ((mkdir(links, 0700) != 0 && errno != EEXIST) || lstat(links, &about) != 0)
        return FAIL(REDOP_SYSTEM,
                    "LD_PRELOAD cannot name \"%s\", and %s cannot be made to hold a "
                    "link to it: %s",
                    folder, links, strerror(errno));
    /* Whoever can write there can run code as this user. */
    if (about.st_uid != geteuid() || (about.st_mode & (S_IWGRP | S_IWOTH)))
        return FAIL(REDOP_SYSTEM, "others can write to %s; remove it, or set TMPDIR", links);
    if (symlink(folder, link) != 0 && errno != EEXIST)
        return FAIL(REDOP_SYSTEM, "cannot make the link %s: %s", link, strerror(errno));
    return REDOP_OK;
}

/* The loader only warns of a preload that is missing, and runs the job without it. */
static redop_status_t preload(const char *folder, const char *file) {
    char path[PATH_MAX + NAME_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, file);
    if (access(path, R_OK) != 0)
        return FAIL(REDOP_MISSING, "cannot read %s: %s; install redop again", path,
                    strerror(errno));
    return set_joined("LD_PRELOAD", path, ':', getenv("LD_PRELOAD"));
}

redop_status_t preload_libraries(void) {
    const char *folder = library_folder();
    char link[PATH_MAX];
    if (!can_be_preloaded(folder)) {
        TRY(link_to(link, folder));
        folder = link;
    }
    /* Each goes in front. The shim follows the drop-in, so that any NCCL behind it is the
     * program's. libredop.so is named so that LD_LIBRARY_PATH cannot supply another. */
    TRY(preload(folder, "libredop.so.0"));
    TRY(preload(folder, "libredop-shim.so"));
    TRY(preload(folder, "libredop-nccl.so.0"));
    /* A child built with ASan would refuse to start behind a preload, though ours has no malloc. */
    return set_joined("ASAN_OPTIONS", "verify_asan_link_order=0", ':', getenv("ASAN_OPTIONS"));
}
