/* Exact sums across ranks. Accumulators merge by an integer all-reduce of their words. */
#include <redop/interpose.h>

#include "base/library.h"
#include "base/trace.h"
#include "comm/group.h"
#include "exact/accumulator.h"
#include "exact/host.h"
#include "mpi/copy.h"
#include "transport/gpu/comm.h"

static redop_t word_sum;

static redop_status_t make_word_sum(void) {
    return redop_create(&word_sum, "sum", REDOP_I64, NULL);
}

/* The GPU of an NCCL communicator, and NULL for an MPI one or none. */
static const device_t *device_of(redop_comm_t comm) {
    return comm && !comm->blocks_the_caller ? &gpu_comm(comm)->device : NULL;
}

/* Tells the other ranks, which would wait for a call that this one cannot make. */
static redop_status_t refuse(redop_comm_t comm, redop_stream_t stream, redop_status_t status) {
    if (!comm)
        return status;
    if (device_of(comm))
        return redop_comm_refuse(comm, stream, status);
    /* The whole group is dropped, and telling of one call would put the ranks out of step. */
    if (group_is_open())
        return group_refuse(status);
    saved_error_t cause = {0};
    error_save(&cause, status);
    redop_comm_decline(comm);
    return error_take(&cause);
}

static redop_status_t sum_words(redop_exact_t *sums, size_t count, redop_comm_t comm,
                                redop_stream_t stream) {
    static load_once_t once = LOAD_ONCE_INIT;
    redop_status_t status = load_once(&once, make_word_sum);
    if (status != REDOP_OK)
        return refuse(comm, stream, status);
    return redop_allreduce(sums, sums, count * REDOP_EXACT_WORDS, REDOP_I64, word_sum, comm,
                           stream);
}

/* Makes room in each word for the other ranks', however many all-reduces came before. */
static redop_status_t carry(redop_exact_t *sums, size_t count, redop_comm_t comm,
                            redop_stream_t stream) {
    exact_gpu_t gpu = {.function = "redop_exact_allreduce", .stream = stream};
    TRY(exact_check_array(sums, count, "sums", gpu.function));
    if (count == 0 || (!device_of(comm) && pointer_device(sums) < 0)) {
        for (size_t i = 0; i < count; i++)
            exact_host_merge(&sums[i], NULL);
        return REDOP_OK;
    }
    TRY(exact_gpu_begin(&gpu, device_of(comm), sums));
    redop_status_t status = exact_gpu_check(&gpu, sums, count, sizeof *sums, "sums");
    return exact_gpu_end(&gpu,
                         status == REDOP_OK ? exact_gpu_merge(&gpu, sums, NULL, count) : status);
}

redop_status_t redop_exact_allreduce(redop_exact_t *sums, size_t count, redop_comm_t comm,
                                     redop_stream_t stream) {
    TRY(group_refuse(comm_check(comm, __func__)));
    redop_status_t status = carry(sums, count, comm, stream);
    return status == REDOP_OK ? sum_words(sums, count, comm, stream) : refuse(comm, stream, status);
}

static redop_status_t total_on_gpu(const exact_gpu_t *gpu, const exact_terms_t *terms,
                                   double *result, redop_comm_t comm) {
    redop_exact_t *sum = NULL;
    redop_status_t status = exact_gpu_check(gpu, result, 1, sizeof *result, "result");
    if (status != REDOP_OK || (status = exact_gpu_borrow(gpu, &sum, *terms)) != REDOP_OK)
        return refuse(comm, gpu->stream, status);
    if (comm)
        status = sum_words(sum, 1, comm, gpu->stream);
    if (status == REDOP_OK)
        status = exact_gpu_round(gpu, result, sum, 1, 1);
    return exact_gpu_give_back(gpu, sum, status);
}

static redop_status_t total_on_host(const exact_terms_t *terms, double *result, redop_comm_t comm,
                                    redop_stream_t stream) {
    redop_exact_t sum = {{0}};
    redop_status_t status = exact_add_to_host(&sum, terms, stream, "redop_sum_all");
    if (status != REDOP_OK)
        return refuse(comm, stream, status);
    saved_error_t error = {0};
    /* An all-reduce that fails midway sets every bit, and the result is then NaN. */
    if (!comm || error_save(&error, sum_words(&sum, 1, comm, NULL)) == REDOP_OK ||
        sum.words[EXACT_NAN] < 0) {
        double total = exact_host_round(&sum, 1);
        error_save(&error, copy_anywhere(result, &total, sizeof total, stream));
    }
    return error_take(&error);
}

redop_status_t redop_sum_all(const void *x, size_t count, redop_type_t type, double *result,
                             redop_comm_t comm, redop_stream_t stream) {
    TRACE(__func__);
    if (comm)
        TRY(group_refuse(comm_check(comm, __func__)));
    /* A group would run the all-reduce after the rounding. */
    if (comm && group_is_open())
        return group_refuse(FAIL(REDOP_UNSUPPORTED,
                                 "redop_sum_all cannot be in a group; group redop_exact_allreduce, "
                                 "and call redop_exact_round after the group's end"));
    exact_terms_t terms;
    redop_status_t status = exact_describe(&terms, x, count, type, __func__);
    if (status != REDOP_OK ||
        (status = exact_check_array(result, 1, "result", __func__)) != REDOP_OK)
        return refuse(comm, stream, status);
    if (comm ? !device_of(comm) : !runs_on_gpu(result, stream))
        return total_on_host(&terms, result, comm, stream);
    exact_gpu_t gpu = {.function = __func__, .stream = stream};
    if ((status = exact_gpu_begin(&gpu, device_of(comm), result)) != REDOP_OK)
        return refuse(comm, stream, status);
    return exact_gpu_end(&gpu, total_on_gpu(&gpu, &terms, result, comm));
}
