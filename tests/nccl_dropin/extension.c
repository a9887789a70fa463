/* What PyTorch's library is to Python: loaded privately, and linked to NCCL. */
#include "dropin/nccl/real.h"

REDOP_API int extension_sum(void);

/* The fake NCCL refuses a NULL communicator, and says why. */
int extension_sum(void) { return ncclAllReduce(NULL, NULL, 1, REDOP_I32, NCCL_OP_SUM, NULL, NULL); }
