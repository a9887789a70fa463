#include "transport/comm.h"

#include <redop/interpose.h>
#include <stdatomic.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/util.h"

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
    static const char plan[] =
        "group of calls (a count, type or op in it, or where it ends), or in "
        "their limit on thread blocks";
    static const char *const fields[] = {[SIGN_COLLECTIVE] = "collective",
                                         [SIGN_ROOT] = "root",
                                         [SIGN_TYPE] = "type",
                                         [SIGN_OP] = "op",
                                         [SIGN_COUNT_LOW] = "count",
                                         [SIGN_COUNT_HIGH] = "count",
                                         [SIGN_SHARED_ARGS] = "op's arguments",
                                         [SIGN_PLAN] = plan};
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

static uint64_t machine_identity(void) {
    char name[256] = "";
    FILE *boot = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (!boot || !fgets(name, sizeof name, boot))
        gethostname(name, sizeof name - 1);
    if (boot)
        fclose(boot);
    return hash_to_64(hash_text(HASH_START, name));
}

/* The machine's is kept, since reading a file shows in a short-lived communicator's cost. */
uint64_t node_identity(const settings_t *settings) {
    static atomic_uint_fast64_t machine;
    if (settings->node_id)
        return hash_to_64(hash_text(HASH_START, settings->node_id));
    if (!machine)
        machine = machine_identity();
    return machine;
}

uint64_t random_token(void) {
    uint64_t token;
    if (getrandom(&token, sizeof token, 0) != sizeof token)
        token = (uint64_t)getpid() << 40 ^ (uint64_t)(seconds_now() * 1e9);
    return token;
}
