/* redop's failures in NCCL's terms: a result, and the text that ncclGetLastError returns. */
#ifndef REDOP_DROPIN_NCCL_REPORT_H
#define REDOP_DROPIN_NCCL_REPORT_H

#include "dropin/nccl/real.h"

/* Prints this thread's latest failure unless it has just been printed, makes it the last error, and
 * returns the ncclResult_t for `status`. */
int report_failure(redop_status_t status) __attribute__((cold));

static inline int report(redop_status_t status) {
    return status == REDOP_OK ? NCCL_SUCCESS : report_failure(status);
}

/* Returns NCCL's own `result`. If that is a failure, the last error is NCCL's again. */
int report_nccl(int result);

int report_lack(const char *function) __attribute__((cold));

/* Passes a call on to NCCL, which may be too old to have the function. */
#define REAL(name, ...)                                                                            \
    (real.name ? report_nccl(real.name(__VA_ARGS__)) : report_lack("nccl" #name))

#define TRY_NCCL(call)                                                                             \
    do {                                                                                           \
        int tried = (call);                                                                        \
        if (tried != NCCL_SUCCESS)                                                                 \
            return tried;                                                                          \
    } while (0)

#endif
