/* redop: any reduction op, the same bits everywhere. docs/api.md is the tour and docs/contract.md
 * says what each result is. Unless a comment says otherwise, any thread may call any function, and
 * a call that is refused has written nothing. */
#ifndef REDOP_REDOP_H
#define REDOP_REDOP_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define REDOP_VERSION_MAJOR 0
#define REDOP_VERSION_MINOR 1
#define REDOP_VERSION_PATCH 0

#define REDOP_API __attribute__((visibility("default")))

/* ---- Status ---------------------------------------------------------------------------------- */

typedef enum {
    REDOP_OK = 0,
    REDOP_INVALID = 1,     /* a bad argument or setting */
    REDOP_UNSUPPORTED = 2, /* a sound request that redop cannot serve */
    REDOP_COMPILE = 3,     /* an op's source does not compile */
    REDOP_MISSING = 4,     /* no driver, GPU, NCCL, NVRTC, MPI or C compiler */
    REDOP_SYSTEM = 5,      /* out of memory, or the operating system refused */
    REDOP_CUDA = 6,        /* the CUDA driver failed */
    REDOP_TRANSPORT = 7,   /* NCCL or MPI failed, or another rank did */
    REDOP_TIMED_OUT = 8,   /* a rank did not arrive within REDOP_TIMEOUT */
    REDOP_ABORTED = 9,     /* a rank aborted the communicator */
    REDOP_MISMATCH = 10    /* ranks disagree on a call or a setting */
} redop_status_t;

/* The cause of this thread's latest failure, and the remedy. Valid until its next failure. */
REDOP_API const char *redop_last_error(void);

/* The loaded library's version, as "major.minor.patch". */
REDOP_API const char *redop_version(void);

/* ---- Types ----------------------------------------------------------------------------------- */

/* Values 0 to 11 equal ncclDataType_t's. */
typedef enum {
    REDOP_I8 = 0,
    REDOP_U8 = 1,
    REDOP_I32 = 2,
    REDOP_U32 = 3,
    REDOP_I64 = 4,
    REDOP_U64 = 5,
    REDOP_F16 = 6,
    REDOP_F32 = 7,
    REDOP_F64 = 8,
    REDOP_BF16 = 9,
    REDOP_E4M3 = 10,
    REDOP_E5M2 = 11,
    REDOP_I16 = 64,
    REDOP_U16 = 65,
    REDOP_BOOL = 66, /* one byte; any value but 0 is true, and results are 0 or 1 */
    REDOP_C64 = 67,  /* two f32: real, imaginary */
    REDOP_C128 = 68, /* two f64 */
    REDOP_TYPE_MAX_ENUM = 0x7fffffff
} redop_type_t;

/* "bf16" and so on; NULL for an unknown type. */
REDOP_API const char *redop_type_name(redop_type_t type);
/* Bytes in one element; 0 for an unknown type. */
REDOP_API size_t redop_type_size(redop_type_t type);
/* Takes redop's names and nccl-tests' ("bfloat16", "half", ...). */
REDOP_API redop_status_t redop_type_from_name(redop_type_t *type, const char *name);
/* Lists the types: sets *type and returns 1, or returns 0 once index is past the last. */
REDOP_API int redop_type_at(size_t index, redop_type_t *type);

/* ---- Ops ------------------------------------------------------------------------------------- */

/* An op bound to an element type and to its arguments. */
typedef struct redop_op *redop_t;

#define REDOP_MAX_ELEMENT_BYTES 256
#define REDOP_MAX_ARGS_BYTES 256

enum {
    REDOP_OUTPUT_F32 = 1, /* f16, bf16 or fp8 in, f32 out */
    REDOP_FOR_NODES = 4,  /* redop_precompile only: also the kernels for ranks on several nodes */
    REDOP_DATA_ON_DEVICE = 2, /* `data` is device memory, read each time a kernel runs */
    /* Lossy: values travel as 8 bits, with a scale for each 32. For sum, avg, premulsum and
     * sumpostdiv on bf16, f16 and f32. docs/contract.md defines the result. */
    REDOP_WIRE_INT8 = 8,
};

