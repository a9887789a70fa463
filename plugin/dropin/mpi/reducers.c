#include "dropin/mpi/reducers.h"

#include <dlfcn.h>
#include <pthread.h>

#include "base/log.h"
#include "cuda/device.h"
#include "dropin/mpi/datatypes.h"
#include "dropin/mpi/state.h"

typedef struct binding {
    bound_t bound;
    struct binding *next;
} binding_t;

#define PREDEFINED(op, redop_name, taken)                                                          \
    { .handle = (op), .name = (redop_name), .groups = (taken) }
#define SIGNLESS(op, redop_name, taken)                                                            \
    { .handle = (op), .name = (redop_name), .groups = (taken), .signless = true }

static reducer_t predefined[] = {
    SIGNLESS(MPI_SUM, "sum", GROUP_INTEGER | GROUP_FLOAT | GROUP_COMPLEX),
    SIGNLESS(MPI_PROD, "prod", GROUP_INTEGER | GROUP_FLOAT | GROUP_COMPLEX),
    PREDEFINED(MPI_MIN, "min", GROUP_INTEGER | GROUP_FLOAT),
    PREDEFINED(MPI_MAX, "max", GROUP_INTEGER | GROUP_FLOAT),
    SIGNLESS(MPI_LAND, "land", GROUP_INTEGER | GROUP_LOGICAL),
    SIGNLESS(MPI_LOR, "lor", GROUP_INTEGER | GROUP_LOGICAL),
    SIGNLESS(MPI_LXOR, "lxor", GROUP_INTEGER | GROUP_LOGICAL),
    SIGNLESS(MPI_BAND, "band", GROUP_INTEGER | GROUP_BYTE),
    SIGNLESS(MPI_BOR, "bor", GROUP_INTEGER | GROUP_BYTE),
    SIGNLESS(MPI_BXOR, "bxor", GROUP_INTEGER | GROUP_BYTE),
    PREDEFINED(MPI_MINLOC, "argmin", GROUP_PAIR),
    PREDEFINED(MPI_MAXLOC, "argmax", GROUP_PAIR),
};

/* These are in the plugin that this library holds: see ops/. */
static reducer_t on_real_pairs[] = {
    PREDEFINED(MPI_MINLOC, "mpi_minloc", GROUP_REAL_PAIR),
    PREDEFINED(MPI_MAXLOC, "mpi_maxloc", GROUP_REAL_PAIR),
};

reducer_t *reducer_on_real_pairs(reducer_t *reducer) {
    return reducer->groups == GROUP_PAIR ? &on_real_pairs[reducer->handle == MPI_MAXLOC] : reducer;
}

static redop_status_t load_own_plugin(void) {
    Dl_info self;
    return redop_load_plugin(dladdr(on_real_pairs, &self) ? self.dli_fname : NULL);
}

typedef struct {
    reducer_t reducer;
    char data[REDOP_MAX_ARGS_BYTES];
    char name[];
} registered_t;

/* Binding may run a compiler, so it has a lock of its own. */
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER, bind_lock = PTHREAD_MUTEX_INITIALIZER;
static reducer_t *registered;

static reducer_t **link_to(MPI_Op handle) {
    reducer_t **link = &registered;
    while (*link && (*link)->handle != handle)
        link = &(*link)->next;
    return link;
}

reducer_t *reducer_acquire(MPI_Op handle) {
    for (size_t i = 0; i < COUNT_OF(predefined); i++)
        if (predefined[i].handle == handle)
            return &predefined[i];
    pthread_mutex_lock(&list_lock);
    reducer_t *reducer = *link_to(handle);
    if (reducer)
        reducer->users++;
    pthread_mutex_unlock(&list_lock);
    return reducer;
}

void reducer_release(reducer_t *reducer) {
    if (!reducer || reducer->groups)
        return;
    pthread_mutex_lock(&list_lock);
    bool last = --reducer->users == 0;
    pthread_mutex_unlock(&list_lock);
    if (!last)
        return;
    for (binding_t *binding = reducer->bindings, *next; binding; binding = next) {
        next = binding->next;
        redop_destroy(binding->bound.op);
        free(binding);
    }
    free(reducer);
}

const bound_t *reducer_bound(const reducer_t *reducer, redop_type_t type) {
    const binding_t *binding = reducer->bindings;
    while (binding && binding->bound.info.type != type)
        binding = binding->next;
    return binding ? &binding->bound : NULL;
}

