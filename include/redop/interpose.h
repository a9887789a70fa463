/* For drop-ins and bindings, which stand in for another library and must follow its rules. */
#ifndef REDOP_INTERPOSE_H
#define REDOP_INTERPOSE_H

#include <redop/redop.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    REDOP_COMM_PATIENT = 1,    /* wait without limit unless REDOP_TIMEOUT is set */
    REDOP_COMM_FUSED_ONLY = 2, /* where NCCL may be quicker, fail on all with REDOP_UNSUPPORTED */
    REDOP_COMM_NCCL_OPS = 4,   /* load in advance only the ops that NCCL has, on floats */
};

/* redop_comm_create_nccl with the flags above, which redop_comm_create_mpi_at takes too. */
REDOP_API redop_status_t redop_comm_create_nccl_with(redop_comm_t *comm, struct ncclComm *nccl,
                                                     unsigned flags);

/* The same, for a caller that may have to abort `nccl` meanwhile. Once another thread has set
 * *cancelled, which must outlive the result, set-up and registration fail and leave `nccl` alone.
 */
REDOP_API redop_status_t redop_comm_create_nccl_until(redop_comm_t *comm, struct ncclComm *nccl,
                                                      unsigned flags, const int *cancelled);

typedef struct {
    unsigned flags;
    const int *cancelled;    /* as above, or NULL */
    const void *nccl_config; /* the ncclConfig_t that the communicator was made with, or NULL */
    const redop_t *ops;      /* to load in advance, besides the built-in ones */
    size_t op_count;
    redop_status_t failure; /* this rank's own, with which set-up is to fail on all */
    const char *reason;
} redop_comm_options_t;

/* The same, with every option. What they point to must last until the group ends. */
REDOP_API redop_status_t redop_comm_create_nccl_from(redop_comm_t *comm, struct ncclComm *nccl,
                                                     const redop_comm_options_t *options);

/* Around work that the caller puts on the ncclComm_t itself, so that it keeps its place among
 * redop's calls. The second comes once NCCL has launched. For a group, any of its streams will do.
 */
REDOP_API redop_status_t redop_comm_before_nccl(redop_comm_t comm, redop_stream_t stream);
REDOP_API redop_status_t redop_comm_after_nccl(redop_comm_t comm, redop_stream_t stream);

/* From now on, calls on `comm` run one after another with those on `with`, and on all that share
 * its order, as NCCL's do on communicators that share resources. Local. Call this first with `with`
 * as both arguments. They must be on one GPU, and `comm` must have no call under way. */
REDOP_API redop_status_t redop_comm_share_order(redop_comm_t comm, redop_comm_t with);

/* On an NCCL communicator, in place of a collective that this rank cannot make, for the reason in
 * redop_last_error. Unless all ranks refuse it, the call fails on all. Returns `status`. */
REDOP_API redop_status_t redop_comm_refuse(redop_comm_t comm, redop_stream_t stream,
                                           redop_status_t status);

/* The group size of the int8 wire on this communicator, or 0 if it is no communicator. */
REDOP_API int redop_comm_wire_group(redop_comm_t comm);

/* Gives the later folds of an op with REDOP_WIRE_INT8 the bits of a collective with this group size
 * (0 keeps it): a reduce-scatter's if it `scatters`, and otherwise an all-reduce's. */
REDOP_API redop_status_t redop_follow_wire(redop_t op, int group, int scatters);

/* Binds premulsum's scalar as NCCL has it, in the element's type. */
REDOP_API redop_status_t redop_set_element_scalar(redop_t op, const void *scalar, int on_device);

typedef struct {
    const void *key;
    redop_status_t (*run)(void *data);
    void *data;
} redop_job_t;

/* Runs jobs that set up communicators, as a group would, and waits for them. Those with one key run
 * in order on one new thread. Returns the first key's failure, if any. */
REDOP_API redop_status_t redop_run_jobs(const redop_job_t *jobs, size_t count);

/* How long later calls wait for another rank; 0 is no limit. Local. REDOP_TIMEOUT, if set, wins. */
REDOP_API redop_status_t redop_comm_set_timeout(redop_comm_t comm, double seconds);

/* Waits for this rank's calls to end. */
REDOP_API redop_status_t redop_comm_drain(redop_comm_t comm);

/* Whether calls on this communicator run as one fused kernel. */
REDOP_API int redop_comm_is_fused(redop_comm_t comm);

/* Lowers the thread-block limit of later calls; 0 restores it. The same on all ranks. */
REDOP_API redop_status_t redop_comm_limit_blocks(redop_comm_t comm, int blocks);

/* As redop_comm_register, for memory that the caller has registered as an ncclWindow_t and will
 * deregister itself, once its calls have ended. `window` may be NULL, as NCCL sometimes leaves it:
 * all ranks then get REDOP_UNSUPPORTED. */
REDOP_API redop_status_t redop_comm_adopt_window(redop_comm_t comm, void *window, void *buffer,
                                                 size_t bytes);

/* On an MPI communicator, in place of a collective that this rank alone may be unable to make: that
 * call fails on the others too, with nothing written, and the communicator stays usable. */
REDOP_API redop_status_t redop_comm_decline(redop_comm_t comm);

/* Sets what redop_last_error returns on this thread. */
REDOP_API void redop_set_error(const char *text);

/* Closes the outermost group and runs nothing. */
REDOP_API redop_status_t redop_group_discard(void);

/* Counts, for REDOP_STATS, a call that was served without a collective, or passed on. */
REDOP_API void redop_count_handled(void);
REDOP_API void redop_count_forwarded(void);

#ifdef __cplusplus
}
#endif
#endif
