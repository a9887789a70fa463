#include "dropin/run/scopes.h"

#include "dropin/run/shim.h"

static const object_t *last_initial;

void note_initial_objects(void) {
    if (last_initial)
        return;
    for (const object_t *object = _r_debug.r_map; object; object = object->l_next)
        last_initial = object;
}

bool is_initial(const object_t *object) {
    const object_t *initial = last_initial;
    while (initial && initial != object)
        initial = initial->l_prev;
    return initial != NULL;
}

void *preloaded(const char *name) {
    void *found = plain_dlsym(RTLD_DEFAULT, name);
    const object_t *holder = found ? object_at(found) : NULL;
    const bool is_ours = holder && (holder == object_at((void *)&last_initial) ||
                                    holder == object_named(NCCL_DROPIN));
    return is_ours ? found : NULL;
}

/* redop-run puts the shim behind the NCCL drop-in. */
void *in_global_scope(const char *name) { return plain_dlsym(RTLD_NEXT, name); }

/* Only the root is opened, because opening any other would run constructors out of their turn. */
void *in_local_scope(const object_t *asker, const char *name) {
    if (!asker || is_initial(asker))
        return NULL;
    void *root = dlopen(root_of(asker)->l_name, RTLD_LAZY | RTLD_NOLOAD);
    void *found = root ? plain_dlsym(root, name) : NULL;
    if (root)
        dlclose(root);
    return found;
}

void keep_loaded(const void *function) {
    const object_t *holder = object_at(function);
    if (holder && !is_initial(holder))
        dlopen(holder->l_name, RTLD_LAZY | RTLD_NOLOAD);
}
