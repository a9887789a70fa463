/* libredop-shim.so, which redop-run preloads beside the NCCL drop-in. It takes a program's calls to
 * the drop-ins where a plain preload cannot, and says so when they go past. */
#ifndef REDOP_DROPIN_RUN_SHIM_H
#define REDOP_DROPIN_RUN_SHIM_H

#include <string.h>

#include "base/library.h"

/* The dlsym behind the shim's. RTLD_NEXT then means what follows the shim. */
void *plain_dlsym(void *handle, const char *name);

/* What a program is to get in place of `found`, which it has looked up by `name`. */
void *nccl_stand_in(const char *name, void *found);
void *mpi_stand_in(const char *name, void *found);

/* Why the MPI drop-in has not been loaded into a process that uses MPI. */
const char *mpi_obstacle(void);

static inline bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool in_one_object(const void *a, const void *b) {
    return a && b && object_of(a).dli_fbase == object_of(b).dli_fbase;
}

#endif
