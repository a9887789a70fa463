/* The CPU fold of an op that takes the int8 wire. */
#ifndef REDOP_CPU_WIRE_H
#define REDOP_CPU_WIRE_H

#include "op/op.h"
#include "op/subtree.h"

/* As host_fold_subtree. Blocks are counted from the start of the sources. */
void wire_fold_subtree(const op_t *op, source_args_t args, subtree_t subtree,
                       const void *const *src, void *dst, size_t count);

#endif
