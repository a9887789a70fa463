/* The loader binds every object to the preloads, though one may have an MPI of its own, such as a
 * serial stub, and another may have none. So each object's slots are put right as it is loaded.
 * A wrapper could not do this later: a tail call or a function pointer hides who calls it. */
#include <errno.h>

#include "dropin/run/scopes.h"
#include "dropin/run/shim.h"
#include "dropin/run/slots.h"

/* A weak reference is a program's way to ask whether the library is there. */
static void clear_if_weak(const slot_t *slot) {
    if (ELF64_ST_BIND(slot->symbol->st_info) == STB_WEAK && !slot->is_for_calls)
        set_slot(slot, NULL);
}

static void rebind(const slot_t *slot, void *asked) {
    *(bool *)asked = true;
    const void *wrapper = preloaded(slot->name);
    if (!wrapper || (slot->value != wrapper && !slot->is_lazy))
        return;
    const object_t *object = object_at(slot->place);
    void *global = in_global_scope(slot->name), *local = in_local_scope(object, slot->name);
    /* redop's own calls must stay with its MPI, even if the program has made a stub global. */
    const bool is_own = local && is_redop(slot->place);
    void *found = global && !is_own ? global : local;
    if (!found)
        clear_if_weak(slot);
    if (!found || is_nccl(slot->name) || is_initial(object))
        return;
    void *entry = mpi_entry(slot->name, found);
    /* A lazy slot may be under RTLD_DEEPBIND, so it is filled only where that would not matter. */
    if (!slot->is_lazy || entry == local || is_own)
        set_slot(slot, entry);
}

static void rebind_object(const void *inside) {
    const int saved = errno;
    bool asked = false;
    each_slot(inside, rebind, &asked);
    if (asked)
        dlerror(); /* The program must not see our failed look-ups. */
    errno = saved;
}

static atomic_bool hook_works, has_started;

/* The _init of every object calls this hook of gprof's, if it exists. That is after the object is
 * relocated and before its constructors, while dlopen still holds the loader's lock. */
REDOP_API void on_load(void) __asm__("__gmon_start__");

void on_load(void) {
    hook_works = true;
    note_initial_objects();
    rebind_object(__builtin_return_address(0));
}

/* A program that is linked with -pg has its own hook, and one with -nostartfiles calls none. */
static bool misses_hook(const object_t *object) {
    return !hook_works || !dynamic_value(object->l_ld, DT_INIT);
}

__attribute__((constructor)) static void rebind_initial_objects(void) {
    note_initial_objects();
    for (const object_t *object = _r_debug.r_map; object; object = next_initial(object))
        if (misses_hook(object))
            rebind_object(object->l_ld);
    has_started = true;
}

void rebind_if_missed(const void *handle) {
    const object_t *object = handle;
    if (has_started && misses_hook(object) && !is_initial(object))
        rebind_object(object->l_ld);
}
