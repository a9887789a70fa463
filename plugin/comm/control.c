/* The public calls on a communicator that are neither collectives nor its creation. */
#include <redop/interpose.h>

#include "base/util.h"
#include "comm/group.h"

redop_status_t redop_comm_destroy(redop_comm_t comm) {
    if (!comm)
        return REDOP_OK;
    TRY(comm_check(comm, "redop_comm_destroy"));
    if (group_holds(comm))
        return FAIL(REDOP_INVALID, "redop_comm_destroy: an open group has calls on this "
                                   "communicator; end the group first");
    *(volatile uint32_t *)&comm->magic = 0;
    comm->destroy(comm);
    return REDOP_OK;
}

redop_status_t redop_comm_abort(redop_comm_t comm) {
    TRY(comm_check(comm, "redop_comm_abort"));
    comm->transport->fail(comm, failure_of_rank(FAILED_ABORT, (uint32_t)comm->rank));
    return REDOP_OK;
}

redop_status_t redop_comm_status(redop_comm_t comm) {
    TRY(comm_check(comm, "redop_comm_status"));
    return comm_explain(comm->transport->failure(comm));
}

const char *redop_comm_last_path(redop_comm_t comm) {
    if (comm_check(comm, "redop_comm_last_path") != REDOP_OK)
        return path_name(VIA_NONE);
    return path_name(comm->transport->actual_path ? comm->transport->actual_path(comm)
                                                  : comm->last_path);
}

redop_status_t redop_comm_prepare(redop_comm_t comm, redop_t op) {
    TRY(comm_check(comm, "redop_comm_prepare"));
    TRY(op_check(op, "redop_comm_prepare"));
    op_t here = *op;
    here.wire.group = op->wire.group ? comm->wire_group : 0;
    return comm->transport->prepare(comm, &here);
}

int redop_comm_wire_group(redop_comm_t comm) {
    return comm_check(comm, __func__) == REDOP_OK ? comm->wire_group : 0;
}

redop_status_t redop_comm_set_timeout(redop_comm_t comm, double seconds) {
    const double longest = 1e9; /* Kernels count nanoseconds in 64 bits. */
    TRY(comm_check(comm, "redop_comm_set_timeout"));
    if (!(seconds >= 0))
        return FAIL(REDOP_INVALID, "redop_comm_set_timeout: %g seconds; use 0 or more", seconds);
    if (!setting_text("REDOP_TIMEOUT"))
        __atomic_store(&comm->timeout_seconds, &(double){seconds > longest ? 0 : seconds},
                       __ATOMIC_RELAXED);
    return REDOP_OK;
}

redop_status_t redop_comm_limit_blocks(redop_comm_t comm, int blocks) {
    TRY(comm_check(comm, "redop_comm_limit_blocks"));
    if (blocks < 0)
        return FAIL(REDOP_INVALID, "redop_comm_limit_blocks: %d blocks; use 0 or more", blocks);
    comm->block_limit = blocks ? (size_t)blocks : SIZE_MAX;
    return REDOP_OK;
}

int redop_comm_is_fused(redop_comm_t comm) {
    return comm_check(comm, "redop_comm_is_fused") == REDOP_OK && comm->transport->is_fused;
}

static redop_status_t run_registration(void *data) {
    const buffer_request_t *request = data;
    return request->comm->transport->register_buffer(request);
}

static redop_status_t submit_registration(buffer_request_t request, const char *function) {
    TRY(group_refuse(comm_check(request.comm, function)));
    TRY(group_refuse(redop_comm_status(request.comm)));
    if (!request.comm->transport->register_buffer)
        return REDOP_OK;
    buffer_request_t *copy = malloc(sizeof request);
    if (copy)
        *copy = request;
    return group_submit_job(request.comm, run_registration, copy);
}

redop_status_t redop_comm_register(redop_comm_t comm, void *buffer, size_t bytes) {
    return submit_registration((buffer_request_t){comm, buffer, bytes, false, NULL}, __func__);
}

redop_status_t redop_comm_adopt_window(redop_comm_t comm, void *window, void *buffer,
                                       size_t bytes) {
    return submit_registration((buffer_request_t){comm, buffer, bytes, true, window}, __func__);
}

redop_status_t redop_comm_deregister(redop_comm_t comm, void *buffer) {
    TRY(comm_check(comm, __func__));
    return comm->transport->deregister_buffer ? comm->transport->deregister_buffer(comm, buffer)
                                              : REDOP_OK;
}
