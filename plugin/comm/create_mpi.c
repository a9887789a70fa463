/* Making a communicator from an MPI_Comm. */
#include <dlfcn.h>
#include <redop/detail/mpi_calls.h>
#include <redop/interpose.h>

#include "base/files.h"
#include "base/hash.h"
#include "base/library.h"
#include "base/log.h"
#include "base/trace.h"
#include "base/util.h"
#include "comm/mpi_calls.h"
#include "plan/tuning.h"

#define BRIDGE_FILE "libredop-bridge.so"

static const bridge_t *bridge;
static redop_status_t load_bridge(void) {
    void *handle = library_open_in(library_folder(), BRIDGE_FILE);
    if (!handle || !(bridge = dlsym(handle, "redop_bridge")))
        return FAIL(REDOP_MISSING,
                    "MPI support is missing (%s); install Open MPI and build redop again",
                    dlerror());
    return REDOP_OK;
}

static redop_status_t open_link(host_comm_t *comm, const void *mpi_comm, const void *channel) {
    static load_once_t once = LOAD_ONCE_INIT;
    TRY(load_once(&once, load_bridge));
    comm->bridge = bridge;
    const char *problem =
        bridge->open(&comm->link, mpi_comm, channel, &comm->base.rank, &comm->base.ranks);
    if (problem)
        return FAIL(REDOP_INVALID, "cannot use the MPI communicator: %s", problem);
    size_t ranks = (size_t)comm->base.ranks;
    comm->records = calloc(ranks, sizeof(verdict_t));
    comm->sources = calloc(ranks, sizeof(void *));
    comm->args = calloc(ranks, REDOP_LIMIT_ARGS);
    comm->addresses = calloc(ranks, sizeof *comm->addresses);
    return comm->records && comm->sources && comm->args && comm->addresses ? REDOP_OK
                                                                           : FAIL_NO_MEMORY();
}

static size_t slot_size(size_t total, int ranks) {
    return max_size(round_down(total / (size_t)ranks, PLAN_MIN_SLOT_BYTES), PLAN_MIN_SLOT_BYTES);
}

static uint32_t keep_mpi_moving(void *context) {
    const host_comm_t *comm = context;
    return comm->bridge->progress(comm->link)
               ? failure_of_rank(FAILED_IN_TRANSPORT, (uint32_t)comm->base.rank)
               : 0;
}

/* Laid out, and not yet attached. */
static node_t plan_node(host_comm_t *comm) {
    node_t node = {.rank = comm->base.rank,
                   .ranks = comm->base.ranks,
                   .timeout_seconds = &comm->base.timeout_seconds,
                   .progress = keep_mpi_moving,
                   .context = comm};
    node_lay_out(&node, REDOP_LIMIT_ARGS + 2 * SHARED_ONE_SHOT_BYTES,
                 slot_size(SHARED_STEP_BYTES, node.ranks));
    return node;
}

typedef struct {
    uint64_t node, version, settings[MAX_SHARED_SETTINGS];
    redop_mpi_address_t address;
    part_t part;
} member_t;

_Static_assert(sizeof(member_t) <= VERDICT_PAYLOAD_BYTES, "a member fits a record");

static member_t member(const host_comm_t *comm, int rank) {
    member_t copy;
    memcpy(&copy, comm->records[rank].payload, sizeof copy);
    return copy;
}

/* What set-up knows on this rank. */
typedef struct {
    host_comm_t *comm;
    const void *mpi_comm, *channel;
    unsigned flags;
    settings_t settings;
    member_t self;
    saved_error_t no_part; /* why it has none */
} setup_t;

/* On success the ranks' members are in comm->records. */
static redop_status_t meet(setup_t *setup, bool offers_memory) {
    host_comm_t *comm = setup->comm = calloc(1, sizeof *comm);
    const settings_t *settings = &setup->settings;
    if (!comm)
        return FAIL_NO_MEMORY();
    TRY(open_link(comm, setup->mpi_comm, setup->channel));
    redop_status_t status = settings_read(&setup->settings);
    comm_init(&comm->base, &host_transport, settings, setup->flags);
    comm->base.destroy = host_destroy;
    comm->base.blocks_the_caller = true;
    comm->counts = settings->stats;
    comm->eager = setup->channel && !settings->check;
    setup->self.node = node_identity(settings);
    setup->self.version = hash_to_64(hash_text(HASH_START, redop_version()));
    settings_shared(settings, setup->self.settings);
    size_t bytes = plan_node(comm).region_bytes;
    if (status == REDOP_OK && offers_memory)
        error_save(
            &setup->no_part,
            bytes > settings->scratch_bytes
                ? FAIL(REDOP_UNSUPPORTED, "the ranks would need more than REDOP_SCRATCH")
                : arena_take(&setup->self.part, bytes, settings->shared_bytes, comm->base.ranks));
    return link_agree(comm, status, &setup->self, sizeof setup->self);
}

