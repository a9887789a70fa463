/* The CPU's inner loops of an exact sum. */
#ifndef REDOP_EXACT_BLOCKS_H
#define REDOP_EXACT_BLOCKS_H

#include "kernels/exact/abi.h"

enum { BLOCK_TERMS = 512 };

/* Adds the first BLOCK_TERMS terms, or all if there are fewer, and does not carry. The thread must
 * be in the default floating-point mode. */
typedef void block_adder_t(int64_t *words, const exact_terms_t *terms);

block_adder_t *block_adder(int isa);

#endif
