/* The public collectives: check the call, then hand it to group.c. */
#include "base/trace.h"
#include "base/util.h"
#include "comm/group.h"

typedef struct {
    const char *function;
    collective_t collective;
    const void *send;
    void *recv;
    size_t count;
    const size_t *counts;
    redop_type_t type;
    int root;
} request_t;

static redop_status_t take_counts(shape_t *shape, const request_t *request) {
    if (!(shape->offsets = malloc(((size_t)shape->ranks + 1) * sizeof(size_t))))
        return FAIL_NO_MEMORY();
    shape->offsets[0] = 0;
    for (int r = 0; r < shape->ranks; r++) {
        shape->count = max_size(shape->count, request->counts[r]);
        if (__builtin_add_overflow(shape->offsets[r], request->counts[r], &shape->offsets[r + 1]))
            return FAIL(REDOP_INVALID, "%s: the sum of the counts overflows", request->function);
    }
    return REDOP_OK;
}

/* As in NCCL, the output of a reduce-scatter may be any rank's share of the input. On the GPU's
 * staged paths, element i of every share has been sent before element i of the output is written.
 */
static bool overwrites_a_share(const call_t *call) {
    size_t offset = (uintptr_t)call->recv - (uintptr_t)call->send;
    return call->shape.collective == REDUCE_SCATTER && !call->comm->blocks_the_caller &&
           offset < call_input_bytes(call) && offset % call_output_bytes(call) == 0;
}

static redop_status_t check_buffers(const call_t *call, const char *function) {
    const shape_t *shape = &call->shape;
    size_t copies = shape->collective == REDUCE_SCATTER ? (size_t)shape->ranks : 1, bytes;
    TRY(check_extent(&bytes, shape->count, copies * max_size(shape->in_size, shape->out_size),
                     function));
    size_t in_bytes = call_input_bytes(call);
    range_t output = shape_output(shape, call->comm->rank);
    if (in_bytes && !call->send)
        return FAIL(REDOP_INVALID, "%s: the send buffer is NULL", function);
    if (output.count && !call->recv)
        return FAIL(REDOP_INVALID, "%s: the receive buffer is NULL", function);
    if (!ranges_overlap(call->send, in_bytes, call->recv, output.count * shape->out_size))
        return REDOP_OK;
    if (shape->in_size != shape->out_size)
        return FAIL(REDOP_INVALID,
                    "%s: the buffers overlap, and an op whose input and output differ "
                    "in size cannot work in place",
                    function);
    if (call->recv != call->send + output.first * shape->in_size && !overwrites_a_share(call))
        return FAIL(REDOP_INVALID, "%s: the buffers partly overlap; in place is recv == send%s",
                    function,
                    shape->collective == REDUCE_SCATTER ? " + rank * recvcount elements" : "");
    return REDOP_OK;
}

static redop_status_t check_op(const op_t *op, redop_comm_t comm, const request_t *request) {
    TRY(op_check(op, request->function));
    if (request->type != op->type->id) {
        const type_t *type;
        TRY(type_require(&type, request->type));
        return FAIL(REDOP_INVALID, "%s: the type is %s, but the op was created for %s",
                    request->function, type->name, op->type->name);
    }
    if (op->sources)
        return FAIL(REDOP_INVALID,
                    "%s: args.sources is for folds; in a collective each rank gives "
                    "its own arguments",
                    request->function);
    return op_check_sources(op, comm->ranks);
}

/* NCCL refuses these arguments too, so the other ranks are not told, and the caller may try again.
 */
static redop_status_t describe(call_t *call, const request_t *request, const op_t *op) {
    redop_comm_t comm = call->comm;
    TRY(comm_check(comm, request->function));
    TRY(check_op(op, comm, request));
    if (request->root < 0 || request->root >= comm->ranks)
        return FAIL(REDOP_INVALID, "%s: the root is %d; the ranks are 0 to %d", request->function,
                    request->root, comm->ranks - 1);
    call->shape = (shape_t){.collective = request->collective,
                            .ranks = comm->ranks,
                            .root = request->root,
                            .count = request->count,
                            .in_size = op_in_size(op),
                            .out_size = op_out_size(op),
                            .wire_group = op->wire.group ? comm->wire_group : 0};
    if (request->counts && !comm->blocks_the_caller)
        return FAIL(REDOP_UNSUPPORTED,
                    "%s is for MPI communicators; on NCCL's, group one "
                    "redop_reduce for each rank",
                    request->function);
    return request->counts ? take_counts(&call->shape, request) : REDOP_OK;
}

static redop_status_t admit(call_t *call, const request_t *request, const op_t *op) {
    redop_comm_t comm = call->comm;
    TRY(check_buffers(call, request->function));
    TRY(comm_explain(comm->transport->failure(comm)));
    memcpy(&call->op, op, offsetof(op_t, bytes) + op_args_size(op));
    call->op.wire = (op_wire_t){call->shape.wire_group,
                                op->wire.group && request->collective == REDUCE_SCATTER};
    call->max_blocks = comm->block_limit;
    return call_is_idle(call) ? REDOP_OK : call_admit(call);
}

static redop_status_t submit(const request_t *request, const op_t *op, redop_comm_t comm,
                             redop_stream_t stream) {
    TRACE(request->function);
    call_t call; /* field by field: clearing the argument bytes shows in an 8-byte all-reduce */
    call.comm = comm;
    call.send = request->send;
    call.recv = request->recv;
    call.stream = stream;
    call.group = group_number();
    call.shape.offsets = NULL;
    call.path = VIA_NONE;
    call.step = 0;
    call.refused = false;
    call.part = NULL;
    redop_status_t status = describe(&call, request, op);
    bool described = status == REDOP_OK;
    if (described && (status = admit(&call, request, op)) == REDOP_OK)
        return group_submit(&call);
    free(call.shape.offsets);
    if (described && !(status == REDOP_INVALID && comm->checks_pointers))
        return group_submit_refusal(comm, stream, status);
    return group_refuse(status);
}

redop_status_t redop_allreduce(const void *send, void *recv, size_t count, redop_type_t type,
                               redop_t op, redop_comm_t comm, redop_stream_t stream) {
    request_t request = {"redop_allreduce", ALLREDUCE, send, recv, count, NULL, type, 0};
    return submit(&request, op, comm, stream);
}

redop_status_t redop_reduce(const void *send, void *recv, size_t count, redop_type_t type,
                            redop_t op, int root, redop_comm_t comm, redop_stream_t stream) {
    request_t request = {"redop_reduce", REDUCE, send, recv, count, NULL, type, root};
    return submit(&request, op, comm, stream);
}

redop_status_t redop_reduce_scatter(const void *send, void *recv, size_t recvcount,
                                    redop_type_t type, redop_t op, redop_comm_t comm,
                                    redop_stream_t stream) {
    request_t request = {
        "redop_reduce_scatter", REDUCE_SCATTER, send, recv, recvcount, NULL, type, 0};
    return submit(&request, op, comm, stream);
}

redop_status_t redop_reduce_scatterv(const void *send, void *recv, const size_t *counts,
                                     redop_type_t type, redop_t op, redop_comm_t comm,
                                     redop_stream_t stream) {
    if (!counts)
        return group_refuse(FAIL(REDOP_INVALID, "redop_reduce_scatterv: counts is NULL"));
    request_t request = {"redop_reduce_scatterv", REDUCE_SCATTER, send, recv, 0, counts, type, 0};
    return submit(&request, op, comm, stream);
}
