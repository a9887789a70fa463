/* The words in which the loader puts the addresses of the symbols that an object uses. */
#ifndef REDOP_DROPIN_RUN_SLOTS_H
#define REDOP_DROPIN_RUN_SLOTS_H

#include <link.h>
#include <stdbool.h>

typedef struct {
    const struct dl_phdr_info *object;
    const ElfW(Sym) * symbol;
    const char *name;
    void *place, *value;
    bool is_for_calls; /* it belongs to the PLT */
    bool is_lazy;      /* the loader will fill it at the first call */
} slot_t;

/* Visits the slots for NCCL's and MPI's names in the object that holds the address. */
void each_slot(const void *inside, void (*visit)(const slot_t *slot, void *data), void *data);

void set_slot(const slot_t *slot, const void *value);

#endif
