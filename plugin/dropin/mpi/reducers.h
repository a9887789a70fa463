/* What an MPI_Op is to redop. */
#ifndef REDOP_DROPIN_MPI_REDUCERS_H
#define REDOP_DROPIN_MPI_REDUCERS_H

#include <stdatomic.h>

#include "dropin/mpi/reduction.h"

typedef struct reducer {
    MPI_Op handle;
    const char *name;
    unsigned groups; /* the GROUP_* that a predefined op takes; 0 for a registered one */
    bool signless;   /* signed and unsigned integers give the same bits */
    redop_args_t args;
    _Atomic(struct binding *) bindings;
    unsigned users;
    struct reducer *next;
} reducer_t;

/* NULL for the program's own op. The result outlives an MPI_Op_free until it is released. */
reducer_t *reducer_acquire(MPI_Op handle);
void reducer_release(reducer_t *reducer);

/* What MPI_MINLOC or MPI_MAXLOC is on GROUP_REAL_PAIR; any other op is itself. */
reducer_t *reducer_on_real_pairs(reducer_t *reducer);

/* Its op on `type`, if that has been bound. */
const bound_t *reducer_bound(const reducer_t *reducer, redop_type_t type);
/* Binds it, as the op called `name`. */
redop_status_t reducer_bind(const bound_t **bound, reducer_t *reducer, const char *name,
                            redop_type_t type);

#endif
