/* The exported names. Fortran's bindings and profilers call PMPI_NAME, so that is where the work is
 * done. MPI_NAME goes there too, by way of a profiler if one is loaded behind this library.
 *
 * Under another MPI than its own, the library passes every call on. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "dropin/mpi/real.h"
#include "dropin/mpi/words.h"

typedef struct {
    function_t *outer, *inner; /* what MPI_NAME and PMPI_NAME call */
} targets_t;

#define DECLARE_TARGETS(prefix, name, ...) static targets_t targets_of_##name;
EACH_WRAPPED(DECLARE_TARGETS)

static void bind_one(targets_t *targets, const void *real_one, const char *name, function_t *own) {
    void *mpis, *next = dlsym(RTLD_NEXT, name);
    memcpy(&mpis, real_one, sizeof mpis);
    targets->inner = own;
    if (mpi_is_foreign())
        memcpy(&targets->inner, &mpis, sizeof mpis);
    targets->outer = targets->inner;
    if (next != mpis && object_of(next).dli_fbase != object_of(mpis).dli_fbase)
        memcpy(&targets->outer, &next, sizeof next);
}

static atomic_bool bound;

static void bind_all(void) {
    real_bind();
#define BIND(prefix, name, ...)                                                                    \
    bind_one(&targets_of_##name, &real.name, #prefix "_" #name, (function_t *)own_##name);
    EACH_WRAPPED(BIND)
    atomic_store(&bound, true);
}

/* Not in a constructor, since another library's may start MPI before ours has run. */
static inline void bind_once(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!atomic_load_explicit(&bound, memory_order_acquire))
        pthread_once(&once, bind_all);
}

// clang-format off
#define EXPORT_ONE(symbol, name, count, target) \
    __attribute__((visibility("default"))) int target##_##name PARAMETERS(count) __asm__(symbol); \
    int target##_##name PARAMETERS(count) { \
        bind_once(); \
        return ((int (*) PARAMETERS(count))targets_of_##name.target)(WORDS_##count()); \
    }
#define EXPORT(prefix, name, count, ...) \
    EXPORT_ONE(#prefix "_" #name, name, count, outer) \
    EXPORT_ONE("P" #prefix "_" #name, name, count, inner)
// clang-format on

EACH_WRAPPED(EXPORT)
