/* The MPI drop-in links its MPI, so it cannot be preloaded into every child of a job. The shim
 * exports the same names, and finds where they lead at the first call. */
#include <stdlib.h>

#include "base/log.h"
#include "base/util.h"
#include "dropin/mpi/words.h"
#include "dropin/mpi/wrapped.h"
#include "dropin/run/our_mpi.h"
#include "dropin/run/rebind.h"
#include "dropin/run/scopes.h"
#include "dropin/run/shim.h"

static bool defines(void *handle, const void *name) {
    void *found = plain_dlsym(handle, name);
    return found && !is_redop(found);
}

/* For the callers that rebind.c has left with an exported name. */
static void *in_any_mpi(const char *name) {
    void *found = in_global_scope(name);
    found = found ? found : in_our_mpi(name);
    void *holder = found ? NULL : library_search(defines, name);
    return holder ? plain_dlsym(holder, name) : found;
}

/* MPI's errors are fatal by default, so a program would ignore a code and use an unwritten result.
 */
static int no_mpi(void) {
    say("the program has called MPI, and has loaded none");
    abort();
}

/* Each name has its export, and a private entry for callers that are known to have our MPI. */
typedef struct {
    const char *name;
    function_t *entry;
    _Atomic(function_t *) entry_target, export_target;
    _Atomic(function_t *) final_target; /* export_target, if it came with the program */
    /* Of the objects that were bound late: the last one's function, and the last that may have been
     * copied. */
    _Atomic(void *) late, copied;
    _Atomic unsigned times_late;
    atomic_bool copies_differ;
} wrapped_t;

static function_t *stand_in(const char *name, void *found) {
    function_t *target = (function_t *)no_mpi;
    void *chosen = found ? mpi_stand_in(name, found) : NULL;
    if (chosen)
        memcpy((void *)&target, (void *)&chosen, sizeof target);
    return target;
}

static void keep_export(wrapped_t *wrapped, void *found) {
    keep_loaded(found);
    wrapped->export_target = stand_in(wrapped->name, found);
    if (is_initial(object_at(found)) && found == in_global_scope(wrapped->name))
        wrapped->final_target = wrapped->export_target;
}

static void bind_the_rest(void);

/* A failure is not kept, since the program may load an MPI yet. */
static function_t *bind_entry(wrapped_t *wrapped) {
    void *found = in_our_mpi(wrapped->name);
    if (!found)
        return (function_t *)no_mpi;
    wrapped->entry_target = stand_in(wrapped->name, found);
    bind_the_rest();
    return wrapped->entry_target;
}

static int unknown_mpi(void) {
    say("a saved pointer to an MPI function was called, and it may belong to either of two MPIs; "
        "link without -pg and -nostartfiles");
    abort();
}

/* A tail call hides its caller. That is then an object which this very call has had rebound, or
 * else one that has kept a pointer. */
static function_t *late_target(const wrapped_t *wrapped, const void *caller, bool has_rebound) {
    void *found = binding_of(caller, wrapped->name);
    if (found)
        return stand_in(wrapped->name, found);
    void *copied = wrapped->copied, *late = wrapped->late;
    if (wrapped->copies_differ || (has_rebound && copied && copied != late))
        return (function_t *)unknown_mpi;
    found = copied ? copied : late;
    const bool is_loaded = object_of(found).dli_saddr == found;
    return is_loaded ? stand_in(wrapped->name, found) : NULL;
}

static function_t *bind_export(wrapped_t *wrapped, const void *caller) {
    const unsigned times_late = wrapped->times_late;
    rebind_before_call();
    function_t *target =
        wrapped->late ? late_target(wrapped, caller, wrapped->times_late != times_late) : NULL;
    if (target || (target = wrapped->export_target))
        return target;
    void *found = in_any_mpi(wrapped->name);
    if (!found)
        return (function_t *)no_mpi;
    keep_export(wrapped, found);
    bind_the_rest();
    return wrapped->export_target;
}

// clang-format off
#define FORWARD(function, count, kept, bind) \
    int function PARAMETERS(count) { \
        function_t *target = (kept); \
        return ((int (*) PARAMETERS(count))(target ? target : (bind)))(WORDS_##count()); \
    }
#define DEFINE_ONE(symbol, function, count) \
    REDOP_API int function PARAMETERS(count) __asm__(symbol); \
    static int function##_entry PARAMETERS(count); \
    static wrapped_t function##_state = {.name = (symbol), \
                                         .entry = (function_t *)function##_entry}; \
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

static wrapped_t *const all[] = {EACH_WRAPPED(STATES)};

/* A look-up in a later call would erase dlerror, and wait for a dlopen whose constructor may be
 * waiting for that call. This loads no drop-in that a call has not asked for. */
static void bind_the_rest(void) {
    const bool serves = mpi_dropin_function("PMPI_Allreduce") != NULL;
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        wrapped_t *wrapped = all[i];
        void *ours = serves && !wrapped->entry_target ? in_our_mpi(wrapped->name) : NULL;
        void *global = wrapped->export_target ? NULL : in_global_scope(wrapped->name);
        if (ours)
            wrapped->entry_target = stand_in(wrapped->name, ours);
        if (global && (serves || !is_in_our_mpi(global)))
            keep_export(wrapped, global);
    }
    dlerror(); /* An older MPI lacks some of the names. */
}

static wrapped_t *wrapped_named(const char *name) {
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

void mpi_note_late_binding(const char *name, void *found, bool takes_address) {
    wrapped_t *wrapped = wrapped_named(name);
    if (!wrapped)
        return;
    wrapped->late = found;
    wrapped->times_late++;
    const void *earlier = takes_address ? atomic_exchange(&wrapped->copied, found) : NULL;
    if (earlier && earlier != found)
        wrapped->copies_differ = true;
}
