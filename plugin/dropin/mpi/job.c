#include "dropin/mpi/job.h"

#include <stdatomic.h>

#include "base/log.h"
#include "base/settings.h"
#include "dropin/mpi/channel.h"
#include "dropin/mpi/comms.h"
#include "dropin/mpi/datatypes.h"
#include "mpi/faults.h"

/* Only when neither the world nor a session is left. A rank may still be in a session's call that
 * another made before MPI_Finalize, and MPI keeps the world's channel alive for that long. */
static void end_job(void) {
    comms_disconnect_all();
    channel_close_world();
    datatypes_end(true); /* MPICH warns of any that are left */
}

/* MPI_Finalize deletes MPI_COMM_SELF's attributes first, while MPI still works, and the oldest of
 * them last. So the program's own callbacks there may still reduce. */
static int end_world(MPI_Comm comm, int keyval, void *value, void *extra) {
    (void)comm, (void)keyval, (void)value, (void)extra;
    thread_changes_job = true;
    if (job_state.sessions == 0)
        end_job();
    return MPI_SUCCESS;
}

static redop_status_t start_world(void) {
    int key, ranks;
    job_state.tolerates_faults = faults_are_tolerated();
    TRY(settings_agree(MPI_COMM_WORLD));
    TRY(channel_open_world());
    TRY(mpi_status(PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, end_world, &key, NULL),
                   "MPI_Comm_create_keyval"));
    TRY(mpi_status(PMPI_Comm_set_attr(MPI_COMM_SELF, key, NULL), "MPI_Comm_set_attr"));
    PMPI_Comm_free_keyval(&key);

    settings_t settings;
    redop_comm_t world;
    TRY(settings_read(&settings));
    if (settings.wire != WIRE_EXACT)
        say("REDOP_WIRE has no effect on MPI's reductions, which stay exact");
    PMPI_Comm_size(MPI_COMM_WORLD, &ranks);
    return ranks > 1 && settings.policy != POLICY_OFF ? comm_find(&world, MPI_COMM_WORLD)
                                                      : REDOP_OK;
}

static int after_init(int result, const char *function) {
    reduction_t call = {.function = function, .comm = MPI_COMM_WORLD};
    thread_changes_job = false;
    return result == MPI_SUCCESS ? conclude(&call, start_world()) : result;
}

int own_Init(int *argc, char ***argv) {
    thread_changes_job = true;
    return after_init(real.Init(argc, argv), "MPI_Init");
}

int own_Init_thread(int *argc, char ***argv, int required, int *provided) {
    thread_changes_job = true;
    return after_init(real.Init_thread(argc, argv, required, provided), "MPI_Init_thread");
}

/* A later session starts MPI afresh, and no handle from before means anything to it. */
static void forget_handles_if_ended(void) {
    if (job_state.sessions > 0 || world_is_running())
        return;
    comms_forget();
    datatypes_end(false);
}

int own_Finalize(void) {
    int result = real.Finalize();
    thread_changes_job = false;
    forget_handles_if_ended();
    return result;
}

#ifdef MPI_SESSION_NULL

int own_Session_init(MPI_Info info, MPI_Errhandler handler, MPI_Session *session) {
    thread_changes_job = true;
    int result = real.Session_init(info, handler, session);
    thread_changes_job = false;
    job_state.sessions += result == MPI_SUCCESS;
    return result;
}

int own_Session_finalize(MPI_Session *session) {
    if (job_state.sessions == 1 && !world_is_running())
        end_job();
    if (job_state.sessions == 1)
        channels_close_sessions();
    int result = real.Session_finalize(session);
    thread_changes_job = false; /* MPICH may have put end_world off until now */
    job_state.sessions -= result == MPI_SUCCESS;
    forget_handles_if_ended();
    return result;
}

/* Every communicator of a session stems from one of these, so this is where its ranks first meet.
 */
int own_Comm_create_from_group(MPI_Group group, const char *tag, MPI_Info info,
                               MPI_Errhandler handler, MPI_Comm *comm) {
    int result = real.Comm_create_from_group(group, tag, info, handler, comm);
    if (result != MPI_SUCCESS || thread_changes_job || *comm == MPI_COMM_NULL)
        return result;
    reduction_t call = {.function = "MPI_Comm_create_from_group", .comm = *comm};
    redop_status_t status = settings_agree(*comm);
    return conclude(&call, status == REDOP_OK ? channel_cover(*comm) : status);
}

#endif
