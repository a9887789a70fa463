/* Making a communicator: learn who the ranks are, and check that they belong together. */
#include <unistd.h>

#include "base/embedded.h"
#include "base/hash.h"
#include "base/trace.h"
#include "base/util.h"
#include "comm/choose_transport.h"
#include "comm/destroy_nccl.h"
#include "comm/group.h"
#include "handle/create.h"
#include "handle/map.h"
#include "nccl/settings.h"
#include "transport/gpu/agree.h"
#include "transport/gpu/kernel_set.h"

_Static_assert(sizeof(member_t) <= VERDICT_PAYLOAD_BYTES, "a member fits one agreement");

typedef struct {
    redop_comm_t *result;
    nccl_comm_t nccl;
    redop_comm_options_t options;
} request_t;

/* Process ids repeat across containers, and a forked child inherits the token. */
static uint64_t process_identity(void) {
    static atomic_uint_fast64_t token;
    uint_fast64_t none = 0;
    atomic_compare_exchange_strong(&token, &none, random_token());
    return atomic_load(&token) + (uint64_t)getpid();
}

/* All that it takes to talk to the other ranks. A failure here is this rank's alone, except that a
 * GPU which is too old for our kernels can still say so, and leaves its failure in `to_tell`. */
static redop_status_t open_channel(gpu_comm_t *comm, saved_error_t *to_tell) {
    int ordinal;
    TRY(nccl_status(nccl_settle(comm->nccl, NCCL_IN_PROGRESS, comm_deadline(&comm->base)),
                    "the NCCL communicator"));
    TRY(NCCL(CommCount, comm->nccl, &comm->base.ranks));
    TRY(NCCL(CommUserRank, comm->nccl, &comm->base.rank));
    TRY(NCCL(CommCuDevice, comm->nccl, &ordinal));
    redop_status_t opened = device_open(&comm->device, ordinal);
    TRY(opened == REDOP_UNSUPPORTED ? REDOP_OK : opened);
    error_save(to_tell, opened);
    TRY(CU(CtxSetCurrent, comm->device.context));
    relaxed_capture_enter(); /* for good: the thread is ours */
    TRY(CU(StreamCreate, &comm->stream, GPU_STREAM_NON_BLOCKING));
    size_t bytes = ((size_t)comm->base.ranks + 1) * sizeof(verdict_t);
    TRY(CU(MemHostAlloc, &comm->status, bytes, GPU_HOST_PORTABLE | GPU_HOST_MAPPED));
    memset(comm->status, 0, bytes);
    comm->verdicts = (verdict_t *)comm->status + 1;
    comm->base.context = comm->device.context;
    return order_create(&comm->order, &comm->device,
                        (order_rules_t){comm->rules.mixes_graphs, comm->rules.orders_launches});
}

static bool may_be_fused(const gpu_comm_t *comm, const settings_t *settings) {
    return comm->base.ranks > 1 && comm->base.ranks <= MAX_PEERS && settings->path != PATH_NCCL;
}

static redop_status_t introduce(gpu_comm_t *comm, member_t *self, const settings_t *settings,
                                const redop_comm_options_t *options) {
    self->comm_token = random_token();
    self->process = process_identity();
    self->node = node_identity(settings);
    self->build = hash_to_64(hash_text(hash_text(HASH_START, embedded_digest), redop_version()));
    if (settings->map && settings->policy != POLICY_OFF)
        self->map_files = map_files_digest(settings->map);
    self->block_limit = settings->max_ctas ? settings->max_ctas : (size_t)comm->rules.max_ctas;
    self->sm = comm->device.sm;
    self->multiprocessors = (uint64_t)comm->device.multiprocessors;
    self->context = comm->device.context;
    self->has_fixed_id = nccl_setting_text("NCCL_COMM_ID") != NULL;
    settings_shared(settings, self->settings);
    uint64_t name = random_token() | 1;
    if (comm->base.ranks > 1 && settings->path != PATH_NCCL &&
        sockets_open(&comm->sockets, name) == REDOP_OK)
        self->socket_name = name;
    TRY(CU(DeviceGetUuid, self->gpu, comm->device.ordinal));
    TRY(op_resolve(&comm->sum, SELF_CHECK_OP, SELF_CHECK_TYPE, 0, true));
    /* The first compile: a rank without NVRTC stops everyone here. */
    return load_first_kernels(comm, options, may_be_fused(comm, settings));
}

