/* What the loader has recorded about a loaded object. */
#ifndef REDOP_DROPIN_RUN_OBJECTS_H
#define REDOP_DROPIN_RUN_OBJECTS_H

#include <link.h>
#include <stdbool.h>

typedef struct link_map object_t;

/* Each is NULL if there is no such object. */
const object_t *object_at(const void *address);
const object_t *object_named(const char *needed_name);

/* The object that was given to the dlopen which loaded this one. */
const object_t *root_of(const object_t *object);

/* How many objects the process has loaded, counting those that it has closed since. */
unsigned long long load_count(void);

/* The first of the last `count` objects in the loader's list. The caller has the loader's lock. */
const object_t *latest_objects(unsigned long long count);

/* The value of an entry of a dynamic section, or 0; and the same for one that is an address. */
size_t dynamic_value(const ElfW(Dyn) * dynamic, ElfW(Sxword) tag);
const void *dynamic_address(const ElfW(Dyn) * dynamic, ElfW(Addr) base, ElfW(Sxword) tag);

#endif
