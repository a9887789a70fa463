#include "dropin/nccl/real.h"

#include <link.h>

#include "base/library.h"
#include "base/util.h"

real_nccl_t real;

static uintptr_t code_start, code_bytes;

static int find_code(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)size, (void)unused;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && (uintptr_t)real.GroupEnd - start < segment->p_memsz) {
            code_start = start;
            code_bytes = segment->p_memsz;
            return 1;
        }
    }
    return 0;
}

static redop_status_t bind_symbols(void) {
    TRY(nccl_bind_any());
#define REAL_SYMBOL(name, parameters) {"pnccl" #name, (void *)&real.name, true},
    const symbol_t symbols[] = {WRAPPED_FUNCTIONS(REAL_SYMBOL)};
    TRY(library_bind(nccl.handle, "NCCL", symbols, COUNT_OF(symbols)));
    dl_iterate_phdr(find_code, NULL);
    return REDOP_OK;
}

redop_status_t real_bind(void) {
    static load_once_t once = LOAD_ONCE_INIT;
    return load_once(&once, bind_symbols);
}

bool real_holds_code(const void *address) { return (uintptr_t)address - code_start < code_bytes; }
