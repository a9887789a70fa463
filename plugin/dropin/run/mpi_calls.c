/* The MPI drop-in links its MPI, so it cannot be preloaded into every child of a job. The shim
 * exports the same names, and loads the drop-in at the first call, if the program has that MPI. */
#include <limits.h>

#include "base/log.h"
#include "base/util.h"
#include "dropin/mpi/words.h"
#include "dropin/mpi/wrapped.h"
#include "dropin/run/shim.h"
#include "mpi_soname.h"

#define DROPIN "libredop-mpi.so.0"

static char failure[PATH_MAX];
static _Atomic(const char *) obstacle =
    "it is linked statically, or its calls are bound past the preload";

const char *mpi_obstacle(void) { return obstacle; }

static bool defines(void *handle, const void *name) {
    void *found = plain_dlsym(handle, name);
    return found && !in_one_object(found, failure);
}

/* What the program would call without the shim. Python loads libraries out of RTLD_NEXT's sight. */
static void *without_shim(const char *name) {
    void *found = plain_dlsym(RTLD_NEXT, name);
    void *holder = found ? NULL : library_search(defines, name);
    return holder ? plain_dlsym(holder, name) : found;
}

/* Whether it lies in the program's MPI, and the drop-in needs that very library. */
static bool is_in_our_mpi(const void *address) {
    void *mpi = dlopen(MPI_SONAME, RTLD_LAZY | RTLD_NOLOAD);
    return mpi && in_one_object(address, plain_dlsym(mpi, "PMPI_Comm_rank")) &&
           in_one_object(address, without_shim("PMPI_Comm_rank"));
}

/* It is global, so that redop_mpi.py finds it. One that the program has loaded comes first. */
static void *load_dropin(void) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" DROPIN, library_folder());
    void *dropin = dlopen(DROPIN, RTLD_NOW | RTLD_NOLOAD);
    if (!dropin && !(dropin = dlopen(path, RTLD_NOW | RTLD_GLOBAL))) {
        snprintf(failure, sizeof failure, "%s", dlerror());
        obstacle = failure;
    }
    return dropin;
}

#define INNER_NAME(prefix, name, ...) "P" #prefix "_" #name,

static bool is_wrapped(const char *inner) {
    static const char *const names[] = {EACH_WRAPPED(INNER_NAME)};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(inner, names[i]) == 0)
            return true;
    return false;
}

/* The drop-in works behind the PMPI_ names, so a profiler that has the MPI_ one still comes first.
 */
void *mpi_stand_in(const char *name, void *found) {
    char inner[64];
    snprintf(inner, sizeof inner, "%s%s", name[0] == 'P' ? "" : "P", name);
    if (!is_wrapped(inner))
        return found;
    if (!is_in_our_mpi(without_shim("PMPI_Comm_rank")))
        obstacle = "redop was built for " MPI_SONAME "; build it against the program's MPI";
    void *dropin = is_in_our_mpi(found) ? load_dropin() : NULL;
    return dropin ? plain_dlsym(dropin, inner) : found;
}

static int no_mpi(void) {
    say("the program has called MPI, and has loaded none");
    return MPI_ERR_OTHER;
}

static function_t *target_of(const char *name) {
    void *found = without_shim(name), *chosen = found ? mpi_stand_in(name, found) : NULL;
    function_t *target = (function_t *)no_mpi;
    if (chosen)
        memcpy((void *)&target, (void *)&chosen, sizeof target);
    return target;
}

// clang-format off
#define EXPORT_ONE(symbol, function, count) \
    REDOP_API int function PARAMETERS(count) __asm__(symbol); \
    int function PARAMETERS(count) { \
        static _Atomic(function_t *) target; \
        if (!target) \
            target = target_of(symbol); \
        return ((int (*) PARAMETERS(count))target)(WORDS_##count()); \
    }
#define EXPORT(prefix, name, count, ...) \
    EXPORT_ONE(#prefix "_" #name, outer_##name, count) \
    EXPORT_ONE("P" #prefix "_" #name, inner_##name, count)
// clang-format on

EACH_WRAPPED(EXPORT)
