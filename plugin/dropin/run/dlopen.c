/* A dlopen may change the global scope, so the objects that are there already are rebound first. */
#include "dropin/run/rebind.h"
#include "dropin/run/shim.h"

typedef void *dlopen_t(const char *path, int mode);

static __attribute__((noinline)) dlopen_t *next_dlopen(void) {
    static _Atomic(dlopen_t *) next;
    if (!next) {
        dlopen_t *function;
        void *found = plain_dlsym(RTLD_NEXT, "dlopen");
        memcpy((void *)&function, (void *)&found, sizeof function);
        next = function;
    }
    return next;
}

/* glibc takes the search path and $ORIGIN from the return address, so the call on must be a jump.
 */
REDOP_API void *dlopen(const char *path, int mode) {
    rebind_new_objects();
    if (mode & RTLD_DEEPBIND)
        note_deep_binding();
    return next_dlopen()(path, mode);
}
