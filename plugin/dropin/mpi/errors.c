#include <stdarg.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/log.h"
#include "dropin/mpi/state.h"

/* MPICH's launcher drops what it has yet to read of a job that aborts, as an error may make it. */
static void await_launcher(void) {
    const double deadline = seconds_now() + 0.5;
    struct stat file;
    int unread;
    while (fstat(STDERR_FILENO, &file) == 0 && S_ISFIFO(file.st_mode) &&
           ioctl(STDERR_FILENO, FIONREAD, &unread) == 0 && unread > 0 && seconds_now() < deadline)
        sleep_microseconds(100);
}

/* An error class cannot carry the cause. A program that retries need not hear it again. */
void report(const char *function) {
    static atomic_uint_fast64_t last_said;
    set_error("%s: %s", function, redop_last_error());
    uint64_t message = hash_to_64(hash_text(HASH_START, redop_last_error()));
    if (atomic_exchange(&last_said, message) == message)
        return;
    say("%s", redop_last_error());
    await_launcher();
}

int raise_error(const reduction_t *call, int error_class) {
    if (call->kind != LOCAL)
        PMPI_Comm_call_errhandler(call->comm, error_class);
    else if (world_is_running())
        PMPI_Comm_call_errhandler(MPI_COMM_WORLD, error_class);
    return error_class;
}

int refuse(const reduction_t *call, int error_class, const char *format, ...) {
    char cause[512];
    va_list values;
    va_start(values, format);
    vsnprintf(cause, sizeof cause, format, values);
    va_end(values);
    redop_set_error(cause);
    report(call->function);
    return raise_error(call, error_class);
}

int error_class_of(redop_status_t status) {
    return status == REDOP_OK                                       ? MPI_SUCCESS
           : status == REDOP_INVALID || status == REDOP_MISMATCH    ? MPI_ERR_ARG
           : status == REDOP_UNSUPPORTED || status == REDOP_COMPILE ? MPI_ERR_OP
                                                                    : MPI_ERR_OTHER;
}

int conclude(const reduction_t *call, redop_status_t status) {
    if (status == REDOP_OK)
        return MPI_SUCCESS;
    report(call->function);
    return raise_error(call, error_class_of(status));
}

redop_status_t mpi_status(int result, const char *function) {
    if (result == MPI_SUCCESS)
        return REDOP_OK;
    char text[MPI_MAX_ERROR_STRING] = "";
    int length;
    PMPI_Error_string(result, text, &length);
    return FAIL(REDOP_TRANSPORT, "%s failed: %s", function, text);
}
