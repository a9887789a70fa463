#include "dropin/nccl/report.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/log.h"
#include "base/util.h"

#define PREFIX "redop: "

/* One for the process, as NCCL's is. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char ours[ERROR_TEXT_BYTES + sizeof PREFIX] = "";
static char nccls_at_the_time[1024];
static atomic_bool ours_is_latest;

static const char *nccls_text(void) { return nccl.GetLastError ? nccl.GetLastError(NULL) : ""; }

static int result_for(redop_status_t status) {
    switch (status) {
    case REDOP_INVALID:
        return NCCL_INVALID_ARGUMENT;
    case REDOP_MISSING:
    case REDOP_SYSTEM:
        return NCCL_SYSTEM_ERROR;
    case REDOP_CUDA:
        return NCCL_CUDA_ERROR;
    case REDOP_TRANSPORT:
    case REDOP_TIMED_OUT:
    case REDOP_ABORTED:
        return NCCL_REMOTE_ERROR;
    default:
        return NCCL_INVALID_USAGE;
    }
}

int report_failure(redop_status_t status) {
    pthread_mutex_lock(&lock);
    if (strcmp(ours + strlen(PREFIX), redop_last_error()) != 0) {
        say("%s", redop_last_error());
        snprintf(ours, sizeof ours, PREFIX "%s", redop_last_error());
    }
    snprintf(nccls_at_the_time, sizeof nccls_at_the_time, "%s", nccls_text());
    atomic_store(&ours_is_latest, true);
    pthread_mutex_unlock(&lock);
    return result_for(status);
}

int report_nccl(int result) {
    if (!accepted(result))
        atomic_store(&ours_is_latest, false);
    return result;
}

int report_lack(const char *function) {
    return report(FAIL(REDOP_UNSUPPORTED, "NCCL %d.%d has no %s", nccl.version / 10000,
                       nccl.version / 100 % 100, function));
}

/* NCCL also fails in calls and threads that the drop-in never sees; its text then changes. */
const char *ncclGetLastError(nccl_comm_t comm) {
    (void)comm;
    real_bind();
    pthread_mutex_lock(&lock);
    bool is_ours = atomic_load(&ours_is_latest) &&
                   strncmp(nccls_at_the_time, nccls_text(), sizeof nccls_at_the_time - 1) == 0;
    pthread_mutex_unlock(&lock);
    return is_ours ? ours : nccls_text();
}
