/* Tiles of narrow floats to f32 and back. The narrow side may have any alignment. */
#ifndef REDOP_CPU_CONVERT_H
#define REDOP_CPU_CONVERT_H

#include "op/types.h"

typedef void convert_t(void *restrict to, const void *restrict from, size_t count);

/* NULL where the op's loops need none: they widen bf16 themselves. */
convert_t *convert_widener(redop_type_t type, int isa);
convert_t *convert_narrower(redop_type_t type, int isa);

#endif
