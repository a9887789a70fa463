/* Waiting for MPI, and agreeing through it. */
#include "transport/cpu/comm.h"

redop_status_t link_status(host_comm_t *comm, const char *problem) {
    if (!problem)
        return REDOP_OK;
    host_fail(comm, failure_of_rank(FAILED_IN_TRANSPORT, (uint32_t)comm->base.rank));
    comm->bridge->abandon(comm->link);
    comm->abandoned = true;
    return FAIL(REDOP_TRANSPORT, "MPI failed: %s", problem);
}

redop_status_t link_await(host_comm_t *comm) {
    patience_t patience = {.timeout_seconds = comm->base.timeout_seconds};
    for (;;) {
        bool done;
        TRY(link_status(comm, comm->bridge->test(comm->link, &done)));
        if (done)
            return REDOP_OK;
        if (!patience_yield(&patience) || atomic_load(&comm->failure)) {
            comm->bridge->abandon(comm->link);
            comm->abandoned = true;
            return host_fail(comm, failure_of_rank(FAILED_TIMEOUT, (uint32_t)comm->base.rank));
        }
    }
}

redop_status_t link_agree(host_comm_t *comm, redop_status_t so_far, const void *mine, size_t size) {
    verdict_write(&comm->records[comm->base.rank], ++comm->agreements, so_far, mine, size);
    TRY(link_status(comm, comm->bridge->all_gather(comm->link, comm->records, sizeof(verdict_t))));
    TRY(link_await(comm));
    return verdicts_read(comm->records, comm->base.ranks, comm->agreements, NULL, 0);
}
