/* Says once that a process uses NCCL or MPI past the drop-ins. A library that is linked statically
 * has no symbol to watch, but it still calls getenv as it starts. */
#include <errno.h>
#include <stdlib.h>

#include "base/log.h"
#include "dropin/run/shim.h"
#include "dropin/run/signs.h"
#include "nccl/api.h"

/* An allocator may call getenv before this is set, and dlsym would then call the allocator. */
static char *(*next_getenv)(const char *name);

__attribute__((constructor)) static void find_next_getenv(void) {
    void *found = plain_dlsym(RTLD_NEXT, "getenv");
    memcpy((void *)&next_getenv, (void *)&found, sizeof found);
}

static char *plain_getenv(const char *name) {
    return next_getenv ? next_getenv(name) : secure_getenv(name);
}

/* A plugin reads the variables on NCCL's behalf, and so hides which copy asks. */
static bool has_env_plugin(void) {
    return plain_getenv("NCCL_ENV_PLUGIN") || library_loaded("libnccl-env");
}

static void nccl_is_starting(const void *caller) {
    static atomic_flag said = ATOMIC_FLAG_INIT;
    const void *served = nccl.handle ? plain_dlsym(nccl.handle, "pncclGetVersion") : NULL;
    if (in_one_object(caller, served) || (served && has_env_plugin()) ||
        atomic_flag_test_and_set(&said))
        return;
    if (served)
        say("the NCCL in %s is not served, since this process loaded %s first and redop serves one "
            "copy; name the one to use in LD_PRELOAD",
            object_of(caller).dli_fname, object_of(served).dli_fname);
    else
        say("the NCCL in %s is not served: it is linked statically, or its calls are bound past "
            "the preload; link libnccl.so.2 in the ordinary way",
            object_of(caller).dli_fname);
}

static void mpi_is_in_use(void) {
    static atomic_flag said = ATOMIC_FLAG_INIT;
    if (!library_loaded("libredop-mpi") && !atomic_flag_test_and_set(&said))
        say("the MPI of %s is not served: %s", program_invocation_name, mpi_obstacle());
}

/* An MPI of another family gives no sign, and one opened with RTLD_DEEPBIND gives it to libc. */
__attribute__((destructor)) static void ask_mpi_at_exit(void) {
    const char *path = library_loaded("libmpi");
    void *mpi = path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *found = mpi ? plain_dlsym(mpi, "PMPI_Initialized") : NULL;
    int (*ask)(int *), has_started = 0;
    memcpy((void *)&ask, (void *)&found, sizeof found);
    if (ask && ask(&has_started) == 0 && has_started)
        mpi_is_in_use();
}

REDOP_API char *getenv(const char *name) {
    if (strcmp(name, SIGN_OF_NCCL) == 0)
        nccl_is_starting(__builtin_return_address(0));
    else if (strcmp(name, SIGN_OF_OPEN_MPI) == 0 || strcmp(name, SIGN_OF_MPICH) == 0)
        mpi_is_in_use();
    return plain_getenv(name);
}
