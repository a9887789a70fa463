#include "comm/choose_transport.h"

#include "base/log.h"
#include "base/util.h"
#include "comm/fused_transport.h"
#include "comm/node_team.h"
#include "plan/tuning.h"
#include "transport/nccl/messages.h"

static void place_ranks(gpu_comm_t *comm, const member_t *members, const settings_t *settings,
                        butterfly_t *butterfly) {
    uint64_t *nodes = (uint64_t *)comm->verdicts; /* idle until the next agreement */
    for (int r = 0; r < comm->base.ranks; r++)
        nodes[r] = members[r].node;
    butterfly_make(butterfly, nodes, comm->base.ranks, comm->base.rank);
    comm->base.wire_group = settings_wire_group(settings, plan_wire_group(nodes, comm->base.ranks));
    memset(nodes, 0, (size_t)comm->base.ranks * sizeof *nodes);
}

static redop_status_t take_messages(gpu_comm_t *comm, const member_t *members,
                                    const butterfly_t *butterfly, const settings_t *settings,
                                    const redop_comm_options_t *options) {
    if (comm->base.rank == 0 && settings->multimem)
        say("not using multimem: %s", redop_last_error());
    if (comm->base.rank == 0)
        log_line("%d ranks take the nccl path, because %s", comm->base.ranks, redop_last_error());
    comm->blocks = blocks_of(members, comm->base.ranks, DEFAULT_BLOCKS);
    const bool tries_teams = butterfly->team && settings->path != PATH_NCCL;
    const redop_status_t teams = tries_teams
                                     ? node_team_connect(comm, members, butterfly->team, settings)
                                     : REDOP_UNSUPPORTED;
    TRY(teams == REDOP_UNSUPPORTED ? REDOP_OK : teams);
    if (tries_teams && teams != REDOP_OK && comm->base.rank == 0)
        log_line("NCCL moves the bytes inside each node too, because %s", redop_last_error());
    sockets_close(&comm->sockets);
    return message_connect(comm, members, butterfly, teams == REDOP_OK, settings, options);
}

redop_status_t choose_transport(gpu_comm_t *comm, const member_t *members,
                                const settings_t *settings, const redop_comm_options_t *options) {
    butterfly_t butterfly;
    place_ranks(comm, members, settings, &butterfly);
    if (comm->base.ranks == 1)
        return REDOP_OK;
    const redop_status_t status =
        try_fused(comm, (roster_t){members, members, comm->base.ranks}, settings, options->flags);
    if (status != REDOP_UNSUPPORTED)
        return status;
    if (settings->path == PATH_PEER || settings->path == PATH_PCIE)
        return FAIL(status, "the %s path was asked for, but %s",
                    settings->path == PATH_PEER ? "peer" : "pcie", redop_last_error());
    return options->flags & REDOP_COMM_FUSED_ONLY
               ? status
               : take_messages(comm, members, &butterfly, settings, options);
}
