/* Building the NCCL transport: a private communicator, already connected, and its scratch. */
#include "base/util.h"
#include "plan/tuning.h"
#include "transport/gpu/agree.h"
#include "transport/gpu/kernel_set.h"
#include "transport/nccl/guard.h"
#include "transport/nccl/watchdog.h"

static redop_status_t place_ranks(gpu_comm_t *comm, const member_t *members) {
    messages_t *messages = comm->messages = calloc(1, sizeof *messages);
    if (!messages)
        return FAIL_NO_MEMORY();
    size_t ranks = (size_t)comm->base.ranks;
    int in_process = 0;
    for (size_t r = 0; r < ranks; r++)
        in_process += members[r].process == members[comm->base.rank].process;
    messages->siblings = siblings_join(comm->base.token, in_process);
    uint64_t *nodes = malloc(ranks * sizeof *nodes);
    messages->peers = malloc(ranks * sizeof *messages->peers);
    bool allocated = nodes && messages->peers && messages->siblings;
    for (size_t r = 0; allocated && r < ranks; r++)
        nodes[r] = members[r].node;
    if (allocated)
        butterfly_make(&messages->network.butterfly, nodes, comm->base.ranks, comm->base.rank);
    for (int r = 0; allocated && r < comm->base.ranks; r++)
        if (butterfly_connects(&messages->network.butterfly, r))
            messages->peers[messages->peer_count++] = r;
    free(nodes);
    return allocated ? REDOP_OK : FAIL_NO_MEMORY();
}

static redop_status_t allocate(gpu_comm_t *comm, const settings_t *settings) {
    messages_t *messages = comm->messages;
    const size_t ranks = (size_t)comm->base.ranks, alignment = 256;
    const size_t records = ranks * sizeof(call_record_t);
    const size_t control = round_up(records + ranks * sizeof *messages->votes, alignment);
    if (settings->scratch_bytes < 2 * control)
        return FAIL(REDOP_INVALID,
                    "REDOP_SCRATCH is too small for %zu ranks; give at least %zu bytes", ranks,
                    2 * control);
    messages->network.one_shot_bytes = settings->one_shot_bytes;
    messages->network.scratch_bytes = min_size(settings->scratch_bytes - control, NCCL_ROUND_BYTES);
    messages->bounce.chunk_bytes = messages->network.scratch_bytes;
    TRY(CU(MemHostAlloc, &messages->records_seen, records, 0));
    memset(messages->records_seen, 0, records);
    TRY(CU(MemAlloc, &messages->records, control + messages->network.scratch_bytes));
    messages->votes = (uint64_t *)(messages->records + ranks);
    messages->network.scratch = (char *)messages->records + control;
    return CU(MemsetD32Async, messages->records, 0, control / 4, comm->stream);
}

typedef struct {
    const gpu_comm_t *comm;
    size_t amount;
} warm_up_t;

static int post_handshake(void *data) {
    const warm_up_t *up = data;
    return guard_post_handshake(up->comm, up->comm->stream);
}

static int post_vote(void *data) {
    const warm_up_t *up = data;
    return guard_post_vote(up->comm, up->comm->stream, up->amount);
}

static int post_all_gather(void *data) {
    const warm_up_t *up = data;
    char *all = up->comm->messages->network.scratch;
    return nccl.AllGather(all + (size_t)up->comm->base.rank * up->amount, all, up->amount,
                          NCCL_BYTE, up->comm->messages->nccl, up->comm->stream);
}

static redop_status_t run(gpu_comm_t *comm, int (*post)(void *), size_t amount) {
    TRY(post_for_setup(comm, comm->messages->nccl, post, &(warm_up_t){comm, amount}));
    return await_setup_stream(comm);
}

/* NCCL connects, and allocates, when a peer or an algorithm is first used, and it picks algorithms
 * by size. Here that cannot block a call that should be asynchronous. */
static redop_status_t warm_up(gpu_comm_t *comm) {
    const network_t *network = &comm->messages->network;
    bool gathers = !comm->rules.restricts_collectives && comm->base.ranks <= MAX_FLAT_RANKS;
    TRY(run(comm, post_handshake, 0));
    for (size_t step = 0; step < guard_vote_steps(comm); step++)
        TRY(run(comm, post_vote, step));
    for (size_t bytes = network->scratch_bytes / (size_t)comm->base.ranks; gathers && bytes >= KIB;
         bytes /= 16)
        TRY(run(comm, post_all_gather, round_down(bytes, 16)));
    return REDOP_OK;
}

