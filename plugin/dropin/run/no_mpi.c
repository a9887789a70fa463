/* The shim of a build without MPI. */
#include "dropin/run/shim.h"

void *mpi_stand_in(const char *name, void *found) {
    (void)name;
    return found;
}

void *mpi_entry(const char *name, void *found) { return mpi_stand_in(name, found); }

void mpi_note_late_binding(const char *name, void *found, bool takes_address) {
    (void)name, (void)found, (void)takes_address;
}

void *mpi_dropin_function(const char *name) {
    (void)name;
    return NULL;
}

const char *mpi_obstacle(void) {
    return "redop was built without MPI; install one and build again";
}
