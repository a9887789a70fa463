#include "transport/peer/multimem.h"

#include <redop/detail/multimem_forms.h>

#include "base/log.h"
#include "base/util.h"
#include "cuda/nvrtc.h"
#include "transport/gpu/agree.h"

#define KIND(op, mean, stand_in)                                                                   \
    {                                                                                              \
        "collective/multimem", "redop_multimem",                                                   \
            "#define REDOP_SWITCH_OP " #op "\n#define REDOP_SWITCH_MEAN " #mean                    \
            "\n#define REDOP_SWITCH_STAND_IN " #stand_in                                           \
    }
#define THROUGH(op, mean)                                                                          \
#op, { KIND(op, mean, 0), KIND(op, mean, 1) }

/* Integer min and max arrive here as minmax. */
static const struct {
    const char *ours, *switch_op;
    kernel_kind_t kinds[2];
} ops[] = {{"sum", THROUGH(add, 0)},        {"premulsum", THROUGH(add, 0)},
           {"sumpostdiv", THROUGH(add, 0)}, {"avg", THROUGH(add, 1)},
           {"min", THROUGH(min, 0)},        {"minmax", THROUGH(min, 0)},
           {"max", THROUGH(max, 0)},        {"band", THROUGH(bit_and, 0)},
           {"bor", THROUGH(bit_or, 0)},     {"bxor", THROUGH(bit_xor, 0)}};

#define LIST_FORM(op, TYPE, type, how, as, registers) {#op, REDOP_##TYPE},
static const struct {
    const char *op;
    redop_type_t type;
} forms[] = {REDOP_MULTIMEM_FORMS(LIST_FORM) REDOP_MULTIMEM_FP8_FORMS(LIST_FORM)};

enum { FIRST_SM = 90, FIRST_FP8_SM = 100 };

static bool has_form(const char *op, redop_type_t type) {
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        if (forms[i].type == type && strcmp(forms[i].op, op) == 0)
            return true;
    return false;
}

/* GPUs on one switch are of one architecture, so every rank answers alike. */
const kernel_kind_t *multimem_find_kernel(const gpu_comm_t *comm, const op_t *op) {
    const variant_t *variant = op->variant;
    bool stand_in = comm->peer.multimem == MULTIMEM_STAND_IN;
    bool wraps = (op->named->traits & OP_AVERAGES) &&
                 (op->type->kind & (REDOP_KIND_SIGNED | REDOP_KIND_UNSIGNED));
    bool too_early = op->type->size == 1 && !stand_in && comm->device.sm < FIRST_FP8_SM;
    if (variant->f32_output || wraps || too_early)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        if (strcmp(ops[i].ours, variant->definition->name) == 0 &&
            has_form(ops[i].switch_op, variant->type->id))
            return &ops[i].kinds[stand_in];
    return NULL;
}

redop_status_t multimem_get(gpu_function_t *kernel, const gpu_comm_t *comm, const op_t *op) {
    device_t target = comm->device;
    if (op->type->size == 1 && comm->peer.multimem == MULTIMEM_ON)
        target.sm |= SM_SPECIFIC;
    return kernel_get(kernel, op->variant, multimem_find_kernel(comm, op), comm->base.ranks,
                      &target);
}

static redop_status_t allocate(gpu_comm_t *comm, const settings_t *settings) {
    int supported = 0;
    cu.DeviceGetAttribute(&supported, GPU_MULTICAST, comm->device.ordinal);
    if (comm->device.sm < FIRST_SM || !supported)
        return FAIL(REDOP_UNSUPPORTED,
                    "the GPU has no multicast; that takes sm_90 or later on an NVSwitch");
    if (!nccl.GetLsaMultimemDevicePointer)
        return FAIL(REDOP_UNSUPPORTED, "NCCL gives no multicast addresses before 2.29.2");
    if (2 * comm->peer.layout.total_bytes > settings->scratch_bytes)
        return FAIL(REDOP_UNSUPPORTED, "REDOP_SCRATCH has no room for a second window");
    return NCCL(MemAlloc, &comm->peer.switch_memory, comm->peer.layout.total_bytes);
}

static redop_status_t find_multicast(gpu_comm_t *comm) {
    peer_route_t *peer = &comm->peer;
    int result = nccl.CommWindowRegister(comm->nccl, peer->switch_memory, peer->layout.total_bytes,
                                         &peer->switch_window, NCCL_SYMMETRIC);
    TRY(nccl_status(nccl_settle(comm->nccl, result, comm_deadline(&comm->base)),
                    "ncclCommWindowRegister"));
    /* The address covers only the ranks that the window reaches, so it must reach them all. */
    return window_addresses(comm, peer->switch_window, peer->through_switch.copies);
}

static redop_status_t ask_for_multicast(gpu_comm_t *comm) {
    peer_route_t *peer = &comm->peer;
    TRY(NCCL(GetLsaMultimemDevicePointer, peer->switch_window, 0, &peer->through_switch.multicast));
    return peer->through_switch.multicast
               ? REDOP_OK
               : FAIL(REDOP_UNSUPPORTED, "NCCL has no multicast here; is NCCL_NVLS_ENABLE 0?");
}

static redop_status_t try_connect(gpu_comm_t *comm, const settings_t *settings) {
    if (settings->multimem == MULTIMEM_STAND_IN) {
        memcpy(comm->peer.through_switch.copies, comm->peer.windows, sizeof comm->peer.windows);
    } else {
        TRY(agree(comm, allocate(comm, settings), NULL, NULL, 0));
        TRY(agree(comm, find_multicast(comm), NULL, NULL, 0));
        TRY(agree(comm, ask_for_multicast(comm), NULL, NULL, 0));
    }
    comm->peer.multimem = settings->multimem;
    return peer_self_check(comm);
}

redop_status_t multimem_connect(gpu_comm_t *comm, const settings_t *settings) {
    redop_status_t status = try_connect(comm, settings);
    if (status == REDOP_OK || comm->stuck)
        return status;
    if (comm->base.rank == 0)
        say("not using multimem: %s", redop_last_error());
    multimem_disconnect(comm);
    /* A check that timed out has left the peer windows unusable too. */
    return agree(comm, comm_explain(gpu_failure(&comm->base)), NULL, NULL, 0);
}

void multimem_disconnect(gpu_comm_t *comm) {
    peer_route_t *peer = &comm->peer;
    window_deregister(comm, peer->switch_window);
    if (peer->switch_memory)
        nccl.MemFree(peer->switch_memory);
    peer->switch_window = peer->switch_memory = NULL;
    peer->multimem = MULTIMEM_OFF;
}
