#include "dropin/run/our_mpi.h"

#include <limits.h>

#include "base/util.h"
#include "dropin/mpi/wrapped.h"
#include "dropin/run/scopes.h"
#include "dropin/run/shim.h"
#include "mpi_soname.h"

#define DROPIN "libredop-mpi.so.0"

static char failure[PATH_MAX];
static _Atomic(const char *) obstacle =
    "it is linked statically, or its calls are bound past the preload";

const char *mpi_obstacle(void) { return obstacle; }

bool is_in_our_mpi(const void *address) {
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

void *in_our_mpi(const char *name) { return in_loaded_library(MPI_SONAME, name); }
