/* redop-run: sets up the environment that takes a job's reductions to redop, and becomes the job.
 */
#include <errno.h>
#include <getopt.h>
#include <unistd.h>

#include "base/log.h"
#include "base/settings.h"
#include "base/util.h"
#include "handle/map.h"
#include "tools/run/environment.h"
#include "tools/run/static_program.h"

static const char usage[] =
    "usage: redop-run [options] [--] COMMAND [ARGUMENT...]\n"
    "Runs COMMAND and its children with their NCCL and MPI reductions served by redop.\n"
    "  --wire exact|int8        how NCCL's floats travel; MPI's stay exact (REDOP_WIRE)\n"
    "  --map OP[:TYPE]=OTHER    replace a built-in op; may be repeated (REDOP_MAP)\n"
    "  --policy exact|fast|off  which built-in ops are served (REDOP_POLICY)\n"
    "  --stats                  count each process's calls, and print that at exit (REDOP_STATS)\n"
    "  --log                    say which paths are taken, and why (REDOP_LOG)\n"
    "  --version, --help\n";

/* As in env and the shells. */
enum { OWN_FAILURE = 125, CANNOT_RUN = 126, NOT_FOUND = 127 };

static redop_status_t set(const char *name, const char *option, const char *value) {
    if (!*value || *value == '-')
        return FAIL(REDOP_INVALID, "--%s needs a value", option);
    return setenv(name, value, 1) == 0 ? REDOP_OK : FAIL_NO_MEMORY();
}

static redop_status_t read_options(int argc, char **argv, bool *has_map) {
    static const struct option options[] = {{"wire", 1, NULL, 'w'},   {"map", 1, NULL, 'm'},
                                            {"policy", 1, NULL, 'p'}, {"stats", 0, NULL, 's'},
                                            {"log", 0, NULL, 'l'},    {"version", 0, NULL, 'v'},
                                            {"help", 0, NULL, 'h'},   {0}};
    for (int letter; (letter = getopt_long(argc, argv, "+h", options, NULL)) != -1;) {
        if (letter == 'h')
            exit(fputs(usage, stdout) < 0);
        else if (letter == 'v')
            exit(printf("redop %s\n", redop_version()) < 0);
        else if (letter == 'w')
            TRY(set("REDOP_WIRE", "wire", optarg));
        else if (letter == 'p')
            TRY(set("REDOP_POLICY", "policy", optarg));
        else if (letter == 's')
            TRY(set("REDOP_STATS", "stats", "1"));
        else if (letter == 'l')
            TRY(set("REDOP_LOG", "log", "1"));
        else if (letter == 'm' && *has_map)
            TRY(set_joined("REDOP_MAP", getenv("REDOP_MAP"), ',', optarg));
        else if (letter == 'm')
            TRY(set("REDOP_MAP", "map", optarg));
        else
            return FAIL(REDOP_INVALID, "see redop-run --help");
        *has_map |= letter == 'm';
    }
    return optind < argc ? REDOP_OK : FAIL(REDOP_INVALID, "give a command; see redop-run --help");
}

/* A bad setting ends the job here, and not minutes later at its first communicator. */
static redop_status_t prepare(int argc, char **argv) {
    settings_t settings;
    op_map_t map;
    bool has_map = false;
    TRY(read_options(argc, argv, &has_map));
    TRY(settings_read(&settings));
    /* An inherited REDOP_MAP is left to the job, since it may name an op that the job registers. */
    TRY(map_read(&map, has_map ? settings.map : NULL));
    return preload_libraries();
}

int main(int argc, char **argv) {
    if (prepare(argc, argv) != REDOP_OK) {
        fprintf(stderr, "redop-run: %s\n", redop_last_error());
        return OWN_FAILURE;
    }
    char **command = argv + optind;
    const char *library = library_in_static_program(*command);
    if (library)
        say("the %s of %s is not served: the whole program is linked statically", library,
            *command);
    execvp(*command, command);
    const int cause = errno;
    fprintf(stderr, "redop-run: cannot run %s: %s\n", *command, strerror(cause));
    return cause == ENOENT ? NOT_FOUND : CANNOT_RUN;
}
