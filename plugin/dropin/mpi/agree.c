/* Ranks whose settings differ would take different routes for one call, and wait for each other. */
#include "base/hash.h"
#include "base/settings.h"
#include "dropin/mpi/job.h"
#include "handle/map.h"
#include "team/verdict.h"

typedef struct {
    uint64_t version, policy, files, settings[MAX_SHARED_SETTINGS];
} choices_t;

static redop_status_t read_choices(choices_t *choices) {
    settings_t settings;
    TRY(settings_read(&settings));
    choices->version = hash_to_64(hash_text(HASH_START, redop_version()));
    choices->policy = settings.policy;
    if (settings.policy == POLICY_OFF) /* the rest then bears on none of MPI's own ops */
        return REDOP_OK;
    /* Now, while a failure can reach all ranks, and before the program changes its folder. */
    if (settings.plugins)
        TRY(redop_describe("sum", REDOP_F32, &(redop_info_t){.size = sizeof(redop_info_t)}));
    if (settings.map)
        map_register_files(settings.map);
    choices->files = settings.map ? map_files_digest(settings.map) : 0;
    settings_shared(&settings, choices->settings);
    return REDOP_OK;
}

static redop_status_t compare(const choices_t *first, const choices_t *own, int rank) {
    if (own->version != first->version)
        return FAIL(REDOP_MISMATCH, "rank 0 and rank %d run different versions of redop", rank);
    if (own->policy != first->policy)
        return FAIL(REDOP_MISMATCH,
                    "REDOP_POLICY differs between rank 0 and rank %d; set it alike on all", rank);
    TRY(settings_compare(first->settings, own->settings, rank));
    return own->files == first->files
               ? REDOP_OK
               : FAIL(REDOP_MISMATCH, "the files of REDOP_MAP differ between rank 0 and rank %d",
                      rank);
}

redop_status_t settings_agree(MPI_Comm comm) {
    int rank, ranks;
    PMPI_Comm_rank(comm, &rank);
    PMPI_Comm_size(comm, &ranks);
    choices_t own = {0};
    redop_status_t status = read_choices(&own);
    choices_t first = own;
    TRY(mpi_status(PMPI_Bcast(&first, sizeof first, MPI_BYTE, 0, comm), "MPI_Bcast"));
    if (status == REDOP_OK)
        status = compare(&first, &own, rank);

    int objector = status == REDOP_OK ? ranks : rank;
    TRY(mpi_status(real.Allreduce(MPI_IN_PLACE, &objector, 1, MPI_INT, MPI_MIN, comm),
                   "MPI_Allreduce"));
    if (objector == ranks)
        return REDOP_OK;
    verdict_t verdict = {.status = (int32_t)status};
    snprintf(verdict.payload, sizeof verdict.payload, "%s", redop_last_error());
    TRY(mpi_status(PMPI_Bcast(&verdict, sizeof verdict, MPI_BYTE, objector, comm), "MPI_Bcast"));
    return FAIL(verdict.status, "rank %d: %s", objector, verdict.payload);
}
