/* A look-up on a library's handle starts at that library, and so passes every preload by. The shim
 * therefore stands in for dlsym. The program still opens whichever library it likes. */
#include "dropin/run/rebind.h"
#include "dropin/run/scopes.h"
#include "dropin/run/shim.h"

#ifdef __x86_64__
#define FIRST_GLIBC "GLIBC_2.2.5"
#else
#define FIRST_GLIBC "GLIBC_2.17"
#endif

typedef void *dlsym_t(void *handle, const char *name);

static dlsym_t *as_function(void *address) {
    dlsym_t *function;
    memcpy((void *)&function, (void *)&address, sizeof function);
    return function;
}

/* Allocators and sanitizers call dlsym before any constructor has run, so this takes no lock. The
 * second look-up finds another preload that stands in for dlsym, if there is one. */
static __attribute__((noinline)) dlsym_t *next_dlsym(void) {
    static _Atomic(dlsym_t *) next;
    if (!next)
        next =
            as_function(as_function(dlvsym(RTLD_NEXT, "dlsym", FIRST_GLIBC))(RTLD_NEXT, "dlsym"));
    return next;
}

/* The volatile prevents a jump, which would start RTLD_NEXT from whoever called into the shim. */
void *plain_dlsym(void *handle, const char *name) {
    void *volatile found = next_dlsym()(handle, name);
    return found;
}

static void *stand_in(const char *name, void *found) {
    void *chosen = is_nccl(name) ? nccl_stand_in(name, found) : mpi_stand_in(name, found);
    dlerror(); /* The program may judge success by this, and our own look-ups may have failed. */
    return chosen;
}

/* In glibc a handle is the object's link map, and the program's stands for the global scope. */
static bool is_program(const void *object) { return object == _r_debug.r_map; }

/* Whether the search would stop at a preload, which says nothing of what the program has loaded. */
static __attribute__((noinline)) bool is_probe(void *handle, const char *name, const void *caller) {
    if (handle == RTLD_NEXT)
        return is_program(object_at(caller)) && !in_global_scope(name);
    return (handle == RTLD_DEFAULT || is_program(handle)) && !is_redop(caller) && preloaded(name) &&
           !in_global_scope(name);
}

/* The last look-up fails, and so leaves the error that the program expects of dlerror. */
static __attribute__((noinline)) void *probe(void *handle, const char *name, const void *caller) {
    void *found = handle == RTLD_DEFAULT ? in_local_scope(object_at(caller), name) : NULL;
    return found ? stand_in(name, found) : in_global_scope(name);
}

static __attribute__((noinline)) void *look_up(void *handle, const char *name, const void *caller) {
    void *found = plain_dlsym(handle, name);
    return !found || is_redop(caller) ? found : stand_in(name, found);
}

/* redop_mpi.py looks in the global scope for the drop-in, which the shim loads privately. */
static __attribute__((noinline)) void *look_up_own(void *handle, const char *name) {
    void *found = mpi_dropin_function(name);
    return found ? found : plain_dlsym(handle, name);
}

/* glibc starts RTLD_NEXT and RTLD_DEFAULT from the return address, so the call on must be a jump.
 */
REDOP_API void *dlsym(void *restrict handle, const char *restrict name) {
    const void *caller = __builtin_return_address(0);
    const bool is_opened = handle != RTLD_NEXT && handle != RTLD_DEFAULT;
    if (is_opened)
        rebind_new_objects();
    if (is_program(handle) && starts_with(name, "redop_mpi_"))
        return look_up_own(handle, name);
    if (is_nccl_or_mpi(name) && is_probe(handle, name, caller))
        return probe(handle, name, caller);
    if (is_nccl_or_mpi(name) && is_opened)
        return look_up(handle, name, caller);
    return next_dlsym()(handle, name);
}
