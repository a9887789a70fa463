/* Building the NCCL transport: a private communicator, already connected, and its scratch. */
#include "base/util.h"
#include "handle/create.h"
#include "plan/tuning.h"
#include "transport/gpu/agree.h"
#include "transport/gpu/kernel_set.h"
#include "transport/nccl/letters.h"
#include "transport/nccl/messages.h"
#include "transport/nccl/watchdog.h"

static redop_status_t place_ranks(gpu_comm_t *comm, const member_t *members,
                                  const butterfly_t *butterfly, bool has_teams) {
    messages_t *messages = comm->messages = calloc(1, sizeof *messages);
    if (!messages)
        return FAIL_NO_MEMORY();
    int in_process = 0;
    for (int r = 0; r < comm->base.ranks; r++)
        in_process += members[r].process == members[comm->base.rank].process;
    if (!(messages->siblings = siblings_join(comm->base.token, in_process)))
        return FAIL_NO_MEMORY();
    messages->network.butterfly = *butterfly;
    messages->network.has_teams = has_teams;
    if (has_teams) {
        TRY(op_resolve(&messages->team_work.bytes, GATHER_OP, GATHER_TYPE, 0, true));
        TRY(fork_create(&messages->team_work.fork));
    }
    return letters_plan(messages);
}

/* Returns the offset of the next `bytes` in the allocation. */
static size_t take(size_t *total, size_t bytes) {
    const size_t at = *total;
    *total += round_up(bytes, 256);
    return at;
}

/* The plans depend on the room for data, so that leaves out the letters, of which ranks have
 * different numbers. They fit in the eighth that is left over. */
static redop_status_t allocate(gpu_comm_t *comm, const settings_t *settings) {
    messages_t *messages = comm->messages;
    letters_t *letters = &messages->letters;
    const size_t ranks = (size_t)comm->base.ranks, peers = letters->peer_count;
    size_t total = 0;
    take(&total, ranks * sizeof(call_record_t));
    const size_t state = take(&total, sizeof *messages->state);
    if (settings->scratch_bytes < 2 * total)
        return FAIL(REDOP_INVALID,
                    "REDOP_SCRATCH is too small for %zu ranks; give at least %zu bytes", ranks,
                    2 * total);
    const size_t eighth = round_down((settings->scratch_bytes - total) / 8, PLAN_MIN_SLOT_BYTES);
    messages->network.one_shot_bytes = settings->one_shot_bytes;
    messages->network.scratch_bytes =
        min_size((messages->network.has_teams ? 4 : 6) * eighth, NCCL_ROUND_BYTES);
    messages->fusion.bytes = min_size(eighth, FUSION_BYTES);
    messages->bounce.chunk_bytes = messages->network.scratch_bytes;
    const size_t list = take(&total, peers * sizeof *letters->peers);
    const size_t outbox = take(&total, peers * letters->bytes),
                 inbox = take(&total, peers * letters->bytes);
    const size_t fusion = take(&total, messages->fusion.bytes);
    const size_t scratch = take(&total, messages->network.scratch_bytes);

    TRY(CU(MemHostAlloc, &messages->heads_seen, (peers + 1) * sizeof(letter_head_t), 0));
    TRY(CU(MemAlloc, &messages->records, total));
    char *start = (char *)messages->records;
    messages->state = (guard_state_t *)(start + state);
    letters->peers_there = (const int *)(start + list);
    letters->outbox = start + outbox;
    letters->inbox = start + inbox;
    messages->fusion.buffer = start + fusion;
    messages->network.scratch = start + scratch;
    TRY(CU(MemsetD32Async, start, 0, fusion / 4, comm->stream));
    /* A copy from pageable memory could wait for the device. */
    memcpy(messages->heads_seen, letters->peers, peers * sizeof *letters->peers);
    TRY(CU(MemcpyAsync, start + list, messages->heads_seen, peers * sizeof *letters->peers,
           comm->stream));
    TRY(await_setup_stream(comm));
    memset(messages->heads_seen, 0, (peers + 1) * sizeof(letter_head_t));
    return REDOP_OK;
}

typedef struct {
    const gpu_comm_t *comm;
    size_t amount;
} warm_up_t;

static int post_letters(void *data) {
    const warm_up_t *up = data;
    return letters_swap_all(up->comm, up->comm->stream);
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
    bool gathers = !comm->rules.restricts_collectives && !network->butterfly.levels;
    TRY(run(comm, post_letters, 0));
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
                               const butterfly_t *butterfly, bool has_teams,
                               const settings_t *settings, const redop_comm_options_t *options) {
    redop_status_t status = place_ranks(comm, members, butterfly, has_teams);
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
    if (with_device && comm->stream) /* The watchdog may have left copies there. */
        cu.StreamSynchronize(comm->stream);
    if (with_device)
        siblings_leave(messages->siblings, messages->nccl, messages->in_graphs);
    if (with_device && messages->records)
        cu.MemFree(messages->records);
    if (with_device && messages->heads_seen)
        cu.MemFreeHost(messages->heads_seen);
    bounce_close(&messages->bounce, with_device);
    if (with_device)
        fork_destroy(&messages->team_work.fork);
    free(messages->team_work.calls);
    free(messages->team_work.parts);
    free(messages->letters.peers);
    free(messages->letters.levels);
    free(messages);
    comm->messages = NULL;
}
