/* Look-ups in a copy of NCCL. The drop-in serves one copy; any other is left to itself. */
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"
#include "dropin/nccl/real.h"
#include "dropin/run/shim.h"

/* NOLINTBEGIN(performance-no-int-to-ptr): ELF holds addresses as numbers */

static uintptr_t dynamic_entry(const struct link_map *object, ElfW(Sxword) tag) {
    for (const ElfW(Dyn) *entry = object->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_ptr;
    return 0;
}

static void set_slot(uintptr_t *slot, uintptr_t value) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    if (*slot != value &&
        mprotect((void *)round_down((uintptr_t)slot, page), page, PROT_READ | PROT_WRITE) == 0)
        *slot = value;
}

static void bind_table(const struct link_map *object, ElfW(Sxword) table, ElfW(Sxword) bytes) {
    const ElfW(Rela) *uses = (void *)dynamic_entry(object, table);
    const ElfW(Sym) *symbols = (void *)dynamic_entry(object, DT_SYMTAB);
    const char *names = (void *)dynamic_entry(object, DT_STRTAB);
    const size_t count = dynamic_entry(object, bytes) / sizeof *uses;
    for (size_t i = 0; uses && symbols && names && i < count; i++) {
        const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(uses[i].r_info)];
        if (symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
            starts_with(names + symbol->st_name, "nccl"))
            set_slot((uintptr_t *)(object->l_addr + uses[i].r_offset),
                     object->l_addr + symbol->st_value);
    }
}

/* NCCL calls some of its own exports, which the loader binds to the drop-in. That would hand this
 * copy's communicators to the served copy, so those calls are bound back. */
static void bind_to_itself(const void *inside) {
    Dl_info about;
    struct link_map *object;
    if (!dladdr1(inside, &about, (void **)&object, RTLD_DL_LINKMAP))
        return;
    bind_table(object, DT_JMPREL, DT_PLTRELSZ);
    bind_table(object, DT_RELA, DT_RELASZ); /* where a build with -fno-plt has them */
}

/* NOLINTEND(performance-no-int-to-ptr) */

static void *wrapper_of(const char *name) {
    void *dropin = dlopen("libredop-nccl.so.0", RTLD_LAZY | RTLD_NOLOAD);
    return dropin ? plain_dlsym(dropin, name) : NULL;
}

void *nccl_stand_in(const char *name, void *found) {
    void *wrapper = wrapper_of(name);
    if (!wrapper || wrapper == found)
        return found;
    if (nccl_bind_any() == REDOP_OK &&
        in_one_object(found, plain_dlsym(nccl.handle, "pncclGetVersion")))
        return wrapper;
    bind_to_itself(found);
    return found;
}