static redop_status_t compare_members(host_comm_t *comm, const settings_t *settings) {
    member_t first = member(comm, 0);
    uint64_t *nodes = (uint64_t *)comm->args; /* free until the first call */
    for (int r = 0; r < comm->base.ranks; r++) {
        member_t other = member(comm, r);
        nodes[r] = other.node;
        comm->addresses[r] = other.address;
        if (other.version != first.version)
            return FAIL(REDOP_MISMATCH, "rank 0 and rank %d run different versions of redop", r);
        TRY(settings_compare(first.settings, other.settings, r));
    }
    comm->base.wire_group = settings_wire_group(settings, plan_wire_group(nodes, comm->base.ranks));
    butterfly_make(&comm->network.butterfly, nodes, comm->base.ranks, comm->base.rank);
    return REDOP_OK;
}

/* REDOP_UNSUPPORTED, on all ranks, if they cannot share memory. */
static redop_status_t connect_node(setup_t *setup) {
    host_comm_t *comm = setup->comm;
    part_t *parts = (part_t *)comm->args;
    _Static_assert(sizeof *parts <= REDOP_LIMIT_ARGS, "the room for arguments holds a part");
    for (int r = 0; r < comm->base.ranks; r++) {
        if (member(comm, r).node != setup->self.node)
            return FAIL(REDOP_UNSUPPORTED, "rank %d and rank %d are on different nodes",
                        comm->base.rank, r);
        parts[r] = member(comm, r).part;
    }
    error_repeat(&setup->no_part);
    for (int r = 0; r < comm->base.ranks; r++)
        if (parts[r].bytes == 0)
            return r == comm->base.rank
                       ? REDOP_UNSUPPORTED
                       : FAIL(REDOP_UNSUPPORTED, "rank %d has no shared memory to spare", r);
    node_t node = plan_node(comm);
    redop_status_t status =
        link_agree(comm, node_attach(&node, parts, (unsigned)setup->settings.first_epoch), NULL, 0);
    if (status == REDOP_OK)
        comm->node = node;
    else
        node_detach(&node, status != REDOP_UNSUPPORTED);
    /* After any other failure, some rank may think that all went well, and use the part. */
    if (status != REDOP_UNSUPPORTED)
        setup->self.part.bytes = 0;
    return status;
}

static redop_status_t choose_transport(setup_t *setup) {
    host_comm_t *comm = setup->comm;
    TRY(compare_members(comm, &setup->settings));
    if (setup->channel)
        TRY(link_status(comm, comm->bridge->connect(comm->link, comm->addresses)));
    comm->network.one_shot_bytes = MESSAGE_ONE_SHOT_BYTES;
    comm->network.scratch_bytes = scratch_bytes_for(comm->base.ranks, &setup->settings);
    redop_status_t status = connect_node(setup);
    if (status == REDOP_OK && comm->base.rank == 0)
        log_line("%d ranks share memory, %zu KiB each", comm->base.ranks,
                 comm->node.region_bytes >> 10);
    if (status != REDOP_UNSUPPORTED)
        return status;
    if (comm->base.rank == 0)
        log_line("%d ranks exchange MPI messages, because %s", comm->base.ranks,
                 redop_last_error());
    status = scratch_borrow(comm); /* now, when a lack of it can fail all ranks */
    scratch_return(comm);
    return link_agree(comm, status, NULL, 0);
}

static redop_status_t create(redop_comm_t *result, setup_t *setup) {
    TRACE("redop_comm_create_mpi");
    redop_status_t status = meet(setup, true);
    if (status == REDOP_OK)
        status = choose_transport(setup);
    arena_cancel(&setup->self.part); /* unless the node has taken it over */
    free(setup->no_part.text);
    if (status != REDOP_OK && setup->comm)
        host_destroy(&setup->comm->base);
    *result = status == REDOP_OK ? &setup->comm->base : NULL;
    return status;
}

redop_status_t redop_comm_create_mpi_at(redop_comm_t *result, const void *mpi_comm,
                                        unsigned flags) {
    if (!result || !mpi_comm)
        return FAIL(REDOP_INVALID, "redop_comm_create_mpi: comm is NULL");
    return create(result, &(setup_t){.mpi_comm = mpi_comm, .flags = flags});
}

redop_status_t redop_comm_borrow_mpi(redop_comm_t *result, const void *mpi_comm,
                                     const void *channel, redop_mpi_address_t address) {
    return create(result, &(setup_t){.mpi_comm = mpi_comm,
                                     .channel = channel,
                                     .flags = REDOP_COMM_PATIENT,
                                     .self.address = address});
}

redop_status_t redop_nccl_comm_from_mpi_at(struct ncclComm **result, const void *mpi_comm,
                                           int device) {
    if (!result || !mpi_comm)
        return FAIL(REDOP_INVALID, "redop_nccl_comm_from_mpi: nccl is NULL");
    setup_t setup = {.mpi_comm = mpi_comm};
    *result = NULL;
    redop_status_t status = meet(&setup, false);
    if (status == REDOP_OK)
        status = nccl_from_link(setup.comm, result, device);
    if (setup.comm)
        host_destroy(&setup.comm->base);
    return status;
}
