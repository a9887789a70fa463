#include "dropin/nccl/ops.h"

#include <redop/interpose.h>

#include "base/library.h"
#include "base/log.h"
#include "base/util.h"
#include "dropin/common/policy.h"
#include "dropin/nccl/report.h"

enum { PREMULSUM = NCCL_BUILTIN_OPS };
static const char *const names[] = {"sum", "prod", "max", "min", "avg", "premulsum"};

/* What stands for one of NCCL's ops on one type. Made on first use, and kept. */
typedef struct {
    atomic_bool made;
    bool mapped, takes_scalar, takes_wire;
    redop_t op;
    saved_error_t error;
} choice_t;

static choice_t choices[COUNT_OF(names)][NCCL_TYPES];
static pthread_mutex_t choices_lock = PTHREAD_MUTEX_INITIALIZER;

static redop_status_t read_settings(void) {
    if (nccl_bind() == REDOP_OK)
        return policy_read();
    say("NCCL keeps all reductions, with its own rounding, because %s", redop_last_error());
    policy.mode = POLICY_OFF;
    return REDOP_OK;
}

static redop_status_t configure(void) {
    static load_once_t once = LOAD_ONCE_INIT;
    return load_once(&once, read_settings);
}

/* A rank with a bad setting must still meet those that have none. */
bool ops_any_served(void) {
    const char *text = setting_text("REDOP_POLICY");
    return configure() == REDOP_OK ? policy.mode != POLICY_OFF : !text || strcmp(text, "off") != 0;
}

bool ops_policy_is_exact(void) { return policy.mode == POLICY_EXACT; }

bool ops_take_any_path(void) {
    return configure() != REDOP_OK || policy.mode != POLICY_FAST || policy.map.count ||
           policy.wire != WIRE_EXACT;
}

static bool is_float(redop_type_t type) { return type >= REDOP_F16 && type <= REDOP_E5M2; }

/* Losses, counts and norms are f32, and stay exact. */
static bool takes_wire(int op, redop_type_t type) {
    return policy.wire == WIRE_INT8 && (type == REDOP_BF16 || type == REDOP_F16) &&
           (op == NCCL_OP_SUM || op == NCCL_OP_AVG || op == PREMULSUM);
}

/* The program sized its buffers for NCCL's op, and has no arguments to give but a PreMulSum's. */
static redop_status_t check_fit(const redop_info_t *info, int op) {
    size_t size = redop_type_size(info->type);
    const char *type = redop_type_name(info->type);
    if (info->input_size != size || info->output_size != size)
        return FAIL(REDOP_UNSUPPORTED,
                    "REDOP_MAP: \"%s\" cannot replace %s on %s: its elements are %zu bytes in and "
                    "%zu out, and the program's are %zu",
                    info->name, names[op], type, info->input_size, info->output_size, size);
    if (info->data_required && (op != PREMULSUM || info->data_size != size))
        return FAIL(REDOP_UNSUPPORTED,
                    "REDOP_MAP: \"%s\" cannot replace %s on %s: it needs %zu bytes of arguments, "
                    "and the program gives %zu",
                    info->name, names[op], type, info->data_size, op == PREMULSUM ? size : 0);
    return REDOP_OK;
}

static redop_status_t make_choice(choice_t *choice, int op, redop_type_t type) {
    const char *name = map_find(&policy.map, names[op], type);
    const size_t size = redop_type_size(type);
    choice->mapped = name != NULL;
    if (!name && (policy.mode == POLICY_OFF || !is_float(type)))
        return REDOP_OK;
    name = name ? name : names[op];
    redop_info_t info = {.size = sizeof info};
    TRY(redop_describe(name, type, &info));
    TRY(choice->mapped ? check_fit(&info, op) : REDOP_OK);
    choice->takes_scalar = op == PREMULSUM && (!choice->mapped || info.data_size == size);
    choice->takes_wire = !choice->mapped && takes_wire(op, type);
    const uint64_t placeholder = UINT64_MAX;
    redop_args_t args = {.size = sizeof args,
                         .data = choice->takes_scalar ? &placeholder : NULL,
                         .data_size = choice->takes_scalar ? info.data_size : 0,
                         .flags = choice->takes_wire ? REDOP_WIRE_INT8 : 0};
    return redop_create(&choice->op, name, type, &args);
}

