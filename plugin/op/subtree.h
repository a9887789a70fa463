#ifndef REDOP_OP_SUBTREE_H
#define REDOP_OP_SUBTREE_H

#include <limits.h>
#include <stdbool.h>

enum { MAX_SUBTREES = 8 }; /* the most sources of a fold that is not of the whole tree */

/* The part of the contract's tree that one fold covers. */
typedef struct {
    int sources;
    int first_rank, ranks; /* what prepare and finish are told */
    bool reads_partials;   /* the sources are accumulators, and are not prepared */
    bool writes_partials;  /* so is the result, and it is not finished */

    /* For the int8 wire: the ranks under each source, and under the result if all were there. */
    int span, reach;
    /* That side is in the codec's format. Coded sources that are not partials are one result, which
     * is only decoded. */
    bool reads_coded, writes_coded;
} subtree_t;

static inline subtree_t whole_tree(int sources) {
    subtree_t whole = {sources, 0, sources, false, false, 1, INT_MAX, false, false};
    return whole;
}

#endif
