/* The calls of MPI's that the drop-in takes over. For each there is own_NAME, which does the work,
 * and real.NAME, which is MPI's. Here a PMPI_ name of this list means the drop-in's own. */
#ifndef REDOP_DROPIN_MPI_WRAPPED_H
#define REDOP_DROPIN_MPI_WRAPPED_H

#include <mpi.h>
#include <stdbool.h>

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

/* X(prefix, name, parameter count, kind, timing, the count's form, int or MPI_Count), for each call
 * that takes an MPI_Op. The one-sided ones are left out: they refuse all but predefined ops, and
 * redop's datatypes too. */
// clang-format off
#define EACH_BLOCKING(X, wide, width) \
    X(MPI, Allreduce##wide,             6, TO_ALL,        BLOCKING, ONE,  width) \
    X(MPI, Reduce##wide,                7, TO_ROOT,       BLOCKING, ONE,  width) \
    X(MPI, Reduce_scatter##wide,        6, SCATTER,       BLOCKING, EACH, width) \
    X(MPI, Reduce_scatter_block##wide,  6, SCATTER_BLOCK, BLOCKING, ONE,  width) \
    X(MPI, Scan##wide,                  6, SCAN,          BLOCKING, ONE,  width) \
    X(MPI, Exscan##wide,                6, EXSCAN,        BLOCKING, ONE,  width) \
    X(MPI, Reduce_local##wide,          5, LOCAL,         BLOCKING, ONE,  width)
#define EACH_NONBLOCKING(X, wide, width) \
    X(MPI, Iallreduce##wide,            7, TO_ALL,        NONBLOCKING, ONE,  width) \
    X(MPI, Ireduce##wide,               8, TO_ROOT,       NONBLOCKING, ONE,  width) \
    X(MPI, Ireduce_scatter##wide,       7, SCATTER,       NONBLOCKING, EACH, width) \
    X(MPI, Ireduce_scatter_block##wide, 7, SCATTER_BLOCK, NONBLOCKING, ONE,  width) \
    X(MPI, Iscan##wide,                 7, SCAN,          NONBLOCKING, ONE,  width) \
    X(MPI, Iexscan##wide,               7, EXSCAN,        NONBLOCKING, ONE,  width)
#define EACH_PERSISTENT(X, prefix, wide, width) \
    X(prefix, Allreduce_init##wide,            8, TO_ALL,        PERSISTENT, ONE,  width) \
    X(prefix, Reduce_init##wide,               9, TO_ROOT,       PERSISTENT, ONE,  width) \
    X(prefix, Reduce_scatter_init##wide,       8, SCATTER,       PERSISTENT, EACH, width) \
    X(prefix, Reduce_scatter_block_init##wide, 8, SCATTER_BLOCK, PERSISTENT, ONE,  width) \
    X(prefix, Scan_init##wide,                 8, SCAN,          PERSISTENT, ONE,  width) \
    X(prefix, Exscan_init##wide,               8, EXSCAN,        PERSISTENT, ONE,  width)

#if MPI_VERSION >= 4
#define EACH_NEWER(X) EACH_PERSISTENT(X, MPI, , int) EACH_PERSISTENT(X, MPI, _c, MPI_Count) \
    EACH_BLOCKING(X, _c, MPI_Count) EACH_NONBLOCKING(X, _c, MPI_Count)
#elif defined(OPEN_MPI) && OMPI_MAJOR_VERSION >= 5
#define EACH_NEWER(X) EACH_PERSISTENT(X, MPI, , int)
#elif defined(OMPI_HAVE_MPI_EXT_PCOLLREQ)
#define EACH_NEWER(X) EACH_PERSISTENT(X, MPIX, , int)
#else
#define EACH_NEWER(X)
#endif
#define EACH_REDUCTION(X) EACH_BLOCKING(X, , int) EACH_NONBLOCKING(X, , int) EACH_NEWER(X)

/* The same first three columns, for the other calls. */
#ifdef MPI_SESSION_NULL
#define EACH_OF_SESSIONS(X) \
    X(MPI, Session_init, 3, ) X(MPI, Session_finalize, 1, ) X(MPI, Comm_create_from_group, 5, )
#else
#define EACH_OF_SESSIONS(X)
#endif
#ifdef OPEN_MPI
#define EACH_INSPECTION(X)
#elif MPI_VERSION * 10 + MPI_SUBVERSION < 41
#define EACH_INSPECTION(X) X(MPI, Request_get_status, 3, )
#else
#define EACH_INSPECTION(X) X(MPI, Request_get_status, 3, ) X(MPI, Request_get_status_all, 4, ) \
    X(MPI, Request_get_status_any, 5, ) X(MPI, Request_get_status_some, 5, )
#endif
#define EACH_WRAPPED(X) \
    X(MPI, Init, 2, ) X(MPI, Init_thread, 4, ) X(MPI, Finalize, 0, ) X(MPI, Op_free, 1, ) \
    X(MPI, Comm_free, 1, ) X(MPI, Comm_disconnect, 1, ) X(MPI, Intercomm_merge, 3, ) \
    EACH_OF_SESSIONS(X) EACH_INSPECTION(X) EACH_REDUCTION(X)
// clang-format on

#define DECLARE_OWN(prefix, name, ...) __typeof__(P##prefix##_##name) own_##name;
#define DECLARE_REAL(prefix, name, ...) __typeof__(P##prefix##_##name) *(name);
EACH_WRAPPED(DECLARE_OWN)

/* Set before any own_NAME runs. */
typedef struct {
    EACH_WRAPPED(DECLARE_REAL)
} real_t;
extern real_t real;

/* Whether the program's calls come here: the library is ahead of MPI, which is the one that it was
 * built for. */
bool calls_are_wrapped(void);

#endif
