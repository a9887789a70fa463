#include "nccl/gather.h"

#include "base/util.h"

/* `count` records from `first` on, which may wrap round. */
static int post_records(const gather_t *g, int first, int count, int peer, bool sends) {
    int result = NCCL_SUCCESS;
    for (int piece; count > 0 && result == NCCL_SUCCESS; count -= piece, first = 0) {
        piece = count < g->ranks - first ? count : g->ranks - first;
        char *at = g->records + (size_t)first * g->record_bytes;
        size_t bytes = (size_t)piece * g->record_bytes;
        result = sends ? nccl.Send(at, bytes, NCCL_BYTE, peer, g->comm, g->stream)
                       : nccl.Recv(at, bytes, NCCL_BYTE, peer, g->comm, g->stream);
    }
    return result;
}

int gather_post(const gather_t *g, size_t step) {
    const int distance = 1 << step, lacking = g->ranks - distance;
    const int count = distance < lacking ? distance : lacking,
              from = (g->rank + distance) % g->ranks;
    const int result = post_records(g, g->rank, count, (g->rank + lacking) % g->ranks, true);
    return result == NCCL_SUCCESS ? post_records(g, from, count, from, false) : result;
}
