/* Which ops take the int8 wire, and what a fold has to do for it. */
#ifndef REDOP_OP_WIRE_H
#define REDOP_OP_WIRE_H

#include "kernels/wire/abi.h"
#include "op/op.h"
#include "op/subtree.h"

redop_status_t wire_check_pair(const definition_t *definition, const type_t *type);

/* For a function that has no wire. */
redop_status_t wire_refuse(const op_t *op, const char *function);

wire_stage_t wire_stage_of(const op_t *op, subtree_t subtree);

#endif
