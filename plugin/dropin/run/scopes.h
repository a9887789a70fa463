/* Where the loader would find a name if redop-run had preloaded nothing. It looks in the global
 * scope, and then among the libraries of the dlopen that loaded the object which asks. */
#ifndef REDOP_DROPIN_RUN_SCOPES_H
#define REDOP_DROPIN_RUN_SCOPES_H

#include "dropin/run/objects.h"

/* The loader's own answer, if that is a function of the shim or the NCCL drop-in; else NULL. */
void *preloaded(const char *name);

void *in_global_scope(const char *name);
void *in_local_scope(const object_t *asker, const char *name);

/* For a function in the global scope, which the loader would keep for those that it binds to it. */
void keep_loaded(const void *function);

/* Its first call must come before the program's first dlopen. */
void note_initial_objects(void);

/* Whether it was loaded with the program, and so has no local scope. */
bool is_initial(const object_t *object);

#endif
