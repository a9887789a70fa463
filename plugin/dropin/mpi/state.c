#include "dropin/mpi/state.h"

job_state_t job_state;
_Thread_local bool thread_changes_job;

bool job_is_changing(void) { return thread_changes_job; }
bool job_tolerates_faults(void) { return job_state.tolerates_faults; }

bool world_is_running(void) {
    int started = 0, finished = 0;
    PMPI_Initialized(&started);
    PMPI_Finalized(&finished);
    return started && !finished;
}

redop_status_t require_mpi_running(const char *function) {
    return job_state.sessions > 0 || world_is_running()
               ? REDOP_OK
               : FAIL(REDOP_INVALID, "%s: MPI is not running; call MPI_Init first", function);
}
