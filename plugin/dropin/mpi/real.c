#include "dropin/mpi/real.h"

#include <pthread.h>
#include <string.h>

#include "base/library.h"
#include "base/log.h"

#ifdef OPEN_MPI
#define OWN_MPI "Open MPI"
#define OTHER_LIBRARIES "libmpich", "libmpi.so.12"
#else
#define OWN_MPI "MPICH"
#define OTHER_LIBRARIES "libmpi.so.40"
#endif

real_t real;
static bool is_foreign;

static void check_which_mpi(void) {
    const char *const others[] = {OTHER_LIBRARIES}, *other = NULL;
    void *self = dlopen(object_of(&real).dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    void *called = dlsym(RTLD_DEFAULT, "PMPI_Comm_rank");
    is_foreign = self && called != dlsym(self, "PMPI_Comm_rank");
    if (is_foreign)
        say("libredop-mpi.so was built for " OWN_MPI ", and this program uses %s, so no call is "
            "served; build redop against that MPI",
            object_of(called).dli_fname);
    /* One that the program opened itself comes after ours, which then gets all its calls. */
    for (size_t i = 0; !is_foreign && !other && i < sizeof others / sizeof *others; i++)
        other = library_loaded(others[i]);
    if (other && strcmp(other, object_of(called).dli_fname) != 0)
        say("libredop-mpi.so was built for " OWN_MPI ", which now stands in the way of this "
            "program's %s; build redop against that MPI, or do not preload it",
            other);
}

/* Under redop-run, calls come here even if the program links MPI ahead of this library. */
static void find(void *function, const char *name) {
    void *address = dlsym(RTLD_NEXT, name);
    if (!address) {
        const char *mpi = object_of(dlsym(RTLD_DEFAULT, "PMPI_Comm_rank")).dli_fname;
        address = dlsym(dlopen(mpi, RTLD_LAZY | RTLD_NOLOAD), name);
    }
    memcpy(function, &address, sizeof address);
}

static void find_all(void) {
    check_which_mpi();
#define FIND(prefix, name, ...) find(&real.name, "P" #prefix "_" #name);
    EACH_WRAPPED(FIND)
}

void real_bind(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_all);
}

bool mpi_is_foreign(void) { return is_foreign; }

bool calls_are_wrapped(void) {
    real_bind();
    void *program = dlopen(NULL, RTLD_LAZY), *called = dlsym(program, "PMPI_Allreduce");
    bool bypassed = !called || object_of(called).dli_fbase ==
                                   object_of(dlsym(program, "PMPI_Comm_rank")).dli_fbase;
    dlclose(program);
    return !bypassed && !is_foreign;
}
