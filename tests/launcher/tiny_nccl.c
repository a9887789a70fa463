/* An NCCL that is too old to be served, so the drop-in counts each call and passes it on with no
 * GPU. A collective returns COPY, which tells the copies apart. */
#include <stdlib.h>

#include "dropin/nccl/real.h"

#define BOTH_NAMES(name, ...)                                                                      \
    REDOP_API int pnccl##name(__VA_ARGS__);                                                        \
    REDOP_API int nccl##name(__VA_ARGS__) __attribute__((alias("pnccl" #name)));                   \
    int pnccl##name(__VA_ARGS__)

BOTH_NAMES(GetVersion, int *version) { return *version = 22700, 0; }
BOTH_NAMES(GroupStart, void) { return 0; }
BOTH_NAMES(GroupEnd, void) { return 0; }
BOTH_NAMES(CommCount, nccl_comm_t comm, int *count) { return *count = 1, 0; }
BOTH_NAMES(CommGetAsyncError, nccl_comm_t comm, int *state) { return *state = 0; }
BOTH_NAMES(AllReduce, BUFFERS, int op, QUEUE) { return COPY; }
BOTH_NAMES(Broadcast, BUFFERS, int root, QUEUE) { return COPY; }

/* Both do as NCCL's do: one reads this variable, and one calls an export. */
BOTH_NAMES(CommInitRank, nccl_comm_t *comm, int ranks, nccl_id_t id, int rank) {
    *comm = malloc(getenv("NCCL_TOPO_DUMP_FILE") ? 2 : 1);
    return 0;
}
BOTH_NAMES(Bcast, void *buffer, size_t count, int type, int root, QUEUE) {
    return ncclBroadcast(buffer, buffer, count, type, root, comm, stream);
}

REDOP_API const char *pncclGetErrorString(int result) { return ""; }
REDOP_API const char *pncclGetLastError(nccl_comm_t comm) { return ""; }
