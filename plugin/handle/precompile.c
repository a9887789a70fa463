/* Filling the cache ahead of time. */
#include "base/util.h"
#include "cpu/form.h"
#include "cuda/fold.h"
#include "handle/create.h"

static redop_status_t compile(kernel_key_t key, int sm) {
    blob_t image;
    TRY(kernel_image(&image, &key, sm));
    free(image.bytes);
    return REDOP_OK;
}

static redop_status_t compile_peer_kernels(const op_t *op, int ranks, int sm) {
    if (op_takes_ll(op))
        TRY(compile(peer_kernel_key(op, true, ranks), sm));
    return compile(peer_kernel_key(op, false, ranks), sm);
}

/* Which of these a rank needs depends on where the ranks are placed. */
static redop_status_t compile_for_nodes(const op_t *op, int ranks, int sm) {
    for (int sources = 1; sources <= MAX_SUBTREES && sources <= ranks; sources++) {
        for (int ends = 1; ends <= 3; ends++) {
            const subtree_t subtree = {
                .sources = sources, .reads_partials = ends & 1, .writes_partials = ends & 2};
            TRY(compile(gpu_fold_key(op, subtree), sm));
        }
    }
    op_t bytes;
    TRY(op_resolve(&bytes, GATHER_OP, GATHER_TYPE, 0, true));
    for (int team = 2; team <= MAX_SUBTREES && team < ranks; team *= 2) {
        TRY(compile(team_scatter_key(op, team), sm));
        TRY(compile(team_gather_key(op->wire.group ? op : &bytes, team), sm));
        TRY(compile(team_gather_key(&bytes, team), sm));
    }
    return REDOP_OK;
}

static redop_status_t compile_for_cpu(const char *name, redop_type_t type, unsigned flags) {
    op_t op;
    blob_t image = {0};
    TRY(op_resolve(&op, name, type, flags, false));
    if (!(op.named->traits & OP_BUILT_IN))
        TRY(host_form_image(&image, op.named, op.type));
    free(image.bytes);
    return REDOP_OK;
}

redop_status_t redop_precompile(const char *name, redop_type_t type, unsigned flags, int sm,
                                int ranks) {
    if (sm == 0)
        return compile_for_cpu(name, type, flags);
    if (sm < OLDEST_SM || sm > 999 || ranks < 1)
        return FAIL(REDOP_INVALID, "cannot compile for sm_%d and %d ranks; the least are %d and 1",
                    sm, ranks, OLDEST_SM);
    op_t op;
    TRY(op_resolve(&op, name, type, flags, true));
    if (!(op.named->traits & OP_BUILT_IN))
        TRY(kernel_describe(&(variant_t){.definition = op.variant->definition, .type = op.type}));
    TRY(compile((kernel_key_t){.kind = KERNEL_PUT}, sm));
    TRY(compile((kernel_key_t){.kind = KERNEL_GUARD}, sm));
    TRY(compile(gpu_fold_key(&op, whole_tree(ranks)), sm));
    if (flags & REDOP_FOR_NODES)
        TRY(compile_for_nodes(&op, ranks, sm));
    if (ranks == 1 || ranks > MAX_PEERS)
        return REDOP_OK;
    TRY(compile_peer_kernels(&op, ranks, sm));
    TRY(op_resolve(&op, SELF_CHECK_OP, SELF_CHECK_TYPE, 0, true));
    return compile_peer_kernels(&op, ranks, sm);
}
