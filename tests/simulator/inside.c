#include "simulator/inside.h"

#include "transport/pcie/pcie.h"

void take_uneven_scatters(redop_comm_t comm, bool takes) { comm->blocks_the_caller = takes; }

void keep_folds_on_gpu(redop_comm_t comm) { gpu_comm(comm)->pcie->cpu_least_bytes = SIZE_MAX; }

void move_to_node(void *message, char node) {
    verdict_t *verdict = message;
    if (verdict->number == 1 && verdict->status == REDOP_OK)
        memset(verdict->payload + offsetof(member_t, node), node, sizeof(uint64_t));
}

void note_abort(redop_comm_t comm) {
    gpu_comm(comm)->status->failure = failure_of_rank(FAILED_ABORT, (uint32_t)comm->rank);
}

void hear_of_abort(redop_comm_t comm) {
    *(uint32_t *)peer_failure_word(gpu_comm(comm)->team) = failure_of_rank(FAILED_ABORT, 0);
}
