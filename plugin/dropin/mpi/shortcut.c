#include "dropin/mpi/shortcut.h"

#include <stdatomic.h>

typedef struct {
    uint64_t era;
    MPI_Comm mpi_comm;
    MPI_Datatype type;
    MPI_Op op;
    int rank;
    redop_comm_t comm;
    redop_t bound;
} shortcut_t;

enum { SHORTCUTS = 4 };

static atomic_uint_fast64_t era = 1;
static _Thread_local shortcut_t shortcuts[SHORTCUTS];
static _Thread_local unsigned remembered;

void shortcuts_forget(void) { era++; }

static shortcut_t *find(const reduction_t *call) {
    uint64_t now = atomic_load_explicit(&era, memory_order_relaxed);
    for (shortcut_t *each = shortcuts, *end = each + SHORTCUTS; each < end; each++)
        if (each->op == call->op && each->type == call->type && each->mpi_comm == call->comm &&
            each->era == now)
            return each;
    return NULL;
}

void shortcut_remember(const served_t *served, redop_comm_t comm) {
    const reduction_t *call = served->call;
    if (!find(call))
        shortcuts[remembered++ % SHORTCUTS] = (shortcut_t){
            era, call->comm, call->type, call->op, served->share.rank, comm, served->bound->op};
}

bool shortcut_take(const reduction_t *call, int *result) {
    const shortcut_t *shortcut = find(call);
    bool rooted = call->kind == TO_ROOT, in_place = call->send == MPI_IN_PLACE;
    if (!shortcut || call->recv == MPI_IN_PLACE ||
        (rooted && (call->root < 0 || (in_place && call->root != shortcut->rank))))
        return false;
    redop_status_t status;
    if (!redop_comm_try_small(shortcut->comm, shortcut->bound, in_place ? call->recv : call->send,
                              call->recv, (size_t)call->count, rooted ? call->root : -1, &status))
        return false;
    *result = status == REDOP_OK ? MPI_SUCCESS : conclude(call, status);
    return true;
}
