/* The general kernels, which take the op, type and rank count at run time. Loading a kernel waits
 * for the device, so a collective runs on one of these if its own kernel was not loaded in advance.
 * They give the same bits and speak the same protocol, so each rank chooses for itself. */
#ifndef REDOP_CUDA_GENERAL_H
#define REDOP_CUDA_GENERAL_H

#include "op/registry.h"

/* Each family is compiled apart, so that the NCCL drop-in waits only for the first. */
typedef enum { GENERAL_NONE, GENERAL_NCCL, GENERAL_OTHERS } general_family_t;

typedef struct {
    definition_t *definition;
    const type_t *type;
    general_family_t family;
    bool common; /* so its own kernels are always loaded */
} general_op_t;

/* NULL past the last. */
const general_op_t *general_op_at(size_t index);

/* The index of this variant's op, or -1 if no general kernel has it. */
int general_op_index(const variant_t *variant);

/* The source of a family's kernel, from malloc; NULL if there is no memory. */
char *general_unit(general_family_t family, const char *header);

#endif
