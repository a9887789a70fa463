/* What an MPI_Datatype is to redop. */
#ifndef REDOP_DROPIN_MPI_DATATYPES_H
#define REDOP_DROPIN_MPI_DATATYPES_H

#include "dropin/mpi/reduction.h"

/* The groups by which the MPI standard says which predefined op takes which type. */
enum {
    GROUP_INTEGER = 1,
    GROUP_FLOAT = 2,
    GROUP_COMPLEX = 4,
    GROUP_LOGICAL = 8,
    GROUP_BYTE = 16,
    GROUP_PAIR = 32,
    GROUP_STRUCT = 64,     /* redop's, which none takes */
    GROUP_REAL_PAIR = 128, /* Fortran's, of two floats */
};

typedef struct element {
    MPI_Datatype handle;
    redop_type_t type;
    unsigned group;
    size_t size;
    bool opaque; /* made here: MPI can move it, but not reduce it */
    bool padded; /* some of its bytes are not the datatype's */
} element_t;

/* NULL for a datatype that redop does not have. */
const element_t *element_find(MPI_Datatype handle);

/* For when MPI ends: frees the datatypes that were made here, or if it is too late, only forgets
 * them. */
void datatypes_end(bool frees);

static inline bool element_is_struct(const element_t *element) {
    return (element->group & (GROUP_PAIR | GROUP_REAL_PAIR | GROUP_STRUCT)) != 0;
}

#endif
