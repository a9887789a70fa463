/* From a name and a type to the code that serves them. */
#ifndef REDOP_HANDLE_CREATE_H
#define REDOP_HANDLE_CREATE_H

#include "op/op.h"

/* What a new communicator tests its peer path with, and so what precompiling must include. */
#define SELF_CHECK_OP "sum"
#define SELF_CHECK_TYPE REDOP_F32
/* A team's gather of bytes needs some op to be compiled for. */
#define GATHER_OP "sum"
#define GATHER_TYPE REDOP_U8

/* Fills all of `op` but its arguments. `for_gpu` keeps the C compiler out of it. */
redop_status_t op_resolve(op_t *op, const char *name, redop_type_t type, unsigned flags,
                          bool for_gpu);

#endif
