#include "transport/comm.h"

#include <redop/interpose.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/util.h"
#include "comm/group.h"

void comm_init(redop_comm_t comm, const transport_t *transport, const settings_t *settings,
               unsigned flags) {
    bool unlimited = (flags & REDOP_COMM_PATIENT) && !setting_text("REDOP_TIMEOUT");
    comm->magic = COMM_MAGIC;
    comm->transport = transport;
    comm->timeout_seconds = unlimited ? 0 : (double)settings->timeout_ms / 1000;
    comm->block_limit = SIZE_MAX;
    comm->checks = settings->check;
}

redop_status_t comm_check(redop_comm_t comm, const char *function) {
    if (comm && comm->magic == COMM_MAGIC)
        return REDOP_OK;
    return FAIL(REDOP_INVALID,
                "%s: the communicator is %s; make one with redop_comm_create_nccl "
                "or redop_comm_create_mpi",
                function, comm ? "not a live redop_comm_t" : "NULL");
}

redop_status_t comm_explain(uint32_t failure) {
    static const char *const fields[] = {[SIGN_COLLECTIVE] = "collective",
                                         [SIGN_ROOT] = "root",
                                         [SIGN_TYPE] = "type",
                                         [SIGN_OP] = "op",
                                         [SIGN_COUNT_LOW] = "count",
                                         [SIGN_COUNT_HIGH] = "count",
                                         [SIGN_SHARED_ARGS] = "op's arguments",
                                         [SIGN_PLAN] = "limit on thread blocks"};
    unsigned reporter = failure_reporter(failure), culprit = failure_culprit(failure);
    switch (failure_kind(failure)) {
    case 0:
        return REDOP_OK;
    case FAILED_TIMEOUT:
        if (culprit == reporter)
            return FAIL(REDOP_TIMED_OUT,
                        "rank %u waited for the others beyond the timeout (REDOP_TIMEOUT, or the "
                        "process group's); the communicator has failed",
                        reporter);
        return FAIL(REDOP_TIMED_OUT,
                    "rank %u did not arrive within the timeout (REDOP_TIMEOUT, or the process "
                    "group's), and rank %u waited for it; the communicator has failed",
                    culprit, reporter);
    case FAILED_ABORT:
        return FAIL(REDOP_ABORTED, "rank %u aborted the communicator", reporter);
    case FAILED_MISMATCH:
        return FAIL(REDOP_MISMATCH,
                    "rank %u and rank %u differ in their %s; all ranks must make the "
                    "same calls in the same order",
                    culprit, reporter, fields[failure_field(failure) % COUNT_OF(fields)]);
    case FAILED_ZERO_DIVISOR:
        return FAIL(REDOP_INVALID,
                    "rank %u's divisor, in device memory, was zero; the communicator "
                    "has failed",
                    reporter);
    case FAILED_IN_TRANSPORT:
        return FAIL(REDOP_TRANSPORT,
                    "NCCL or MPI reported an error on rank %u, as when a peer has died; the "
                    "communicator has failed",
                    reporter);
    case FAILED_ELSEWHERE:
        return FAIL(REDOP_TRANSPORT,
                    "another rank aborted or failed during a call, and its own error says why; "
                    "the communicator has failed");
    default:
        return FAIL(REDOP_TRANSPORT,
                    "rank %u refused a call or could not carry it out, and its own error "
                    "says why; the communicator has failed",
                    reporter);
    }
}

double comm_deadline(redop_comm_t comm) {
    double seconds; /* A watchdog thread asks too. */
    __atomic_load(&comm->timeout_seconds, &seconds, __ATOMIC_RELAXED);
    return seconds ? seconds_now() + seconds : INFINITY;
}

uint64_t node_identity(const settings_t *settings) {
    char name[256] = "";
    FILE *boot = settings->node_id ? NULL : fopen("/proc/sys/kernel/random/boot_id", "re");
    if (!boot || !fgets(name, sizeof name, boot))
        gethostname(name, sizeof name - 1);
    if (boot)
        fclose(boot);
    return hash_to_64(hash_text(HASH_START, settings->node_id ? settings->node_id : name));
}

uint64_t random_token(void) {
    uint64_t token;
    if (getrandom(&token, sizeof token, 0) != sizeof token)
        token = (uint64_t)getpid() << 40 ^ (uint64_t)(seconds_now() * 1e9);
    return token;
}

void call_signature(const call_t *call, uint32_t signature[SIGNATURE_WORDS]) {
    const shape_t *shape = &call->shape;
    if (call->refused) {
        memset(signature, 0, SIGNATURE_WORDS * sizeof *signature);
        signature[SIGN_COLLECTIVE] = CALL_REFUSED;
        return;
    }
    uint64_t count = shape->count;
    if (shape->offsets)
        count = hash_to_64(
            hash_bytes(HASH_START, shape->offsets, ((size_t)shape->ranks + 1) * sizeof(size_t)));
    signature[SIGN_COLLECTIVE] = shape->collective;
    signature[SIGN_ROOT] = (uint32_t)shape->root;
    signature[SIGN_TYPE] = (uint32_t)call->op.type->id | (uint32_t)call->op.variant->f32_output
                                                             << 16;
    signature[SIGN_OP] = call->op.named->signature;
    signature[SIGN_COUNT_LOW] = (uint32_t)count;
    signature[SIGN_COUNT_HIGH] = (uint32_t)(count >> 32);
}

redop_status_t redop_comm_destroy(redop_comm_t comm) {
    if (!comm)
        return REDOP_OK;
    TRY(comm_check(comm, "redop_comm_destroy"));
    if (group_holds(comm))
        return FAIL(REDOP_INVALID, "redop_comm_destroy: an open group has calls on this "
                                   "communicator; end the group first");
    *(volatile uint32_t *)&comm->magic = 0;
    comm->transport->destroy(comm);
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
    return comm->transport->prepare(comm, op);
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