static redop_status_t compare_members(const member_t *members, int ranks) {
    for (int r = 1; r < ranks; r++) {
        if (members[r].build != members[0].build)
            return FAIL(REDOP_MISMATCH, "rank 0 and rank %d run different builds of redop", r);
        TRY(settings_compare(members[0].settings, members[r].settings, r));
        if (members[r].map_files != members[0].map_files)
            return FAIL(REDOP_MISMATCH,
                        "an op file in REDOP_MAP differs between rank 0 and rank %d, or one of "
                        "them cannot read it",
                        r);
    }
    return REDOP_OK;
}

static redop_status_t connect_members(gpu_comm_t *comm, const member_t *members,
                                      const settings_t *settings,
                                      const redop_comm_options_t *options) {
    TRY(compare_members(members, comm->base.ranks));
    comm->base.token = members[0].comm_token;
    await_turn(comm);
    TRY(choose_transport(comm, members, settings, options));
    comm->base.tells_refusals = comm->base.ranks > 1;
    comm->base.checks_pointers = comm->rules.checks_pointers;
    return REDOP_OK;
}

static redop_status_t set_up(gpu_comm_t *comm, const redop_comm_options_t *options) {
    settings_t settings = {0};
    saved_error_t local = {0};
    error_save(&local, settings_read(&settings)); /* told to the others below */
    if (options->failure != REDOP_OK)
        error_save(&local, FAIL(options->failure, "%s", options->reason ? options->reason : ""));
    comm_init(&comm->base, &local_transport, &settings, options->flags);
    nccl_settings_follow_plugin();
    nccl_keep_config(&comm->config, options->nccl_config);
    comm->rules = nccl_rules(options->nccl_config);
    member_t self = {0}, *members = NULL;
    redop_status_t status = open_channel(comm, &local);
    if (status == REDOP_OK) {
        members = calloc((size_t)comm->base.ranks, sizeof *members);
        if (local.status == REDOP_OK)
            error_save(&local,
                       members ? introduce(comm, &self, &settings, options) : FAIL_NO_MEMORY());
        status = agree(comm, error_repeat(&local), &self, members, sizeof self);
    }
    if (status == REDOP_OK && members)
        status = connect_members(comm, members, &settings, options);
    free(members);
    free(local.text);
    return status;
}

static redop_status_t create(void *data) {
    TRACE("redop_comm_create_nccl");
    const request_t *request = data;
    gpu_comm_t *comm = calloc(1, sizeof *comm);
    if (!comm)
        return FAIL_NO_MEMORY();
    comm->base.destroy = gpu_destroy;
    comm->nccl = request->nccl;
    comm->cancelled = request->options.cancelled;
    saved_error_t error = {0};
    if (error_save(&error, set_up(comm, &request->options)) == REDOP_OK)
        *request->result = &comm->base;
    else
        gpu_destroy(&comm->base);
    return error_take(&error);
}

static redop_status_t check_request(redop_comm_t *comm, nccl_comm_t nccl_comm,
                                    const redop_comm_options_t *options) {
    if (!comm || !nccl_comm || !options)
        return FAIL(REDOP_INVALID, "redop_comm_create_nccl: %s is NULL",
                    !comm     ? "comm"
                    : options ? "the ncclComm_t"
                              : "options");
    *comm = NULL;
    for (size_t i = 0; i < options->op_count; i++)
        TRY(op_check(options->ops[i], "redop_comm_create_nccl"));
    TRY(driver_start());
    return nccl_bind();
}

redop_status_t redop_comm_create_nccl_from(redop_comm_t *comm, nccl_comm_t nccl_comm,
                                           const redop_comm_options_t *options) {
    TRY(group_refuse(check_request(comm, nccl_comm, options)));
    request_t *request = malloc(sizeof *request);
    if (request)
        *request = (request_t){comm, nccl_comm, *options};
    return group_submit_job(nccl_comm, create, request);
}

redop_status_t redop_comm_create_nccl_until(redop_comm_t *comm, nccl_comm_t nccl_comm,
                                            unsigned flags, const int *cancelled) {
    return redop_comm_create_nccl_from(
        comm, nccl_comm, &(redop_comm_options_t){.flags = flags, .cancelled = cancelled});
}

redop_status_t redop_comm_create_nccl_with(redop_comm_t *comm, nccl_comm_t nccl_comm,
                                           unsigned flags) {
    return redop_comm_create_nccl_until(comm, nccl_comm, flags, NULL);
}

redop_status_t redop_comm_create_nccl(redop_comm_t *comm, nccl_comm_t nccl_comm) {
    return redop_comm_create_nccl_with(comm, nccl_comm, 0);
}