typedef struct {
    size_t size;      /* sizeof(redop_args_t) */
    const void *data; /* the scalar, mask, divisor or args_t; host data is copied at once */
    size_t data_size; /* bytes in one of them, checked against what the op takes */
    size_t sources;   /* 0, or for a fold of this many sources `data` holds one for each */
    unsigned flags;
} redop_args_t;

/* Binds the op called `name` to a type. `args` may be NULL. Free the handle with redop_destroy. */
REDOP_API redop_status_t redop_create(redop_t *op, const char *name, redop_type_t type,
                                      const redop_args_t *args);

/* Replaces the arguments for later calls, with no recompile. REDOP_OUTPUT_F32 and REDOP_WIRE_INT8
 * stay as they were at creation. No other thread may be using this handle. */
REDOP_API redop_status_t redop_set_args(redop_t op, const redop_args_t *args);

/* A second handle with the same op, type and arguments. */
REDOP_API redop_status_t redop_clone(redop_t *copy, redop_t op);

/* Calls already made, grouped or still running, keep what they need. NULL is allowed. */
REDOP_API redop_status_t redop_destroy(redop_t op);

typedef struct {
    size_t size; /* set to sizeof(redop_info_t) before the call */
    const char *name;
    redop_type_t type;
    size_t input_size;  /* bytes in one input element */
    size_t output_size; /* bytes in one output element */
    size_t data_size;   /* bytes of argument data that it takes, or 0 */
    int data_required;
    int input_is_struct, output_is_own_type; /* the op defines in_t; in_t or out_t */
} redop_info_t;

REDOP_API redop_status_t redop_get_info(redop_t op, redop_info_t *info);

/* The same facts before there is a handle, and so before there are arguments. */
REDOP_API redop_status_t redop_describe(const char *name, redop_type_t type, redop_info_t *info);

/* Lists the registered ops: sets *name and *summary (either may be NULL) and returns 1, or returns
 * 0 once index is past the last. The strings live as long as the process. */
REDOP_API int redop_op_at(size_t index, const char **name, const char **summary);

/* ---- Your own ops (docs/own-ops.md) ---------------------------------------------------------- */

/* Registers C source under a new name, for the life of the process. It is compiled for a type by
 * the first redop_create with that type, which is the call that reports a compile error. */
REDOP_API redop_status_t redop_register_source(const char *name, const char *source);
REDOP_API redop_status_t redop_register_file(const char *name, const char *path);

/* Registers the ops of a plugin built by CMake's redop_add_plugin. Loading one again does nothing.
 */
REDOP_API redop_status_t redop_load_plugin(const char *path);

/* Puts in the kernel cache all that this op needs on GPUs of architecture `sm` (90 for sm_90), for
 * folds and collectives of `ranks` sources; that needs NVRTC but no GPU. An `sm` of 0 is the CPU.
 */
REDOP_API redop_status_t redop_precompile(const char *name, redop_type_t type, unsigned flags,
                                          int sm, int ranks);

/* ---- Folds: nsrc buffers into one ------------------------------------------------------------ */

/* The same type as cudaStream_t and CUstream. */
typedef struct CUstream_st *redop_stream_t;

/* Any count and alignment. dst may be one of the sources if input and output elements are the same
 * size; it may not overlap one in any other way. */
REDOP_API redop_status_t redop_fold_host(redop_t op, const void *const *src, int nsrc, void *dst,
                                         size_t count);

/* As redop_fold_host, on device buffers, asynchronously. The array `src` is host memory and is read
 * before the call returns. May be captured in a CUDA graph. */
REDOP_API redop_status_t redop_fold(redop_t op, const void *const *src, int nsrc, void *dst,
                                    size_t count, redop_stream_t stream);

/* A fold whose divisor is on the device learns that it is zero only when it runs, and then writes
 * nothing. This reports that, once; so does the process's next redop_fold. */
REDOP_API redop_status_t redop_fold_status(void);

/* ---- Communicators --------------------------------------------------------------------------- */

/* One thread at a time may make calls on a communicator; redop_comm_abort and redop_comm_status may
 * come from another. For one made from an MPI_Comm, see <redop/mpi.h>. */
