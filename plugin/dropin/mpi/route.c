/* Whether redop serves a call, MPI gets it, or it is refused. */
#include <redop/interpose.h>

#include "dropin/common/policy.h"
#include "dropin/mpi/comms.h"
#include "dropin/mpi/datatypes.h"
#include "dropin/mpi/reducers.h"
#include "dropin/mpi/shortcut.h"
#include "dropin/mpi/state.h"

/* NULL if redop has a way to run this kind of call. */
static const char *obstacle_to(const reduction_t *call) {
    int inter = 0;
    if (call->kind == SCAN || call->kind == EXSCAN)
        return "a scan";
    if (call->timing == PERSISTENT)
        return "a persistent call";
    if (call->timing == NONBLOCKING && call->kind != TO_ALL && call->kind != TO_ROOT)
        return "a non-blocking scatter";
    if (call->kind != LOCAL)
        PMPI_Comm_test_inter(call->comm, &inter);
    return inter ? "a call on an intercommunicator" : NULL;
}

static const char *op_name(const reducer_t *reducer, redop_type_t type) {
    const char *replacement =
        reducer->groups && policy.map.count ? map_find(&policy.map, reducer->name, type) : NULL;
    return replacement ? replacement : reducer->name;
}

static int check_layout(const reduction_t *call, const share_t *share, const reducer_t *reducer,
                        const element_t *element, const redop_info_t *info) {
    if (info->input_size != element->size ||
        (info->input_is_struct != 0) != element_is_struct(element))
        return refuse(call, MPI_ERR_TYPE,
                      "the datatype is not the element of op \"%s\" on %s; "
                      "redop_mpi_element_type gives that",
                      info->name, redop_type_name(info->type));
    if (info->output_size == info->input_size)
        return MPI_SUCCESS;
    if (reducer->groups)
        return refuse(
            call, MPI_ERR_OP,
            "REDOP_MAP: op \"%s\" cannot stand in, as its input and output differ in size",
            info->name);
    if (share->in_place || call->kind == LOCAL)
        return refuse(call, MPI_ERR_BUFFER,
                      "op \"%s\" cannot work in place, as its input and output differ in size",
                      info->name);
    return MPI_SUCCESS;
}

/* A compiler, or memory, can fail on one rank only, and the others would then wait for it. */
static int bind_op(const bound_t **bound, const reduction_t *call, const share_t *share,
                   reducer_t *reducer, redop_type_t type) {
    redop_status_t status = reducer_bind(bound, reducer, op_name(reducer, type), type);
    bool may_be_alone =
        status == REDOP_COMPILE || status == REDOP_MISSING || status == REDOP_SYSTEM;
    saved_error_t cause = {0};
    redop_comm_t comm;
    error_save(&cause, status);
    if (may_be_alone && call->timing == BLOCKING && share->ranks > 1 &&
        comm_find(&comm, call->comm) == REDOP_OK)
        redop_comm_decline(comm);
    return conclude(call, error_take(&cause));
}

/* MPI lets one rank sum MPI_INT where another sums MPI_UNSIGNED, so both must make the same call.
 */
static redop_type_t type_to_run(const reducer_t *reducer, redop_type_t type) {
    if (!reducer->signless || policy.map.count)
        return type;
    return type == REDOP_U8    ? REDOP_I8
           : type == REDOP_U16 ? REDOP_I16
           : type == REDOP_U32 ? REDOP_I32
           : type == REDOP_U64 ? REDOP_I64
                               : type;
}

/* `mpi_could` says that the op and the datatype are MPI's own. */
static int serve(const reduction_t *call, reducer_t *reducer, const element_t *element,
                 bool mpi_could) {
    redop_type_t type = type_to_run(reducer, element->type);
    served_t served = {.call = call,
                       .element = element,
                       .bound = reducer_bound(reducer, type),
                       .predefined = mpi_could};
    int result = share_find(&served.share, call);
    if (result == MPI_SUCCESS && !served.bound)
        result = bind_op(&served.bound, call, &served.share, reducer, type);
    if (result == MPI_SUCCESS)
        result = check_layout(call, &served.share, reducer, element, &served.bound->info);
    if (result != MPI_SUCCESS)
        return result;
    /* An empty call must meet no other rank: some programs make one on only some ranks. */
    if (served.share.inputs == 0 && call->timing == BLOCKING && !policy.checks) {
        redop_count_handled();
        return MPI_SUCCESS;
    }
    if (served.share.inputs == 0 && call->timing != BLOCKING) {
        reduction_t empty = *call;
        empty.type = MPI_BYTE;
        empty.op = MPI_BOR;
        redop_count_handled();
        return empty.pass_on(&empty);
    }
    return call->timing == BLOCKING
               ? serve_blocking(&served)
               : serve_nonblocking(&served, mpi_could ? policy.gather_bytes : SIZE_MAX);
}

/* Whether a call that MPI could reduce is left to it. Another job may have other settings, or no
 * redop. Under ULFM, only MPI's own request can raise an error on the call's communicator. */
static bool is_declined(const reduction_t *call) {
    return policy.mode == POLICY_OFF ||
           (call->timing != BLOCKING && (policy.mode == POLICY_FAST || job_tolerates_faults())) ||
           (call->kind != LOCAL && comm_spans_jobs(call->comm));
}

static int route(const reduction_t *call, reducer_t *reducer) {
    if (!reducer || job_is_changing() || (call->kind != LOCAL && call->comm == MPI_COMM_NULL))
        return forward(call);
    redop_status_t status = policy_read();
    if (status != REDOP_OK)
        return conclude(call, status);

    const element_t *element = element_find(call->type);
    if (element && element->group == GROUP_REAL_PAIR)
        reducer = reducer_on_real_pairs(reducer);
    bool registered = reducer->groups == 0;
    if (registered && !element)
        return refuse(call, MPI_ERR_TYPE,
                      "op \"%s\" takes predefined datatypes and those of redop_mpi_type only",
                      reducer->name);
    if (!registered && !(element && (element->group & reducer->groups)))
        return element && element->opaque
                   ? refuse(call, MPI_ERR_OP, "MPI's %s does not take this datatype", reducer->name)
                   : forward(call);

    const char *obstacle = obstacle_to(call);
    const char *name = op_name(reducer, element->type);
    bool mpi_could = !registered && !element->opaque && name == reducer->name;
    if (mpi_could && (obstacle || is_declined(call)))
        return forward(call);
    return obstacle ? refuse(call, MPI_ERR_OP, "redop cannot run op \"%s\" on %s in %s", name,
                             redop_type_name(element->type), obstacle)
                    : serve(call, reducer, element, mpi_could);
}

int reduction_route(const reduction_t *call) {
    int result;
    if (call->timing == BLOCKING && (call->kind == TO_ALL || call->kind == TO_ROOT) &&
        shortcut_take(call, &result))
        return result;
    reducer_t *reducer = reducer_acquire(call->op);
    result = route(call, reducer);
    reducer_release(reducer);
    return result;
}
