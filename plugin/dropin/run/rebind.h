/* Gives each loaded object the MPI that it would have had without the preloads. */
#ifndef REDOP_DROPIN_RUN_REBIND_H
#define REDOP_DROPIN_RUN_REBIND_H

/* Both cover the objects that were loaded since the last time. The first is for dlopen and dlsym.
 * With no such object, the second waits for no dlopen and leaves dlerror alone. */
void rebind_new_objects(void);
void rebind_before_call(void);

/* The program is about to open a library with RTLD_DEEPBIND. */
void note_deep_binding(void);

/* What `name` stands for in the object that holds `caller`, if that object can have called the
 * shim's export of the name. Otherwise it is NULL. */
void *binding_of(const void *caller, const char *name);

#endif
