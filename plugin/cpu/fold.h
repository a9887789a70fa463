/* The CPU fold: the contract's tree, a cache-sized tile at a time. */
#ifndef REDOP_CPU_FOLD_H
#define REDOP_CPU_FOLD_H

#include "op/op.h"
#include "op/subtree.h"

/* Checks nothing. host_form_load must have succeeded for the op's variant. */
void host_fold_subtree(const op_t *op, source_args_t args, subtree_t subtree,
                       const void *const *src, void *dst, size_t count);

static inline void host_fold(const op_t *op, source_args_t args, const void *const *src, int nsrc,
                             void *dst, size_t count) {
    host_fold_subtree(op, args, whole_tree(nsrc), src, dst, count);
}

#endif
