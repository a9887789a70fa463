/* Calls that MPI reduces. It may know nothing of GPUs, so no device pointer reaches it. */
#include "dropin/mpi/requests.h"
#include "mpi/copy.h"

/* A host copy of all from the first byte of a device buffer's elements to the last, gaps too. */
typedef struct {
    char *device, *host;
    size_t bytes;
} stand_in_t;

typedef struct {
    pending_t pending;
    stand_in_t send, recv;
} detour_t;

/* Points `buffer` at the copy, if it was on a device. */
static redop_status_t stand_in(stand_in_t *copy, void **buffer, size_t count, MPI_Datatype type) {
    if (count == 0 || *buffer == MPI_IN_PLACE || pointer_device(*buffer) < 0)
        return REDOP_OK;
    MPI_Aint lower, extent, true_lower, true_extent;
    PMPI_Type_get_extent(type, &lower, &extent);
    PMPI_Type_get_true_extent(type, &true_lower, &true_extent);
    MPI_Aint to_last = (MPI_Aint)(count - 1) * extent;
    MPI_Aint first = true_lower + (to_last < 0 ? to_last : 0);
    copy->device = (char *)*buffer + first;
    copy->bytes = (size_t)(true_extent + labs(to_last));
    /* A callback may well copy the last element whole, padding and all. */
    if (!(copy->host = malloc(copy->bytes + (size_t)labs(extent))))
        return FAIL_NO_MEMORY();
    *buffer = copy->host - first;
    return copy_anywhere(copy->host, copy->device, copy->bytes, NULL);
}

static redop_status_t deliver(pending_t *pending) {
    const stand_in_t *recv = &((detour_t *)pending)->recv;
    return copy_anywhere(recv->device, recv->host, recv->bytes, NULL);
}

static void release(pending_t *pending) {
    detour_t *detour = (detour_t *)pending;
    free(detour->send.host);
    free(detour->recv.host);
    free(detour);
}

static redop_status_t bring_to_host(detour_t *detour, reduction_t *call, const share_t *share) {
    void *send = (void *)call->send;
    TRY(stand_in(&detour->send, &send, share->inputs, call->type));
    call->send = send;
    return stand_in(&detour->recv, &call->recv, share->in_place ? share->inputs : share->outputs,
                    call->type);
}

static int forward_through_host(reduction_t call) {
    share_t share;
    int result = share_find(&share, &call);
    if (result != MPI_SUCCESS)
        return result;
    detour_t *detour = calloc(1, sizeof *detour);
    if (!detour)
        return conclude(&call, FAIL_NO_MEMORY());
    detour->pending = (pending_t){.deliver = deliver, .release = release};
    result = conclude(&call, bring_to_host(detour, &call, &share));
    if (result == MPI_SUCCESS)
        result = call.pass_on(&call);
    if (call.timing == NONBLOCKING)
        return pending_start(&detour->pending, &call, result);
    if (result == MPI_SUCCESS)
        result = conclude(&call, deliver(&detour->pending));
    release(&detour->pending);
    return result;
}

static bool on_device(const void *buffer) {
    return buffer != MPI_IN_PLACE && pointer_device(buffer) >= 0;
}

int forward(const reduction_t *call) {
    /* MPI refuses null handles before it looks at a buffer. */
    bool device = driver_in_use() && call->type != MPI_DATATYPE_NULL &&
                  (call->kind == LOCAL || call->comm != MPI_COMM_NULL) &&
                  (on_device(call->send) || on_device(call->recv));
    if (device && call->timing == PERSISTENT)
        return refuse(call, MPI_ERR_BUFFER, "a persistent call cannot take device buffers");
    redop_count_forwarded();
    return device ? forward_through_host(*call) : call->pass_on(call);
}
