/* The loader binds every object to the preloads, though one may have an MPI of its own, such as a
 * serial stub, and another may have none. So each object's slots are put right as it is loaded.
 * A wrapper cannot do as well later: a tail call or a function pointer hides who calls it. */
#include "dropin/run/rebind.h"

#include <errno.h>

#include "dropin/run/scopes.h"
#include "dropin/run/shim.h"
#include "dropin/run/slots.h"

static atomic_bool hook_works, has_deep_binding;

void note_deep_binding(void) { has_deep_binding = true; }

/* A program that is linked with -pg has its own hook, and one with -nostartfiles calls none. */
static bool misses_hook(const object_t *object) {
    return !hook_works || !dynamic_value(object->l_ld, DT_INIT);
}

/* A weak reference is a program's way to ask whether the library is there. */
static void clear_if_weak(const slot_t *slot) {
    if (ELF64_ST_BIND(slot->symbol->st_info) == STB_WEAK && !slot->is_for_calls)
        set_slot(slot, NULL);
}

/* It is NULL if the loader would have found no such name. */
static void *intended(const slot_t *slot, void *local) {
    void *global = in_global_scope(slot->name);
    /* redop's own calls must stay with its MPI, even if the program has made a stub global. */
    return global && !(local && is_redop(slot->place)) ? global : local;
}

typedef struct {
    bool is_from_hook, has_asked;
} pass_t;

static void rebind(const slot_t *slot, void *data) {
    pass_t *pass = data;
    pass->has_asked = true;
    const void *wrapper = preloaded(slot->name);
    if (!wrapper || (slot->value != wrapper && !slot->is_lazy))
        return;
    const object_t *object = object_at(slot->place);
    void *local = in_local_scope(object, slot->name), *found = intended(slot, local);
    if (!found)
        clear_if_weak(slot);
    if (!found || is_nccl(slot->name) || is_initial(object))
        return;
    if (!slot->is_lazy && (!pass->is_from_hook || misses_hook(object)))
        mpi_note_late_binding(slot->name, found, !slot->is_for_calls);
    if (found != local)
        keep_loaded(found);
    void *entry = mpi_entry(slot->name, found);
    /* A lazy slot that may be under RTLD_DEEPBIND is filled only where that would not matter. */
    if (!slot->is_lazy || !has_deep_binding || entry == local || is_redop(slot->place))
        set_slot(slot, entry);
}

static _Atomic unsigned long long loads_rebound;
static _Atomic(const void *) last_rebound; /* the dynamic section of the last object in the list */

/* The caller has the loader's lock, so each object in the list is relocated, and stays. */
static void rebind_list(bool is_from_hook) {
    static bool is_running; /* The look-ups call dlopen, which comes back here. */
    if (is_running)
        return;
    is_running = true;
    const int saved = errno;
    const unsigned long long loads = load_count();
    pass_t pass = {.is_from_hook = is_from_hook};
    note_initial_objects();
    for (const object_t *object = latest_objects(loads - loads_rebound); object;
         object = object->l_next)
        each_slot(object->l_ld, rebind, &pass);
    if (pass.has_asked)
        dlerror(); /* The program must not see our failed look-ups. */
    loads_rebound = loads;
    last_rebound = latest_objects(1)->l_ld;
    errno = saved;
    is_running = false;
}

/* The _init of every object calls this hook of gprof's, if it exists. That is after the object is
 * relocated and before its constructors, while dlopen still holds the loader's lock. */
REDOP_API void on_load(void) __asm__("__gmon_start__");

void on_load(void) {
    hook_works = true;
    rebind_list(true);
}

/* glibc has no call that takes the loader's lock, but dlsym holds it while it runs a resolver. The
 * count of loads is not asked for here, since it takes another lock, which a fork leaves held. */
static __attribute__((used)) __typeof__(rebind_new_objects) *resolve_by_rebinding(void) {
    if (latest_objects(1)->l_ld != last_rebound)
        rebind_list(false);
    return rebind_new_objects;
}

REDOP_API void redop_rebind_locked(void) __attribute__((ifunc("resolve_by_rebinding")));

__attribute__((constructor)) static void rebind_initial_objects(void) { rebind_list(false); }

void rebind_new_objects(void) { plain_dlsym(RTLD_DEFAULT, "redop_rebind_locked"); }

void rebind_before_call(void) {
    if (load_count() == loads_rebound)
        return;
    last_rebound = NULL;
    rebind_new_objects();
}

typedef struct {
    const char *name;
    void *found;
} binding_t;

static void find_binding(const slot_t *slot, void *data) {
    binding_t *binding = data;
    if (strcmp(slot->name, binding->name) != 0 || slot->is_lazy)
        return;
    const object_t *object = object_at(slot->place);
    if (slot->value == preloaded(slot->name))
        binding->found = intended(slot, in_local_scope(object, slot->name));
    else if (misses_hook(object))
        binding->found = slot->value;
}

void *binding_of(const void *caller, const char *name) {
    binding_t binding = {.name = name};
    each_slot(caller, find_binding, &binding);
    return binding.found;
}