static redop_status_t add_binding(reducer_t *reducer, const char *name, redop_type_t type) {
    bound_t bound = {.info.size = sizeof bound.info, .args = reducer->args};
    bound.args.size = sizeof bound.args;
    if (bound.args.flags & REDOP_WIRE_INT8)
        return FAIL(REDOP_UNSUPPORTED, "an MPI_Op has no int8 wire; use redop_comm_create_mpi");
    if ((bound.ours = reducer->groups == GROUP_REAL_PAIR))
        TRY(load_own_plugin());
    TRY(redop_create(&bound.op, name, type, &bound.args));
    redop_get_info(bound.op, &bound.info);
    binding_t *binding = malloc(sizeof *binding);
    if (!binding) {
        redop_destroy(bound.op);
        return FAIL_NO_MEMORY();
    }
    *binding = (binding_t){bound, reducer->bindings};
    reducer->bindings = binding;
    return REDOP_OK;
}

redop_status_t reducer_bind(const bound_t **bound, reducer_t *reducer, const char *name,
                            redop_type_t type) {
    pthread_mutex_lock(&bind_lock);
    redop_status_t status =
        reducer_bound(reducer, type) ? REDOP_OK : add_binding(reducer, name, type);
    pthread_mutex_unlock(&bind_lock);
    *bound = reducer_bound(reducer, type);
    return status;
}

/* A callback cannot return an error, and to return at all would be a wrong value. */
static void reached_mpi(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)in, (void)inout, (void)count, (void)type;
    set_error("it reached MPI itself, through a tool or a call that bypasses libredop-mpi.so; "
              "MPI cannot run it");
    report("a redop MPI_Op");
    PMPI_Abort(MPI_COMM_WORLD, MPI_ERR_OP);
}

/* What does not depend on the element type; redop_create checks the rest at the first call. */
static redop_status_t check_op(const char *name, const redop_args_t *args) {
    redop_info_t info = {.size = sizeof info};
    TRY(redop_describe("sum", REDOP_F32, &info)); /* loads REDOP_PLUGINS */
    const char *known = "";
    for (size_t i = 0; strcmp(known, name) != 0 && redop_op_at(i, &known, NULL);)
        i++;
    if (!*name || strcmp(known, name) != 0)
        TRY(redop_describe(name, REDOP_F32, &info)); /* which fails, and lists the ops */
    if (args && args->size != sizeof *args)
        return FAIL(REDOP_INVALID, "args.size is %zu; set it to sizeof(redop_args_t)", args->size);
    if (args && args->data_size > REDOP_MAX_ARGS_BYTES)
        return FAIL(REDOP_INVALID, "args.data_size is %zu; no op takes more than %d bytes",
                    args->data_size, REDOP_MAX_ARGS_BYTES);
    if (args && args->sources)
        return FAIL(REDOP_INVALID, "args.sources is for folds; each rank gives its own arguments");
    if (args && !(args->flags & REDOP_DATA_ON_DEVICE) && pointer_device(args->data) >= 0)
        return FAIL(REDOP_INVALID, "args.data is device memory; add REDOP_DATA_ON_DEVICE");
    return REDOP_OK;
}

redop_status_t redop_mpi_op_create(MPI_Op *result, const char *name, const redop_args_t *args) {
    if (!result || !name)
        return FAIL(REDOP_INVALID, "redop_mpi_op_create: %s is NULL", result ? "name" : "result");
    *result = MPI_OP_NULL;
    TRY(require_mpi_running(__func__));
    if (!calls_are_wrapped())
        return FAIL(REDOP_UNSUPPORTED, "this program's MPI calls do not reach libredop-mpi.so; "
                                       "preload it, or link it ahead of MPI");
    TRY(check_op(name, args));
    size_t name_bytes = strlen(name) + 1;
    registered_t *made = calloc(1, sizeof *made + name_bytes);
    if (!made)
        return FAIL_NO_MEMORY();
    reducer_t *reducer = &made->reducer;
    reducer->name = memcpy(made->name, name, name_bytes);
    reducer->users = 1;
    if (args)
        reducer->args = *args;
    if (args && args->data && !(args->flags & REDOP_DATA_ON_DEVICE))
        reducer->args.data = memcpy(made->data, args->data, args->data_size);
    redop_status_t status =
        mpi_status(PMPI_Op_create(reached_mpi, false, &reducer->handle), "MPI_Op_create");
    if (status != REDOP_OK) {
        free(made);
        return status;
    }
    *result = reducer->handle;
    pthread_mutex_lock(&list_lock);
    reducer->next = registered;
    registered = reducer;
    pthread_mutex_unlock(&list_lock);
    return REDOP_OK;
}

/* Forgotten first: MPI may give the handle to another thread at once. */
int own_Op_free(MPI_Op *handle) {
    pthread_mutex_lock(&list_lock);
    reducer_t **link = link_to(handle ? *handle : MPI_OP_NULL), *reducer = *link;
    if (reducer)
        *link = reducer->next;
    pthread_mutex_unlock(&list_lock);
    reducer_release(reducer);
    return real.Op_free(handle);
}
