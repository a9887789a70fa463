/* The MPI drop-in links its MPI, so it cannot be preloaded into every child of a job. The shim
 * exports the same names, and loads the drop-in at the first call, if the program has that MPI. */
#include <limits.h>

#include "base/log.h"
#include "base/settings.h"
#include "base/util.h"
#include "dropin/mpi/words.h"
#include "dropin/mpi/wrapped.h"
#include "dropin/run/scopes.h"
#include "dropin/run/shim.h"
#include "mpi_soname.h"

#define DROPIN "libredop-mpi.so.0"

static char failure[PATH_MAX];
static _Atomic(const char *) obstacle =
    "it is linked statically, or its calls are bound past the preload";

const char *mpi_obstacle(void) { return obstacle; }

/* Whether it lies in the very library that the drop-in needs. */
static bool is_in_our_mpi(const void *address) {
    const object_t *ours = object_named(MPI_SONAME);
    if (!ours)
        obstacle = "redop was built for " MPI_SONAME "; build it against the program's MPI";
    return ours && object_at(address) == ours;
}

/* The drop-in's own calls would go to another MPI that is in the global scope. */
static bool dropin_would_reach_our_mpi(void) {
    const void *global = in_global_scope("PMPI_Comm_rank");
    if (!global || is_in_our_mpi(global))
        return true;
    obstacle = "another MPI comes before it in the global scope";
    return false;
}

static void mention_unused_wire(void) {
    static atomic_flag said = ATOMIC_FLAG_INIT;
    settings_t settings;
    if (!atomic_flag_test_and_set(&said) && settings_read(&settings) == REDOP_OK &&
        settings.wire != WIRE_EXACT)
        say("REDOP_WIRE has no effect on MPI's reductions, which stay exact");
}

/* It is private, or it would make its MPI global, which would capture the calls of libraries that
 * come later with another. One that the program has loaded comes first. */
static void *load_dropin(void) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" DROPIN, library_folder());
    void *dropin = dlopen(DROPIN, RTLD_NOW | RTLD_NOLOAD);
    if (!dropin && !(dropin = dlopen(path, RTLD_NOW | RTLD_LOCAL))) {
        snprintf(failure, sizeof failure, "%s", dlerror());
        obstacle = failure;
    }
    if (dropin)
        mention_unused_wire();
    return dropin;
}

static void *in_loaded_library(const char *soname, const char *name) {
    void *library = dlopen(soname, RTLD_LAZY | RTLD_NOLOAD);
    return library ? plain_dlsym(library, name) : NULL;
}

void *mpi_dropin_function(const char *name) { return in_loaded_library(DROPIN, name); }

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
    const bool can_serve =
        is_wrapped(inner) && is_in_our_mpi(found) && dropin_would_reach_our_mpi();
    void *dropin = can_serve ? load_dropin() : NULL;
    return dropin ? plain_dlsym(dropin, inner) : found;
}

static void *in_our_mpi(const char *name) { return in_loaded_library(MPI_SONAME, name); }

static bool defines(void *handle, const void *name) {
    void *found = plain_dlsym(handle, name);
    return found && !in_one_object(found, failure);
}

/* For the callers that rebind.c has left with an exported name. */
static void *in_any_mpi(const char *name) {
    void *found = in_global_scope(name);
    found = found ? found : in_our_mpi(name);
    void *holder = found ? NULL : library_search(defines, name);
    return holder ? plain_dlsym(holder, name) : found;
}

static int no_mpi(void) {
    say("the program has called MPI, and has loaded none");
    return MPI_ERR_OTHER;
}

/* A failure is not kept, since the program may load an MPI yet. */
static function_t *bind_target(_Atomic(function_t *) *kept, const char *name, void *found) {
    if (!found)
        return (function_t *)no_mpi;
    function_t *target;
    void *chosen = mpi_stand_in(name, found);
    memcpy((void *)&target, (void *)&chosen, sizeof target);
    *kept = target;
    return target;
}

/* Each name has its export, and a private entry for callers that are known to have our MPI. */
// clang-format off
#define FORWARD(function, symbol, count, find) \
    int function PARAMETERS(count) { \
        static _Atomic(function_t *) kept; \
        function_t *target = kept; \
        if (!target) \
            target = bind_target(&kept, symbol, find(symbol)); \
        return ((int (*) PARAMETERS(count))target)(WORDS_##count()); \
    }
#define DEFINE_ONE(symbol, function, count) \
    REDOP_API int function PARAMETERS(count) __asm__(symbol); \
    FORWARD(function, symbol, count, in_any_mpi) \
    static FORWARD(function##_entry, symbol, count, in_our_mpi)
#define DEFINE(prefix, name, count, ...) \
    DEFINE_ONE(#prefix "_" #name, outer_##name, count) \
    DEFINE_ONE("P" #prefix "_" #name, inner_##name, count)
#define ENTRIES(prefix, name, ...) \
    {#prefix "_" #name, (function_t *)outer_##name##_entry}, \
    {"P" #prefix "_" #name, (function_t *)inner_##name##_entry},
// clang-format on

EACH_WRAPPED(DEFINE)

void *mpi_entry(const char *name, void *found) {
    static const struct {
        const char *name;
        function_t *function;
    } entries[] = {EACH_WRAPPED(ENTRIES)};
    for (size_t i = 0; i < COUNT_OF(entries); i++)
        if (strcmp(name, entries[i].name) == 0 && is_in_our_mpi(found))
            memcpy((void *)&found, (const void *)&entries[i].function, sizeof found);
    return found;
}