typedef struct redop_comm *redop_comm_t;
struct ncclComm;

/* Collective over an ncclComm_t, which must outlive the result; not inside an NCCL group. Allocates
 * and loads what later calls need. A thread that drives several ranks makes these calls in one
 * redop group, and *comm is then set by redop_group_end. */
REDOP_API redop_status_t redop_comm_create_nccl(redop_comm_t *comm, struct ncclComm *nccl);

/* Waits for this rank's calls to end, then frees. Graphs that captured them must not run again. */
REDOP_API redop_status_t redop_comm_destroy(redop_comm_t comm);

/* Ends the calls in flight and fails the communicator for good. Destroy it afterwards. */
REDOP_API redop_status_t redop_comm_abort(redop_comm_t comm);

/* REDOP_OK, or why the communicator has failed. GPU calls fail after they have returned: ask once
 * the stream has finished. The output of a failed call has every bit set, a NaN in every format. */
REDOP_API redop_status_t redop_comm_status(redop_comm_t comm);

/* The path of the latest call, such as "peer-staged"; "none" before the first. A call on registered
 * buffers knows whether the other ranks' were registered too only once it has run. */
REDOP_API const char *redop_comm_last_path(redop_comm_t comm);

/* Compiles and loads this op's own kernels, which waits for the device. Without it, the contract's
 * first table may take a slower, general kernel, and other ops load on first use. Local. */
REDOP_API redop_status_t redop_comm_prepare(redop_comm_t comm, redop_t op);

/* Collective; ranks may pass different sizes. Calls whose buffers are 16-byte aligned and lie in
 * registered memory on all ranks then skip the staging copy. Takes memory from cudaMalloc, or from
 * ncclMemAlloc with NCCL 2.29.2 and later. Where there is no peer path it succeeds and changes
 * nothing. Groups as redop_comm_create_nccl does. */
REDOP_API redop_status_t redop_comm_register(redop_comm_t comm, void *buffer, size_t bytes);

/* Every rank undoes a registration at the same point in its sequence of calls, before any frees the
 * memory. Waits for this rank's calls to end. */
REDOP_API redop_status_t redop_comm_deregister(redop_comm_t comm, void *buffer);

/* ---- Collectives ----------------------------------------------------------------------------- */

/* Every rank makes the same calls in the same order. Arguments are in NCCL's order, and `type` must
 * be the op's. On an NCCL communicator the buffers are device memory, the call is asynchronous and
 * may be captured, and calls on different streams run one after another. On an MPI communicator
 * the call blocks.
 *
 * In place is recv == send, or for reduce-scatter recv == send + rank * recvcount elements; on an
 * NCCL communicator, any rank's share will do. There, a call whose buffers only some ranks refuse
 * ends on all, and fails the communicator. */
REDOP_API redop_status_t redop_allreduce(const void *send, void *recv, size_t count,
                                         redop_type_t type, redop_t op, redop_comm_t comm,
                                         redop_stream_t stream);

/* recv is ignored, and may be NULL, off the root. */
REDOP_API redop_status_t redop_reduce(const void *send, void *recv, size_t count, redop_type_t type,
                                      redop_t op, int root, redop_comm_t comm,
                                      redop_stream_t stream);

/* send holds recvcount elements for each rank. */
REDOP_API redop_status_t redop_reduce_scatter(const void *send, void *recv, size_t recvcount,
                                              redop_type_t type, redop_t op, redop_comm_t comm,
                                              redop_stream_t stream);

/* As redop_reduce_scatter, but rank r receives counts[r] elements. MPI communicators only. */
REDOP_API redop_status_t redop_reduce_scatterv(const void *send, void *recv, const size_t *counts,
                                               redop_type_t type, redop_t op, redop_comm_t comm,
                                               redop_stream_t stream);

/* Between these two, this thread's calls are only recorded; the outermost end runs them together,
 * which lets one thread drive several ranks. If a call was refused, the end runs none of them and
 * returns that error. On GPUs, all ranks of a communicator must group its calls alike. */
REDOP_API redop_status_t redop_group_start(void);
REDOP_API redop_status_t redop_group_end(void);

#ifdef __cplusplus
}
#endif
#endif
