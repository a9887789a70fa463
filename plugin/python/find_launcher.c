/* The wheel's redop-run command, which becomes the launcher inside the package. It is not a script,
 * because pip starts a script through sh if Python's path is long or has a space, and sh drops the
 * variables whose names it does not like. */
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Where installers put the package, from the folder of commands. The last is for pip --target. */
#define PLACES "/../{lib{,64}/{python,pypy}*/{site,dist}-packages,.}/redop/redop-run"

enum { OWN_FAILURE = 125 };

static int fail(const char *what, const char *path, const char *cause) {
    fprintf(stderr, "redop-run: cannot %s %s: %s\n", what, path, cause);
    return OWN_FAILURE;
}

/* Several Pythons may share one folder of commands, and the latest install has written this one. */
static const char *latest(const glob_t *found) {
    const char *chosen = found->gl_pathv[0];
    time_t when = 0;
    for (size_t i = 0; i < found->gl_pathc; i++) {
        struct stat about;
        if (stat(found->gl_pathv[i], &about) == 0 && about.st_mtime > when) {
            chosen = found->gl_pathv[i];
            when = about.st_mtime;
        }
    }
    return chosen;
}

int main(int argc, char **argv) {
    (void)argc;
    char folder[PATH_MAX] = "", pattern[2 * sizeof folder + sizeof PLACES], *end = pattern;
    if (readlink("/proc/self/exe", folder, sizeof folder - 1) < 0)
        return fail("read", "/proc/self/exe", strerror(errno));
    *strrchr(folder, '/') = '\0';
    for (const char *letter = folder; *letter; *end++ = *letter++)
        if (strchr("\\*?[]{},", *letter))
            *end++ = '\\';
    memcpy(end, PLACES, sizeof PLACES);

    glob_t found;
    if (glob(pattern, GLOB_BRACE, NULL, &found) != 0)
        return fail("find the redop package from", folder, "install redop again");
    const char *launcher = latest(&found);
    execv(launcher, argv);
    return fail("run", launcher, strerror(errno));
}
