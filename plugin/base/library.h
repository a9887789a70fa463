/* Binding to libraries at run time, so that libredop.so loads without them. */
#ifndef REDOP_BASE_LIBRARY_H
#define REDOP_BASE_LIBRARY_H

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/error.h"

typedef struct {
    const char *name;
    void *slot; /* the address of a function pointer */
    bool optional;
} symbol_t;

redop_status_t library_bind(void *handle, const char *what, const symbol_t *symbols, size_t count)
    FOR_DROPINS(library_bind);

/* dlopen of a file in a folder, or NULL. */
void *library_open_in(const char *folder, const char *file);

/* The folder that holds libredop.so, and what is installed beside it. */
const char *library_folder(void) FOR_DROPINS(library_folder);

/* Runs a loader until it has succeeded once. A failure is not remembered: the program may load the
 * library, or mend a setting, and try again. */
typedef struct {
    atomic_bool done;
    pthread_mutex_t lock;
} load_once_t;
#define LOAD_ONCE_INIT                                                                             \
    { false, PTHREAD_MUTEX_INITIALIZER }

redop_status_t load_once_slowly(load_once_t *once, redop_status_t (*load)(void))
    FOR_DROPINS(load_once_slowly);

static inline redop_status_t load_once(load_once_t *once, redop_status_t (*load)(void)) {
    return atomic_load_explicit(&once->done, memory_order_acquire) ? REDOP_OK
                                                                   : load_once_slowly(once, load);
}

/* The path of a loaded object whose file name starts with `prefix`, or NULL. */
const char *library_loaded(const char *prefix) FOR_DROPINS(library_loaded);

/* A handle to the first loaded object that suits, private ones included; or NULL. */
void *library_search(bool (*suits)(void *handle, const void *data), const void *data)
    FOR_DROPINS(library_search);

static inline Dl_info object_of(const void *address) {
    Dl_info info = {0};
    dladdr(address, &info);
    return info;
}

#endif