static redop_status_t split(const gpu_comm_t *comm, nccl_comm_t parent, nccl_comm_t *child,
                            nccl_config_t config) {
    nccl.GroupStart(); /* Only a group's end says whether the split is still under way. */
    int posted = nccl.CommSplit(parent, 0, comm->base.rank, child, &config);
    int result = nccl_settle(parent, nccl.GroupEnd(), __builtin_inf());
    if (result == NCCL_SUCCESS && *child)
        result = nccl_settle(*child, NCCL_IN_PROGRESS, __builtin_inf());
    return nccl_status(posted ? posted : result, "ncclCommSplit");
}

/* With NCCL_COMM_ID every unique id names one port of one host, so a split has to do. A child
 * shares its connections if its parent says so; the child's own child does not. */
static redop_status_t create_by_split(gpu_comm_t *comm, nccl_config_t config) {
    nccl_comm_t between = NULL;
    bool always_shares = nccl_rules(&config).may_share;
    TRY(agree(comm,
              always_shares
                  ? FAIL(REDOP_UNSUPPORTED,
                         "NCCL_COMM_ID and NCCL_COMM_SPLIT_SHARE_RESOURCES together leave "
                         "no way to make a private communicator")
                  : REDOP_OK,
              NULL, NULL, 0));
    TRY(comm->rules.may_share ? split(comm, comm->nccl, &between, config) : REDOP_OK);
    redop_status_t status =
        split(comm, between ? between : comm->nccl, &comm->messages->nccl, config);
    if (between) /* An abort would reach the parent too. */
        nccl.CommDestroy(between);
    return status;
}

static redop_status_t create_by_id(gpu_comm_t *comm, nccl_config_t config) {
    nccl_id_t id = {0};
    TRY(agree(comm, comm->base.rank == 0 ? NCCL(GetUniqueId, &id) : REDOP_OK, &id, NULL,
              sizeof id));
    memcpy(&id, comm->verdicts[0].payload, sizeof id);
    return nccl_create_with(&comm->messages->nccl, comm->base.ranks, &id, comm->base.rank, &config);
}

redop_status_t message_connect(gpu_comm_t *comm, const member_t *members,
                               const settings_t *settings, const redop_comm_options_t *options) {
    redop_status_t status = place_ranks(comm, members);
    if (status == REDOP_OK) {
        load_message_kernels(comm, &comm->messages->network, options);
        status = allocate(comm, settings);
    }
    TRY(agree(comm, status, NULL, NULL, 0));
    bool has_fixed_id = false;
    for (int r = 0; r < comm->base.ranks; r++)
        has_fixed_id |= members[r].has_fixed_id;
    nccl_config_t config = nccl_private_config(options->nccl_config ? &comm->config.config : NULL,
                                               (int)min_size(settings->max_ctas, 64));
    TRY(agree(comm, (has_fixed_id ? create_by_split : create_by_id)(comm, config), NULL, NULL, 0));
    status = warm_up(comm);
    TRY(agree(comm, status == REDOP_OK ? watchdog_start(comm) : status, NULL, NULL, 0));
    comm->base.transport = &message_transport;
    return REDOP_OK;
}

/* Unless set-up has ended well, the other ranks may not be there to finalize with. */
void message_abandon(gpu_comm_t *comm) {
    if (comm->messages && comm->messages->nccl && comm->base.transport != &message_transport) {
        nccl.CommAbort(comm->messages->nccl);
        comm->messages->nccl = NULL;
    }
}

void message_disconnect(gpu_comm_t *comm, bool with_device) {
    messages_t *messages = comm->messages;
    if (!messages)
        return;
    watchdog_stop(comm);
    if (with_device)
        siblings_leave(messages->siblings, messages->nccl, messages->in_graphs);
    if (with_device && messages->records)
        cu.MemFree(messages->records);
    if (with_device && messages->records_seen)
        cu.MemFreeHost(messages->records_seen);
    bounce_close(&messages->bounce, with_device);
    free(messages->peers);
    free(messages);
    comm->messages = NULL;
}
