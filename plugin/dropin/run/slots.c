#include "dropin/run/slots.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"
#include "dropin/run/objects.h"
#include "dropin/run/shim.h"

/* NOLINTBEGIN(performance-no-int-to-ptr): ELF holds addresses as numbers */

static const ElfW(Phdr) * segment_at(const struct dl_phdr_info *object, const void *address) {
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD &&
            (uintptr_t)address - object->dlpi_addr - segment->p_vaddr < segment->p_memsz)
            return segment;
    }
    return NULL;
}

static ElfW(Phdr) segment_of_type(const struct dl_phdr_info *object, ElfW(Word) type) {
    for (size_t i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == type)
            return object->dlpi_phdr[i];
    return (ElfW(Phdr)){0};
}

/* The loader has made the whole pages of the RELRO segment read-only. */
void set_slot(const slot_t *slot, const void *value) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const ElfW(Phdr) relro = segment_of_type(slot->object, PT_GNU_RELRO);
    const uintptr_t start = slot->object->dlpi_addr + relro.p_vaddr;
    const uintptr_t own = round_down((uintptr_t)slot->place, page);
    const bool is_locked =
        own >= round_down(start, page) && own < round_down(start + relro.p_memsz, page);
    if (slot->value == value)
        return;
    /* Another thread must not protect the page again before this one has written. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    if (!is_locked || mprotect((void *)own, page, PROT_READ | PROT_WRITE) == 0)
        memcpy(slot->place, (const void *)&value, sizeof value);
    if (is_locked)
        mprotect((void *)own, page, PROT_READ);
    pthread_mutex_unlock(&lock);
}

typedef struct {
    const void *inside;
    struct dl_phdr_info object;
    void (*visit)(const slot_t *slot, void *data);
    void *data;
} walk_t;

static void walk_table(const walk_t *walk, ElfW(Sxword) table, ElfW(Sxword) bytes) {
    const ElfW(Addr) base = walk->object.dlpi_addr;
    const ElfW(Dyn) *dynamic = (void *)(base + segment_of_type(&walk->object, PT_DYNAMIC).p_vaddr);
    const ElfW(Rela) *uses = dynamic_address(dynamic, base, table);
    const ElfW(Sym) *symbols = dynamic_address(dynamic, base, DT_SYMTAB);
    const char *names = dynamic_address(dynamic, base, DT_STRTAB);
    const size_t count = dynamic_value(dynamic, bytes) / sizeof *uses;
    /* Most of a large library's relocations name no symbol, and those come first. */
    const size_t first = table == DT_RELA ? dynamic_value(dynamic, DT_RELACOUNT) : 0;
    for (size_t i = first; uses && symbols && names && i < count; i++) {
        slot_t slot = {.object = &walk->object,
                       .symbol = &symbols[ELF64_R_SYM(uses[i].r_info)],
                       .place = (void *)(base + uses[i].r_offset),
                       .is_for_calls = table == DT_JMPREL};
        slot.name = names + slot.symbol->st_name;
        const ElfW(Phdr) *segment =
            is_nccl_or_mpi(slot.name) ? segment_at(slot.object, slot.place) : NULL;
        if (!segment || !(segment->p_flags & PF_W))
            continue;
        memcpy((void *)&slot.value, slot.place, sizeof slot.value);
        slot.is_lazy = slot.is_for_calls && segment_at(slot.object, slot.value);
        walk->visit(&slot, walk->data);
    }
}

/* NOLINTEND(performance-no-int-to-ptr) */

static int find_object(struct dl_phdr_info *object, size_t size, void *data) {
    (void)size;
    walk_t *walk = data;
    walk->object = *object;
    return segment_at(object, walk->inside) != NULL;
}

/* The visits come after the search, because dlopen must not run inside dl_iterate_phdr. */
void each_slot(const void *inside, void (*visit)(const slot_t *slot, void *data), void *data) {
    walk_t walk = {.inside = inside, .visit = visit, .data = data};
    if (!dl_iterate_phdr(find_object, &walk))
        return;
    walk_table(&walk, DT_JMPREL, DT_PLTRELSZ);
    walk_table(&walk, DT_RELA, DT_RELASZ); /* function pointers, and calls with -fno-plt */
}
