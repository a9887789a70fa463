/* Host buffers on an MPI communicator. */
#include "base/util.h"
#include "comm/mpi_calls.h"
#include "cpu/form.h"

redop_status_t host_decline(host_comm_t *comm, call_t *call, redop_status_t status) {
    saved_error_t cause = {0};
    unsigned heard;
    error_save(&cause, status);
    host_run(comm, call, BUFFERS_FAILED, &heard);
    return error_take(&cause);
}

redop_status_t host_run_ready(host_comm_t *comm, call_t *call) {
    unsigned heard;
    redop_status_t status =
        call->op.variant->host_form ? REDOP_OK : host_form_load(call->op.variant);
    if (status != REDOP_OK)
        return host_decline(comm, call, status);
    status = host_run(comm, call, BUFFERS_READY, &heard);
    /* Ranks with device buffers have now heard us, and are copying theirs to the host. */
    if (status == REDOP_OK && heard != BUFFERS_READY)
        status = host_run(comm, call, BUFFERS_READY, &heard);
    if (status != REDOP_OK && host_failure(&comm->base) && call_output_bytes(call))
        memset(call->recv, 0xff, call_output_bytes(call));
    return status;
}
