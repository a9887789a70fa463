/* A look-up on a library's handle starts at that library, and so passes every preload by. The shim
 * therefore stands in for dlsym. The program still opens whichever library it likes. */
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

void *plain_dlsym(void *handle, const char *name) { return next_dlsym()(handle, name); }

static __attribute__((noinline)) void *look_up(void *handle, const char *name, const void *caller) {
    void *found = plain_dlsym(handle, name);
    const char *asker = object_of(caller).dli_fname;
    if (!found || (asker && starts_with(basename(asker), "libredop")))
        return found;
    void *chosen = name[0] == 'n' ? nccl_stand_in(name, found) : mpi_stand_in(name, found);
    dlerror(); /* The program may judge success by this, and our own look-ups may have failed. */
    return chosen;
}

/* glibc starts RTLD_NEXT and RTLD_DEFAULT from the return address, so the call on must be a jump.
 */
REDOP_API void *dlsym(void *restrict handle, const char *restrict name) {
    if (handle != RTLD_NEXT && handle != RTLD_DEFAULT &&
        (starts_with(name, "nccl") || starts_with(name, "MPI") || starts_with(name, "PMPI")))
        return look_up(handle, name, __builtin_return_address(0));
    return next_dlsym()(handle, name);
}
