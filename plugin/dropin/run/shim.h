/* libredop-shim.so, which redop-run preloads beside the NCCL drop-in. It takes a program's calls to
 * the drop-ins where a plain preload cannot, and says so when they go past. */
#ifndef REDOP_DROPIN_RUN_SHIM_H
#define REDOP_DROPIN_RUN_SHIM_H

#include <string.h>

#include "base/library.h"

#define NCCL_DROPIN "libredop-nccl.so.0"

/* The dlsym behind the shim's. RTLD_NEXT then means what follows the shim. */
void *plain_dlsym(void *handle, const char *name);

/* What a program is to get in place of `found`, which it has looked up by `name`. */
void *nccl_stand_in(const char *name, void *found);
void *mpi_stand_in(const char *name, void *found);

/* An object that is now bound to `found` may have run first, and so may be in the shim's export.
 * One that `takes_address` may also have kept a pointer to that. */
void mpi_note_late_binding(const char *name, void *found, bool takes_address);

/* What belongs in a slot that the loader would have filled with `found`. This loads nothing. */
void *mpi_entry(const char *name, void *found);

/* One of the MPI drop-in's own functions, or NULL if it is not loaded. */
void *mpi_dropin_function(const char *name);

/* Why the MPI drop-in has not been loaded into a process that uses MPI. */
const char *mpi_obstacle(void);

static inline bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool is_nccl(const char *name) { return name[0] == 'n' && starts_with(name, "nccl"); }

static inline bool is_nccl_or_mpi(const char *name) {
    const char *rest = name + (name[0] == 'P');
    return is_nccl(name) || (rest[0] == 'M' && starts_with(rest, "MPI"));
}

static inline bool is_redop(const void *address) {
    const char *path = object_of(address).dli_fname;
    return path && starts_with(basename(path), "libredop");
}

static inline bool in_one_object(const void *a, const void *b) {
    return a && b && object_of(a).dli_fbase == object_of(b).dli_fbase;
}

#endif
