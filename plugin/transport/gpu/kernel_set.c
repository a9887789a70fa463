#include "transport/gpu/kernel_set.h"

#include "base/util.h"
#include "cuda/fold.h"
#include "cuda/preload.h"
#include "cuda/wanted.h"
#include "handle/create.h"

typedef struct {
    const gpu_comm_t *comm;
    const network_t *network; /* of the NCCL transport */
    kernel_key_t *keys;
    size_t count;
    const op_t *op; /* whose kernels are being added */
    bool if_wanted;
} kernel_set_t;

/* A kernel that there is no room for is loaded later, or stood in for. */
static void add(kernel_set_t *set, kernel_key_t key) {
    for (const kernel_key_t *at = set->keys; at < set->keys + set->count; at++)
        if (kernel_keys_equal(at, &key))
            return;
    if (set->if_wanted && !kernel_is_wanted(&key))
        return;
    kernel_key_t *grown = array_grow(set->keys, set->count, sizeof key);
    if (grown)
        (set->keys = grown)[set->count++] = key;
}

static void add_peer_kernels(kernel_set_t *set) {
    if (op_takes_ll(set->op))
        add(set, peer_kernel_key(set->op, true, set->comm->base.ranks));
    add(set, peer_kernel_key(set->op, false, set->comm->base.ranks));
}

static redop_status_t add_fold(void *data, subtree_t subtree) {
    kernel_set_t *set = data;
    add(set, gpu_fold_key(set->op, subtree));
    return REDOP_OK;
}

static void add_local_kernels(kernel_set_t *set) { add_fold(set, whole_tree(1)); }

static void add_message_kernels(kernel_set_t *set) {
    const int team = set->network->has_teams ? set->network->butterfly.team : 0;
    exchange_each_fold(set->network, add_fold, set);
    if (team)
        add(set, team_scatter_key(set->op, team));
    if (team && set->op->wire.group)
        add(set, team_gather_key(set->op, team));
}

static bool has_family(const redop_comm_options_t *options, general_family_t family) {
    return family == GENERAL_NCCL || !(options->flags & REDOP_COMM_NCCL_OPS);
}

static void add_each_op(kernel_set_t *set, const redop_comm_options_t *options,
                        void (*add_kernels)(kernel_set_t *)) {
    for (size_t i = 0; i < options->op_count; i++) {
        set->op = options->ops[i];
        add_kernels(set);
    }
    const general_op_t *general;
    for (size_t i = 0; !set->comm->makes_do && (general = general_op_at(i)); i++) {
        op_t op;
        if (!has_family(options, general->family) ||
            op_resolve(&op, general->definition->name, general->type->id, 0, true) != REDOP_OK)
            continue;
        set->op = &op;
        set->if_wanted = !general->common;
        add_kernels(set);
    }
}

static void load(kernel_set_t *set) {
    kernels_preload(set->keys, set->count, &set->comm->device);
    free(set->keys);
}

/* A program asks for eager loading when its own kernels wait for later work, as a load would wait
 * for those. NCCL loads only for a device's first communicator. */
static bool must_make_do(const device_t *device) {
    int mode = 0;
    const kernel_key_t general = kernel_general(KERNEL_SIMPLE, GENERAL_NCCL);
    cu.ModuleGetLoadingMode(&mode);
    return mode == GPU_EAGER_LOADING && kernel_is_loaded(&general, device);
}

/* The general kernels come with a device's first communicator, whatever its transport: a later one
 * may be made while calls are running, when nothing can be loaded. */
redop_status_t load_first_kernels(gpu_comm_t *comm, const redop_comm_options_t *options,
                                  bool may_be_fused) {
    const kernel_kind_t *const kinds[] = {KERNEL_SIMPLE, KERNEL_LL, KERNEL_FOLD};
    kernel_set_t set = {.comm = comm};
    comm->makes_do = must_make_do(&comm->device);
    for (general_family_t family = GENERAL_NCCL; family <= GENERAL_OTHERS; family++)
        for (size_t i = 0; has_family(options, family) && i < COUNT_OF(kinds); i++)
            add(&set, kernel_general(kinds[i], family));
    for (size_t i = 0; i < COUNT_OF(KERNEL_GUARD); i++)
        add(&set, (kernel_key_t){.kind = &KERNEL_GUARD[i]});
    if (comm->base.ranks == 1 || may_be_fused)
        add_each_op(&set, options, comm->base.ranks == 1 ? add_local_kernels : add_peer_kernels);
    load(&set);
    gpu_function_t guard;
    for (size_t i = 0; i < COUNT_OF(KERNEL_GUARD); i++)
        TRY(kernel_get(&guard, &(kernel_key_t){.kind = &KERNEL_GUARD[i]}, &comm->device));
    return REDOP_OK;
}

void load_message_kernels(gpu_comm_t *comm, const network_t *network,
                          const redop_comm_options_t *options) {
    kernel_set_t set = {.comm = comm, .network = network};
    add_each_op(&set, options, add_message_kernels);
    load(&set);
}
