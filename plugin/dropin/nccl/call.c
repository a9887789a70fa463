#include "dropin/nccl/call.h"

#include <redop/interpose.h>

#include "base/util.h"
#include "dropin/nccl/report.h"
#include "dropin/nccl/streams.h"

enum { MAX_CONFIG_BYTES = 4096 };

#define CONFIG_HAS(config, field)                                                                  \
    ((config) && (config)->size >= offsetof(call_config_t, field) + sizeof(void *))

redop_status_t call_check(const nccl_call_t *call, int ranks) {
    const call_config_t *config = call->config;
    if (call->root < 0 || call->root >= ranks)
        return FAIL(REDOP_INVALID, "the root is %d; the ranks are 0 to %d", call->root, ranks - 1);
    if (!call->served && (call->type < 0 || call->type >= NCCL_TYPES))
        return FAIL(REDOP_INVALID, "%d is not an ncclDataType_t", call->type);
    if (config && (config->magic != CONFIG_MAGIC || !CONFIG_HAS(config, algorithms) ||
                   config->size > MAX_CONFIG_BYTES))
        return FAIL(REDOP_INVALID, "start the config from NCCL_COLLCONFIG_INITIALIZER");
    if (call->kind == CALL_WAIT && (!call->waits || (int)call->count <= 0))
        return FAIL(REDOP_INVALID, "there is no signal to wait for");
    return REDOP_OK;
}

/* One block: the config, its extensions, its text. What an extension's value points to is unknown,
 * and stock NCCL never looks. */
static call_config_t *copy_config(const call_config_t *config) {
    size_t head = round_up(max_size(config->size, sizeof *config), sizeof(void *)), extensions = 0;
    for (const config_extension_t *at = config->extensions; at; at = at->next)
        extensions++;
    size_t text = config->algorithms ? strlen(config->algorithms) + 1 : 0;
    call_config_t *copy = calloc(1, head + extensions * sizeof(config_extension_t) + text);
    if (!copy)
        return NULL;
    memcpy(copy, config, config->size);
    config_extension_t *room = (config_extension_t *)((char *)copy + head);
    for (config_extension_t **link = &copy->extensions; *link; link = &(*link)->next) {
        *room = **link;
        *link = room++;
    }
    if (text)
        copy->algorithms = memcpy(room, config->algorithms, text);
    return copy;
}

static void *copy_bytes(const void *from, size_t bytes) {
    void *copy = malloc(bytes);
    return copy ? memcpy(copy, from, bytes) : NULL;
}

redop_status_t call_keep(nccl_call_t *call) {
    if (call->served && call->op >= NCCL_BUILTIN_OPS) {
        TRY(redop_clone(&call->served, call->served));
        call->owns_op = true;
    }
    if (call->config)
        call->config = call->copies = copy_config(call->config);
    else if (call->kind == CALL_PUT || call->kind == CALL_SIGNAL)
        call->remote = call->copies = copy_bytes(call->remote, sizeof *call->remote);
    else if (call->kind == CALL_WAIT)
        call->waits = call->copies = copy_bytes(call->waits, call->count * sizeof *call->waits);
    else if (call->window_is_made)
        call->window = (void **)(call->copies = copy_bytes((void *)call->window, sizeof(void *)));
    else
        return REDOP_OK;
    if (call->copies)
        return REDOP_OK;
    call_drop(call);
    return FAIL_NO_MEMORY();
}

void call_give_to_nccl(nccl_call_t *call) {
    if (call->owns_op)
        redop_destroy(call->served);
    call->served = NULL;
    call->owns_op = false;
}

void call_drop(nccl_call_t *call) {
    call_give_to_nccl(call);
    free(call->copies);
    call->copies = NULL;
}

