/* attention_merge for kernels that keep log2(sum(2^score)). */
#define REDOP_BASE_2
#include <redop/ops/attention_merge.h>
#undef REDOP_BASE_2
