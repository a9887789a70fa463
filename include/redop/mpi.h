/* redop on an MPI communicator. */
#ifndef REDOP_MPI_H
#define REDOP_MPI_H

#include <mpi.h>
#include <redop/detail/mpi_calls.h>
#include <redop/exact.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Collective over an intracommunicator. Calls on the result block, and each rank may pass host or
 * device buffers. Destroy it before MPI_Finalize. */
static inline redop_status_t redop_comm_create_mpi(redop_comm_t *comm, MPI_Comm mpi) {
    return redop_comm_create_mpi_at(comm, &mpi, 0);
}

/* Collective. Makes an ncclComm_t with the same ranks, this one on CUDA device `device`, ready for
 * redop_comm_create_nccl. The caller frees it with ncclCommDestroy. All ranks succeed or none. */
static inline redop_status_t redop_nccl_comm_from_mpi(struct ncclComm **result, MPI_Comm mpi,
                                                      int device) {
    return redop_nccl_comm_from_mpi_at(result, &mpi, device);
}

/* ---- Exact accumulators in MPI's own calls (docs/exact-sums.md) ------------------------------ */

/* An MPI_User_function. MPI gives it no way to report a failure, so it leaves NaNs. */
static inline void redop_exact_mpi_merge(void *in, void *inout, int *count, MPI_Datatype *type) {
    int size = 0;
    MPI_Type_size(*type, &size);
    size_t bytes = (size_t)*count * (size_t)size;
    if ((size_t)size % sizeof(redop_exact_t) != 0 ||
        redop_exact_merge((redop_exact_t *)inout, (const redop_exact_t *)in,
                          bytes / sizeof(redop_exact_t), NULL) != REDOP_OK)
        memset(inout, 0xff, bytes);
}

/* Makes a datatype for redop_exact_t and an op that merges it, for any of MPI's reductions and
 * scans on host memory. They need no drop-in. Free them with MPI_Type_free and MPI_Op_free. Returns
 * MPI's error code. */
static inline int redop_exact_mpi_create(MPI_Datatype *type, MPI_Op *op) {
    int error = MPI_Type_contiguous(REDOP_EXACT_WORDS, MPI_INT64_T, type);
    if (error != MPI_SUCCESS)
        return error;
    if ((error = MPI_Type_commit(type)) != MPI_SUCCESS ||
        (error = MPI_Op_create(redop_exact_mpi_merge, 1, op)) != MPI_SUCCESS)
        MPI_Type_free(type);
    return error;
}

/* ---- redop's ops in MPI's own calls (docs/mpi.md) -------------------------------------------- */

/* These are in libredop-mpi.so, which must be preloaded or linked ahead of MPI. They are local, and
 * MPI must be running. */

/* An MPI_Op for the op called `name`; each call's datatype picks the element type. `args` may be
 * NULL, and is this rank's. Free the result with MPI_Op_free. A call that cannot honour it, such as
 * MPI_Scan, raises MPI_ERR_OP. */
REDOP_API redop_status_t redop_mpi_op_create(MPI_Op *result, const char *name,
                                             const redop_args_t *args);

/* The datatype of `type`: a predefined one where C has the type. Committed, and not to be freed. */
REDOP_API redop_status_t redop_mpi_type(MPI_Datatype *result, redop_type_t type);

/* The same for one input element of op `name` on `type`, which may be a struct. */
REDOP_API redop_status_t redop_mpi_element_type(MPI_Datatype *result, const char *name,
                                                redop_type_t type);

#ifdef __cplusplus
}
#endif
#endif
