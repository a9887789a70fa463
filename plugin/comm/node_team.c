#include "comm/node_team.h"

#include "base/util.h"
#include "comm/fused_transport.h"
#include "cuda/preload.h"
#include "handle/create.h"
#include "transport/gpu/agree.h"
#include "transport/nccl/messages.h"
#include "transport/pcie/pcie.h"

/* No general kernel stands in for the gather. */
static redop_status_t load_gather(const gpu_comm_t *comm, int team_ranks) {
    op_t bytes;
    TRY(op_resolve(&bytes, GATHER_OP, GATHER_TYPE, 0, true));
    const kernel_key_t key = team_gather_key(&bytes, team_ranks);
    if (!comm->makes_do)
        kernels_preload(&key, 1, &comm->device);
    return kernel_is_loaded(&key, &comm->device)
               ? REDOP_OK
               : FAIL(REDOP_UNSUPPORTED, "it cannot load the kernel for that now");
}

static redop_status_t open_team(gpu_comm_t *comm, int team_ranks) {
    gpu_comm_t *team = comm->team = calloc(1, sizeof *team);
    if (!team || !(team->verdicts = calloc((size_t)team_ranks, sizeof *team->verdicts)))
        return FAIL_NO_MEMORY();
    team->base = comm->base;
    team->base.rank = comm->base.rank % team_ranks;
    team->base.ranks = team_ranks;
    team->rules = comm->rules;
    team->device = comm->device;
    team->makes_do = comm->makes_do;
    team->stream = comm->stream;
    team->status = comm->status;
    team->cancelled = comm->cancelled;
    team->sum = comm->sum;
    team->sockets = comm->sockets;
    comm->sockets = (sockets_t){0};
    TRY(order_create(&team->order, &team->device, comm->order.rules));
    return load_gather(comm, team_ranks);
}

static redop_status_t connect_team(gpu_comm_t *comm, const member_t *members,
                                   const settings_t *settings) {
    gpu_comm_t *team = comm->team;
    settings_t own = *settings;
    own.multimem = MULTIMEM_OFF;
    own.cpu_fold = CPU_FOLD_OFF;
    own.scratch_bytes = message_team_scratch(settings);
    const roster_t roster = {members + (comm->base.rank - team->base.rank), members,
                             comm->base.ranks};
    /* Where only some pairs have peer access, NCCL's messages use it. */
    const redop_status_t status = try_fused(team, roster, &own, REDOP_COMM_FUSED_ONLY);
    comm->stuck = team->stuck;
    sockets_close(&team->sockets);
    return status;
}

redop_status_t node_team_connect(gpu_comm_t *comm, const member_t *members, int team_ranks,
                                 const settings_t *settings) {
    TRY(agree(comm, open_team(comm, team_ranks), NULL, NULL, 0));
    const redop_status_t status = agree(comm, connect_team(comm, members, settings), NULL, NULL, 0);
    if (status == REDOP_UNSUPPORTED)
        peer_disconnect(comm->team);
    return status;
}

void node_team_disconnect(gpu_comm_t *comm, bool with_device) {
    gpu_comm_t *team = comm->team;
    if (!team)
        return;
    order_destroy(&team->order);
    if (with_device)
        peer_disconnect(team);
    pcie_disconnect(team);
    if (with_device && team->check_values)
        cu.MemFreeHost(team->check_values);
    sockets_close(&team->sockets);
    free(team->peer);
    free(team->verdicts);
    free(team);
    comm->team = NULL;
}
