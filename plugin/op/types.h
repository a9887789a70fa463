/* <redop/detail/types.h> as a table. */
#ifndef REDOP_OP_TYPES_H
#define REDOP_OP_TYPES_H

#include <redop/detail/types.h>
#include <redop/redop.h>

typedef struct {
    redop_type_t id;
    unsigned kind;
    size_t size;
    const char *name, *alias;
    const char *row; /* the macro that compiles an op for this type */
} type_t;

/* NULL for an unknown type. */
const type_t *type_find(redop_type_t id);
redop_status_t type_require(const type_t **type, redop_type_t id);
const type_t *type_unsigned(size_t size);
/* The names of the types of these kinds, for a message. */
void type_list(char *list, size_t capacity, unsigned kinds);

#endif