/* A NULL config means the plain function, which every NCCL has. */
#define COLLECTIVE(name, ...)                                                                      \
    (call->config                                                                                  \
         ? REAL(name##Config, call->send, call->recv, call->count, __VA_ARGS__, call->comm,        \
                call->stream, call->config)                                                        \
         : REAL(name, call->send, call->recv, call->count, __VA_ARGS__, call->comm, call->stream))

int call_pass(const nccl_call_t *call) {
    const remote_t *remote = call->remote;
    switch (call->kind) {
    case CALL_ALLREDUCE:
        return COLLECTIVE(AllReduce, call->type, call->op);
    case CALL_REDUCE:
        return COLLECTIVE(Reduce, call->type, call->op, call->root);
    case CALL_REDUCE_SCATTER:
        return COLLECTIVE(ReduceScatter, call->type, call->op);
    case CALL_BROADCAST:
        return COLLECTIVE(Broadcast, call->type, call->root);
    case CALL_ALLGATHER:
        return COLLECTIVE(AllGather, call->type);
    case CALL_ALLTOALL:
        return COLLECTIVE(AlltoAll, call->type);
    case CALL_GATHER:
        return COLLECTIVE(Gather, call->type, call->root);
    case CALL_SCATTER:
        return COLLECTIVE(Scatter, call->type, call->root);
    case CALL_SEND:
        return REAL(Send, call->send, call->count, call->type, call->root, call->comm,
                    call->stream);
    case CALL_RECV:
        return REAL(Recv, call->recv, call->count, call->type, call->root, call->comm,
                    call->stream);
    case CALL_PUT:
        return REAL(PutSignal, call->send, call->count, call->type, call->root, remote->window,
                    remote->offset, remote->signal, remote->context, remote->flags, call->comm,
                    call->stream);
    case CALL_SIGNAL:
        return REAL(Signal, call->root, remote->signal, remote->context, remote->flags, call->comm,
                    call->stream);
    default:
        return REAL(WaitSignal, (int)call->count, call->waits, call->comm, call->stream);
    }
}

int call_forward(const nccl_call_t *call) {
    if (call_reduces(call))
        redop_count_forwarded();
    return call_pass(call);
}

static redop_status_t reduce(const nccl_call_t *call, redop_comm_t comm, redop_stream_t stream) {
    redop_type_t type = (redop_type_t)call->type;
    if (call->kind == CALL_REDUCE)
        return redop_reduce(call->send, call->recv, call->count, type, call->served, call->root,
                            comm, stream);
    return (call->kind == CALL_ALLREDUCE ? redop_allreduce : redop_reduce_scatter)(
        call->send, call->recv, call->count, type, call->served, comm, stream);
}

redop_status_t call_check_comm(const comm_t *comm) {
    if (comm_is_stopped(comm) || comm->finalized)
        return FAIL(REDOP_UNSUPPORTED, "the communicator has been %s, and takes no more calls",
                    comm->finalized ? "finalized" : "aborted or revoked");
    if (atomic_load(&comm->redop))
        return REDOP_OK;
    return comm->set_up.status ? error_repeat(&comm->set_up)
                               : FAIL(REDOP_UNSUPPORTED, "the communicator has no set-up");
}

redop_status_t call_serve(const nccl_call_t *call, const comm_t *comm, redop_stream_t stream) {
    redop_comm_t redop = atomic_load(&comm->redop);
    /* Before the launch, as NCCL does on older CUDA. After it, the event would wait for the peers.
     */
    redop_status_t status = CONFIG_HAS(call->config, launch_event) && call->config->launch_event
                                ? stream_mark(call->comm, stream, call->config->launch_event)
                                : REDOP_OK;
    if (status != REDOP_OK)
        return redop_comm_refuse(redop, stream, status);
    if (!call->config || call->config->max_ctas <= 0)
        return reduce(call, redop, stream);
    TRY(redop_comm_limit_blocks(redop, call->config->max_ctas));
    status = reduce(call, redop, stream);
    redop_comm_limit_blocks(redop, 0);
    return status;
}
