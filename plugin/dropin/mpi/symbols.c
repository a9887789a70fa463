/* The exported names. Fortran's bindings and profilers call PMPI_NAME, so that is where the work is
 * done. MPI_NAME goes there too, by way of a profiler if one is loaded behind this library.
 *
 * Under another MPI than its own, the library passes every call on. Handles differ in width between
 * MPIs, so the names here take each argument as a whole machine word. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

#include "dropin/mpi/real.h"

typedef void function_t(void);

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
#define WORDS_0(type)
#define WORDS_1(type) type a
#define WORDS_2(type) WORDS_1(type), type b
#define WORDS_3(type) WORDS_2(type), type c
#define WORDS_4(type) WORDS_3(type), type d
#define WORDS_5(type) WORDS_4(type), type e
#define WORDS_6(type) WORDS_5(type), type f
#define WORDS_7(type) WORDS_6(type), type g
#define WORDS_8(type) WORDS_7(type), type h
#define WORDS_9(type) WORDS_8(type), type i
#define VOID_0 void
#define VOID_1
#define VOID_2
#define VOID_3
#define VOID_4
#define VOID_5
#define VOID_6
#define VOID_7
#define VOID_8
#define VOID_9
#define PARAMETERS(count) (VOID_##count WORDS_##count(uintptr_t))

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
