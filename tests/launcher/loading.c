/* Uses the loader between MPI calls, in ways that a look-up by the shim would spoil. */
#include <assert.h>
#include <dlfcn.h>
#include <link.h>
#include <mpi.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

static void *sum(void *unused) {
    float x = 1;
    MPI_Allreduce(MPI_IN_PLACE, &x, 1, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    assert(x == 2);
    return unused;
}

#ifdef PLUGIN

__attribute__((constructor)) static void sum_on_a_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, sum, NULL);
    pthread_join(thread, NULL);
}

#else

/* The child inherits the lock of dl_iterate_phdr, and nothing there can release it. */
static int look_up_in_a_child(struct dl_phdr_info *unused, size_t size, void *library) {
    int status;
    if (fork() == 0) {
        alarm(10);
        _exit(!dlsym(library, "malloc"));
    }
    assert(wait(&status) > 0 && status == 0);
    return 1;
}

int main(int argc, char **argv) {
    int level;
    alarm(20);
    dl_iterate_phdr(look_up_in_a_child, dlopen(NULL, RTLD_NOW));
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &level);
    assert(!dlopen("absent.so", RTLD_NOW));
    sum(NULL);
    assert(dlerror());
    assert(dlopen(argv[1], RTLD_NOW));
    return MPI_Finalize();
}

#endif
