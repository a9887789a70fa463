/* The shim of a build without MPI. */
#include "dropin/run/shim.h"

void *mpi_stand_in(const char *name, void *found) {
    (void)name;
    return found;
}

const char *mpi_obstacle(void) {
    return "redop was built without MPI; install one and build again";
}