static redop_status_t find_choice(const choice_t **found, int op, int type) {
    choice_t *choice = &choices[op][type];
    if (!atomic_load_explicit(&choice->made, memory_order_acquire)) {
        TRY(configure());
        pthread_mutex_lock(&choices_lock);
        if (!atomic_load(&choice->made))
            error_save(&choice->error, make_choice(choice, op, (redop_type_t)type));
        atomic_store(&choice->made, true);
        pthread_mutex_unlock(&choices_lock);
    }
    *found = choice;
    return error_repeat(&choice->error);
}

/* A replacement that does not fit is refused by the calls that would use it. */
redop_status_t ops_list_special(redop_t ops[MOST_SPECIAL_OPS], size_t *count) {
    *count = 0;
    TRY(configure());
    for (int i = 0; (policy.map.count || policy.wire != WIRE_EXACT) && i < MOST_SPECIAL_OPS; i++) {
        const choice_t *choice;
        if (find_choice(&choice, i / NCCL_TYPES, i % NCCL_TYPES) == REDOP_OK &&
            (choice->mapped || choice->takes_wire))
            ops[(*count)++] = choice->op;
    }
    return REDOP_OK;
}

static handle_t *find_handle(const comm_t *comm, int value) {
    for (size_t i = 0; comm && i < comm->handle_count; i++)
        if (comm->handles[i].value == value)
            return &comm->handles[i];
    return NULL;
}

bool ops_forget(nccl_comm_t key, int value) {
    comm_t *comm = comm_find(key);
    handle_t *handle = find_handle(comm, value);
    if (handle) {
        redop_destroy(handle->op);
        *handle = comm->handles[--comm->handle_count];
    }
    comm_release(comm);
    return handle != NULL;
}

/* Takes over the handle that NCCL has just made, and its op. */
static redop_status_t remember(nccl_comm_t key, handle_t handle) {
    ops_forget(key, handle.value); /* in case an earlier one was destroyed behind our back */
    comm_t *comm = comm_get(key);
    handle_t *grown = comm ? array_grow(comm->handles, comm->handle_count, sizeof handle) : NULL;
    if (grown) {
        comm->handles = grown;
        comm->handles[comm->handle_count++] = handle;
    } else {
        redop_destroy(handle.op);
        real.RedOpDestroy(handle.value, key);
    }
    comm_release(comm);
    return grown ? REDOP_OK : FAIL_NO_MEMORY();
}

static redop_status_t choose_handle(nccl_call_t *call, bool *known) {
    comm_t *comm = comm_find(call->comm);
    const handle_t *found = find_handle(comm, call->op);
    handle_t handle = found ? *found : (handle_t){.type = -1};
    comm_release(comm);
    *known = found && handle.type == call->type;
    if (handle.op && !*known)
        return FAIL(REDOP_INVALID, "the op was made for %s (type %d), but the call's type is %d",
                    redop_type_name((redop_type_t)handle.type), handle.type, call->type);
    call->served = handle.op;
    call->nccl_knows = handle.nccl_knows;
    return REDOP_OK;
}

redop_status_t ops_choose(nccl_call_t *call, bool *known) {
    *known = call->op >= 0 && call->type >= 0 && call->type < NCCL_TYPES;
    if (call->op >= NCCL_BUILTIN_OPS) {
        TRY(choose_handle(call, known));
    } else if (*known) {
        const choice_t *choice;
        TRY(find_choice(&choice, call->op, call->type));
        call->served = choice->op;
        call->nccl_knows = !choice->mapped;
    }
    call->only_if_fused =
        call->nccl_knows && policy.mode == POLICY_FAST &&
        !takes_wire(call->op < NCCL_BUILTIN_OPS ? call->op : PREMULSUM, (redop_type_t)call->type);
    return REDOP_OK;
}

