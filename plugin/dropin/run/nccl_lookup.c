/* Look-ups in a copy of NCCL. The drop-in serves one copy; any other is left to itself. */
#include "dropin/nccl/real.h"
#include "dropin/run/shim.h"
#include "dropin/run/slots.h"

/* NCCL calls some of its own exports, which the loader binds to the drop-in. That would hand this
 * copy's communicators to the served copy, so those calls are bound back. */
static void bind_to_itself(const slot_t *slot, void *unused) {
    (void)unused;
    const ElfW(Sym) *symbol = slot->symbol;
    if (symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
        is_nccl(slot->name))
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): ELF holds addresses as numbers */
        set_slot(slot, (void *)(slot->object->dlpi_addr + symbol->st_value));
}

static void *wrapper_of(const char *name) {
    void *dropin = dlopen(NCCL_DROPIN, RTLD_LAZY | RTLD_NOLOAD);
    return dropin ? plain_dlsym(dropin, name) : NULL;
}

void *nccl_stand_in(const char *name, void *found) {
    void *wrapper = wrapper_of(name);
    if (!wrapper || wrapper == found)
        return found;
    if (nccl_bind_any() == REDOP_OK &&
        in_one_object(found, plain_dlsym(nccl.handle, "pncclGetVersion")))
        return wrapper;
    each_slot(found, bind_to_itself, NULL);
    return found;
}
