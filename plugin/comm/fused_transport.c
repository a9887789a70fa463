#include "comm/fused_transport.h"

#include "base/log.h"
#include "base/util.h"
#include "team/machine.h"
#include "transport/gpu/agree.h"
#include "transport/pcie/pcie.h"
#include "transport/peer/multimem.h"

/* Ranks that are all on one node. */
typedef struct {
    const member_t *members;
    int ranks, sharing; /* the most ranks on any one GPU */
    size_t resident;    /* the multiprocessors that each rank has at least */
    topology_t topology[MAX_PEERS];
} team_t;

static int ranks_on_gpu_of(roster_t roster, const member_t *member) {
    int count = 0;
    for (int r = 0; r < roster.all_count; r++)
        count += memcmp(roster.all[r].gpu, member->gpu, sizeof member->gpu) == 0;
    return count;
}

/* From here on the ranks agree over their sockets, unless they take the NCCL transport after all.
 */
static redop_status_t share_topology(gpu_comm_t *comm, team_t *team) {
    comm->sockets.rank = comm->base.rank;
    comm->sockets.ranks = comm->base.ranks;
    comm->sockets.secret = comm->base.token;
    for (int r = 0; r < comm->base.ranks; r++)
        if (!(comm->sockets.names[r] = team->members[r].socket_name))
            return FAIL(REDOP_UNSUPPORTED, "rank %d cannot open a Unix socket", r);
    char bus_id[32];
    topology_t own = {0};
    redop_status_t status = CU(DeviceGetPCIBusId, bus_id, sizeof bus_id, comm->device.ordinal);
    if (status == REDOP_OK)
        machine_probe(&own, bus_id, "");
    return agree(comm, status, &own, team->topology, sizeof own);
}

static redop_status_t form_team(gpu_comm_t *comm, roster_t roster, team_t *team) {
    const member_t *members = roster.members;
    const int ranks = comm->base.ranks;
    *team = (team_t){.members = members, .ranks = ranks, .sharing = 1, .resident = SIZE_MAX};
    if (ranks > MAX_PEERS)
        return FAIL(REDOP_UNSUPPORTED, "the fused paths take at most %d ranks", MAX_PEERS);
    for (int r = 0; r < ranks; r++) {
        if (members[r].node != members[0].node)
            return FAIL(REDOP_UNSUPPORTED, "rank 0 and rank %d are on different nodes", r);
        int here = ranks_on_gpu_of(roster, &members[r]);
        team->sharing = here > team->sharing ? here : team->sharing;
        team->resident = min_size(
            team->resident, max_size(members[r].multiprocessors / max_size((size_t)here, 1), 1));
    }
    return share_topology(comm, team);
}

size_t blocks_of(const member_t *members, int ranks, size_t usual) {
    size_t blocks = SIZE_MAX;
    for (int r = 0; r < ranks; r++)
        blocks = min_size(blocks, members[r].block_limit ? members[r].block_limit : usual);
    return blocks;
}

/* Blocks wait for each other, so all on a GPU must be resident at once. */
static size_t fused_blocks(const team_t *team, gpu_link_t link) {
    const size_t usual = peer_default_blocks(link, team->members[0].sm, team->resident);
    return min_size(blocks_of(team->members, team->ranks, usual), team->resident);
}

static redop_status_t try_peer(gpu_comm_t *comm, const team_t *team, const settings_t *settings) {
    if (settings->path == PATH_PCIE)
        return FAIL(REDOP_UNSUPPORTED, "REDOP_PATH is pcie");
    TRY(topology_allows_peer_memory(team->topology, team->ranks));
    comm->blocks = fused_blocks(team, topology_link(team->topology, team->ranks));
    TRY(peer_connect(comm, team->members, team->sharing, settings));
    return settings->multimem ? multimem_connect(comm, settings) : REDOP_OK;
}

/* Unless it is asked for, host memory is taken only where NCCL needs it too. */
static redop_status_t try_pcie(gpu_comm_t *comm, const team_t *team, const settings_t *settings,
                               unsigned flags) {
    const pairs_t pairs = settings->path == PATH_PCIE
                              ? NO_PAIR
                              : topology_pairs_with_peer_access(team->topology, team->ranks);
    if (pairs == EVERY_PAIR || (pairs == SOME_PAIRS && (flags & REDOP_COMM_FUSED_ONLY)))
        return FAIL(
            REDOP_UNSUPPORTED,
            "NCCL may have quicker links than host memory, which REDOP_PATH=pcie would take");
    TRY(topology_allows_host_memory(team->topology, team->ranks));
    comm->blocks = fused_blocks(team, LINK_HOST_MEMORY);
    return pcie_connect(comm, team->topology[comm->base.rank].numa_node, settings);
}

static void log_choice(const gpu_comm_t *comm, const char *path, const char *reason) {
    const scratch_layout_t *layout = &comm->peer->layout;
    if (comm->base.rank == 0)
        log_line("%d ranks take the %s path, with up to %zu blocks and %zu KiB each%s%s",
                 comm->base.ranks, path, layout->blocks, layout->total_bytes >> 10,
                 *reason ? ", because " : "", reason);
}

redop_status_t try_fused(gpu_comm_t *comm, roster_t roster, const settings_t *settings,
                         unsigned flags) {
    if (settings->path == PATH_NCCL)
        return FAIL(REDOP_UNSUPPORTED, "REDOP_PATH is nccl");
    team_t team;
    TRY(form_team(comm, roster, &team));
    redop_status_t status = try_peer(comm, &team, settings);
    if (status == REDOP_OK)
        log_choice(comm, "peer", "");
    if (status != REDOP_UNSUPPORTED || settings->path == PATH_PEER)
        return status;
    char no_peer[2 * VERDICT_PAYLOAD_BYTES];
    snprintf(no_peer, sizeof no_peer, "%s", redop_last_error());
    status = try_pcie(comm, &team, settings, flags);
    if (status == REDOP_OK)
        log_choice(comm, "pcie", no_peer);
    if (status == REDOP_OK && settings->multimem && comm->base.rank == 0)
        say("not using multimem: %s", no_peer);
    if (status == REDOP_UNSUPPORTED && settings->path != PATH_PCIE)
        return FAIL(status, "%s; and %s", no_peer, redop_last_error());
    return status;
}
