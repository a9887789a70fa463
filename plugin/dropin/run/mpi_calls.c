/* The MPI drop-in links its MPI, so it cannot be preloaded into every child of a job. The shim
 * exports the same names, and loads the drop-in at the first call, if the program has that MPI. */
#include <limits.h>

#include "base/log.h"
#include "base/util.h"
#include "dropin/mpi/words.h"
#include "dropin/mpi/wrapped.h"
#include "dropin/run/rebind.h"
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

/* Each name has its export, and a private entry for callers that are known to have our MPI. */
typedef struct {
    const char *name;
    function_t *entry;
    _Atomic(function_t *) entry_target, export_target;
    _Atomic(function_t *) final_target; /* export_target, if it came with the program */
    _Atomic(void *) late_binding;
} wrapped_t;

static function_t *stand_in(const char *name, void *found) {
    function_t *target = (function_t *)no_mpi;
    void *chosen = found ? mpi_stand_in(name, found) : NULL;
    if (chosen)
        memcpy((void *)&target, (void *)&chosen, sizeof target);
    return target;
}

/* A failure is not kept, since the program may load an MPI yet. */
static function_t *bind_entry(wrapped_t *wrapped) {
    void *found = in_our_mpi(wrapped->name);
    function_t *target = stand_in(wrapped->name, found);
    if (found)
        wrapped->entry_target = target;
    return target;
}

/* A tail call hides the caller, which is then taken to be the last object that was bound late. */
static void *in_callers_mpi(const wrapped_t *wrapped, const void *caller) {
    void *late = wrapped->late_binding;
    void *own = late ? binding_of(caller, wrapped->name) : NULL;
    if (own || !late)
        return own;
    return object_of(late).dli_saddr == late ? late : NULL; /* It may have been closed. */
}

static function_t *bind_export(wrapped_t *wrapped, const void *caller) {
    rebind_new_objects();
    void *found = in_callers_mpi(wrapped, caller);
    if (found)
        return stand_in(wrapped->name, found);
    if (wrapped->export_target)
        return wrapped->export_target;
    found = in_any_mpi(wrapped->name);
    function_t *target = stand_in(wrapped->name, found);
    if (found)
        wrapped->export_target = target;
    if (found && is_initial(object_at(found)) && found == in_global_scope(wrapped->name))
        wrapped->final_target = target;
    return target;
}

// clang-format off
#define FORWARD(function, count, kept, bind) \
    int function PARAMETERS(count) { \
        function_t *target = kept; \
        return ((int (*) PARAMETERS(count))(target ? target : (bind)))(WORDS_##count()); \
    }
#define DEFINE_ONE(symbol, function, count) \
    REDOP_API int function PARAMETERS(count) __asm__(symbol); \
    static int function##_entry PARAMETERS(count); \
    static wrapped_t function##_state = {.name = symbol, .entry = (function_t *)function##_entry}; \
    FORWARD(function, count, function##_state.final_target, \
            bind_export(&function##_state, __builtin_return_address(0))) \
    static FORWARD(function##_entry, count, function##_state.entry_target, \
                   bind_entry(&function##_state))
#define DEFINE(prefix, name, count, ...) \
    DEFINE_ONE(#prefix "_" #name, outer_##name, count) \
    DEFINE_ONE("P" #prefix "_" #name, inner_##name, count)
#define STATES(prefix, name, ...) &outer_##name##_state, &inner_##name##_state,
// clang-format on

EACH_WRAPPED(DEFINE)

static wrapped_t *wrapped_named(const char *name) {
    static wrapped_t *const all[] = {EACH_WRAPPED(STATES)};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (strcmp(name, all[i]->name) == 0)
            return all[i];
    return NULL;
}

void *mpi_entry(const char *name, void *found) {
    const wrapped_t *wrapped = wrapped_named(name);
    if (wrapped && is_in_our_mpi(found))
        memcpy((void *)&found, (const void *)&wrapped->entry, sizeof found);
    return found;
}

void mpi_note_late_binding(const char *name, void *found) {
    wrapped_t *wrapped = wrapped_named(name);
    if (wrapped)
        wrapped->late_binding = found;
}
