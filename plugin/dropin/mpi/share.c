#include "dropin/mpi/reduction.h"

/* More than any memory holds, and few enough that no count of bytes overflows. */
#define MOST_ELEMENTS ((MPI_Count)1 << 52)

static int count_scatter(share_t *share, const reduction_t *call) {
    if (call->kind == SCATTER && !call->counts)
        return refuse(call, MPI_ERR_COUNT, "recvcounts is NULL");
    share->inputs = 0;
    for (int r = 0; r < share->ranks; r++) {
        MPI_Count count = count_for(call, r);
        if (count < 0 || count > MOST_ELEMENTS - (MPI_Count)share->inputs)
            return refuse(call, MPI_ERR_COUNT, "the count for rank %d is %lld", r,
                          (long long)count);
        if (r == share->rank) {
            share->first = share->inputs;
            share->outputs = (size_t)count;
        }
        share->inputs += (size_t)count;
    }
    return MPI_SUCCESS;
}

static int count_rooted(share_t *share, const reduction_t *call) {
    int inter = 0;
    PMPI_Comm_test_inter(call->comm, &inter);
    if (!inter && (call->root < 0 || call->root >= share->ranks))
        return refuse(call, MPI_ERR_ROOT, "the root is %d; the ranks are 0 to %d", call->root,
                      share->ranks - 1);
    bool is_root = call->root == (inter ? MPI_ROOT : share->rank);
    if (share->in_place && !is_root)
        return refuse(call, MPI_ERR_ARG, "only the root may pass MPI_IN_PLACE");
    if (!is_root)
        share->outputs = 0;
    if (inter && (is_root || call->root == MPI_PROC_NULL))
        share->inputs = 0;
    return MPI_SUCCESS;
}

int share_find(share_t *share, const reduction_t *call) {
    bool in_place = call->send == MPI_IN_PLACE;
    *share = (share_t){.ranks = 1,
                       .in_place = in_place,
                       .input = in_place ? call->recv : call->send,
                       .inputs = (size_t)call->count,
                       .outputs = (size_t)call->count};
    if (call->kind != LOCAL) {
        PMPI_Comm_rank(call->comm, &share->rank);
        PMPI_Comm_size(call->comm, &share->ranks);
    }
    if (call->count < 0 || call->count > MOST_ELEMENTS)
        return refuse(call, MPI_ERR_COUNT, "the count is %lld", (long long)call->count);
    if (call->timing != BLOCKING && !call->request)
        return refuse(call, MPI_ERR_REQUEST, "the request is NULL");
    int result = call->kind == SCATTER || call->kind == SCATTER_BLOCK ? count_scatter(share, call)
                 : call->kind == TO_ROOT                              ? count_rooted(share, call)
                                                                      : MPI_SUCCESS;
    if (result != MPI_SUCCESS)
        return result;
    if (in_place && call->kind == LOCAL)
        return refuse(call, MPI_ERR_BUFFER, "it does not take MPI_IN_PLACE");
    if (call->recv == MPI_IN_PLACE && (share->outputs || in_place))
        return refuse(call, MPI_ERR_BUFFER, "MPI_IN_PLACE stands for the send buffer only");
    if (share->inputs && !share->input)
        return refuse(call, MPI_ERR_BUFFER, "the %s buffer is NULL", in_place ? "receive" : "send");
    if (share->outputs && !call->recv)
        return refuse(call, MPI_ERR_BUFFER, "the receive buffer is NULL");
    return MPI_SUCCESS;
}