/* With good settings, only an op that was to be served can have failed. */
bool ops_served_elsewhere(const nccl_call_t *call) {
    return call->op < NCCL_BUILTIN_OPS && ops_any_served() &&
           (is_float((redop_type_t)call->type) || configure() == REDOP_OK);
}

static redop_status_t bind_scalar(handle_t *handle, const void *scalar, int residence) {
    const choice_t *choice;
    TRY(find_choice(&choice, PREMULSUM, handle->type));
    handle->nccl_knows = !choice->mapped;
    if (choice->op)
        TRY(redop_clone(&handle->op, choice->op));
    if (!choice->takes_scalar)
        return REDOP_OK;
    redop_status_t status =
        redop_set_element_scalar(handle->op, scalar, residence != NCCL_SCALAR_ON_HOST);
    if (status != REDOP_OK)
        redop_destroy(handle->op);
    return status;
}

int ncclRedOpCreatePreMulSum(int *op, void *scalar, int type, int residence, nccl_comm_t comm) {
    TRY_NCCL(comm_enter(comm));
    if (!op || !scalar)
        return report(FAIL(REDOP_INVALID, "ncclRedOpCreatePreMulSum: the op or scalar is NULL"));
    TRY_NCCL(REAL(RedOpCreatePreMulSum, op, scalar, type, residence, comm));
    handle_t handle = {.value = *op, .type = type};
    redop_status_t status =
        type >= 0 && type < NCCL_TYPES ? bind_scalar(&handle, scalar, residence) : REDOP_OK;
    if (status != REDOP_OK)
        real.RedOpDestroy(*op, comm);
    return report(status != REDOP_OK ? status : remember(comm, handle));
}

/* No range of values is free, so NCCL mints the handle, as a PreMulSum. It refuses that in a call
 * of any other type: so name a type that no call has or, if it minds, one that the op has not. */
static redop_status_t mint(handle_t *handle, nccl_comm_t comm) {
    static uint64_t never_read;
    if (real.RedOpCreatePreMulSum(&handle->value, &never_read, NCCL_TYPES, NCCL_SCALAR_ON_DEVICE,
                                  comm) == NCCL_SUCCESS)
        return REDOP_OK;
    int other = handle->type == REDOP_E5M2 ? REDOP_E4M3 : REDOP_E5M2;
    return NCCL(RedOpCreatePreMulSum, &handle->value, &never_read, other, NCCL_SCALAR_ON_HOST,
                comm);
}

/* Loading waits for the device, which a call must not. */
static redop_status_t load_for(nccl_comm_t key, redop_t op) {
    comm_t *comm = comm_find(key);
    redop_comm_t redop = comm ? atomic_load(&comm->redop) : NULL;
    redop_status_t status = redop ? redop_comm_prepare(redop, op) : REDOP_OK;
    comm_release(comm);
    return status;
}

redop_status_t redop_nccl_op_create(int *handle, redop_t op, nccl_comm_t comm) {
    if (!handle || !comm)
        return FAIL(REDOP_INVALID, "redop_nccl_op_create: %s is NULL", handle ? "comm" : "handle");
    *handle = -1; /* 0 would be ncclSum, to a caller who overlooks a failure */
    TRY(nccl_bind());
    TRY(real_bind());
    comm_enter(comm);
    redop_info_t info = {.size = sizeof info};
    TRY(redop_get_info(op, &info));
    handle_t made = {.type = (int)info.type};
    TRY(redop_clone(&made.op, op));
    redop_status_t status = load_for(comm, made.op);
    if (status == REDOP_OK)
        status = mint(&made, comm);
    if (status != REDOP_OK) {
        redop_destroy(made.op);
        return status;
    }
    TRY(remember(comm, made));
    *handle = made.value;
    return REDOP_OK;
}
