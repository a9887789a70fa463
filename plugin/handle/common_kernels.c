#include "handle/common_kernels.h"

#include "base/util.h"
#include "cuda/fold.h"
#include "cuda/preload.h"
#include "handle/create.h"

typedef struct {
    kernel_key_t *keys;
    size_t count;
} key_list_t;

static redop_status_t add(key_list_t *list, kernel_key_t key) {
    kernel_key_t *grown = array_grow(list->keys, list->count, sizeof key);
    if (!grown)
        return FAIL_NO_MEMORY();
    (list->keys = grown)[list->count++] = key;
    return REDOP_OK;
}

static redop_status_t add_for_any_op(key_list_t *list) {
    for (general_family_t family = GENERAL_NCCL; family <= GENERAL_OTHERS; family++) {
        TRY(add(list, kernel_general(KERNEL_SIMPLE, family)));
        TRY(add(list, kernel_general(KERNEL_LL, family)));
        TRY(add(list, kernel_general(KERNEL_FOLD, family)));
    }
    TRY(add(list, cpu_fold_kernel_key()));
    TRY(add(list, (kernel_key_t){.kind = KERNEL_PUT}));
    return add(list, (kernel_key_t){.kind = KERNEL_GUARD});
}

/* The fold is for a single rank, and for a communicator on which NCCL moves the bytes. */
static redop_status_t add_common_ops(key_list_t *list, int ranks) {
    const general_op_t *general;
    for (size_t i = 0; (general = general_op_at(i)); i++) {
        op_t op;
        if (!general->common)
            continue;
        TRY(op_resolve(&op, general->definition->name, general->type->id, 0, true));
        TRY(add(list, gpu_fold_key(&op, whole_tree(ranks))));
        if (ranks > 1 && ranks <= MAX_PEERS) {
            TRY(add(list, peer_kernel_key(&op, true, ranks)));
            TRY(add(list, peer_kernel_key(&op, false, ranks)));
        }
    }
    return REDOP_OK;
}

redop_status_t precompile_common(int sm, const int *ranks, size_t rank_count) {
    if (sm < OLDEST_SM || sm > 999)
        return FAIL(REDOP_INVALID, "cannot compile for sm_%d; the least is %d", sm, OLDEST_SM);
    key_list_t list = {0};
    redop_status_t status = add_for_any_op(&list);
    for (size_t i = 0; i < rank_count && status == REDOP_OK; i++)
        status = add_common_ops(&list, ranks[i]);
    if (status == REDOP_OK)
        status = kernels_precompile(list.keys, list.count, sm);
    free(list.keys);
    return status;
}
