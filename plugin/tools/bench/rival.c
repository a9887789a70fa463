#include "tools/bench/rival.h"

#include <mpi.h>

#include "base/util.h"
#include "tools/bench/machine.h"

static MPI_Datatype mpi_type(redop_type_t type) {
    switch (type) {
    case REDOP_I8:
        return MPI_INT8_T;
    case REDOP_U8:
        return MPI_UINT8_T;
    case REDOP_I16:
        return MPI_INT16_T;
    case REDOP_U16:
        return MPI_UINT16_T;
    case REDOP_I32:
        return MPI_INT32_T;
    case REDOP_U32:
        return MPI_UINT32_T;
    case REDOP_I64:
        return MPI_INT64_T;
    case REDOP_U64:
        return MPI_UINT64_T;
    case REDOP_F32:
        return MPI_FLOAT;
    case REDOP_F64:
        return MPI_DOUBLE;
    default:
        return MPI_DATATYPE_NULL;
    }
}

static int op_number(const char *name) {
    static const char *const names[] = {
        [NCCL_OP_SUM] = "sum", [NCCL_OP_PROD] = "prod", [NCCL_OP_MAX] = "max",
        [NCCL_OP_MIN] = "min", [NCCL_OP_AVG] = "avg",   [NCCL_BUILTIN_OPS] = "premulsum"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return (int)i;
    return strcmp(name, "sumpostdiv") == 0 ? NCCL_OP_AVG : -1;
}

redop_status_t rival_choose(rival_t *rival, const subject_t *subject, const options_t *options) {
    *rival = (rival_t){.name = options->rival_op ? options->rival_op : subject->name,
                       .type = subject->type,
                       .scale = 1};
    if (options->rival_type)
        TRY(redop_type_from_name(&rival->type, options->rival_type));
    rival->op = op_number(rival->name);
    if (options->rival_op && rival->op < 0)
        return FAIL(REDOP_INVALID,
                    "--versus takes sum, prod, min, max, avg or premulsum, not \"%s\"",
                    rival->name);
    const char *runs = rival->op == NCCL_OP_AVG ? "avg" : rival->name;
    if (!machine.on_gpu && is_real(rival->type) && rival->type != REDOP_F64)
        rival->type = REDOP_F32;
    if (!machine.on_gpu && rival->op == NCCL_OP_AVG) {
        rival->op = NCCL_OP_SUM;
        rival->scale = 1.0 / machine.ranks;
        runs = "sum";
    }
    bool has_it = machine.on_gpu
                      ? (int)rival->type < NCCL_TYPES
                      : rival->op < NCCL_OP_AVG && mpi_type(rival->type) != MPI_DATATYPE_NULL &&
                            options->max_bytes / subject->info.input_size <= INT32_MAX;
    rival->exists = has_it && rival->op >= 0 && !subject->info.input_is_struct;
    snprintf(rival->description, sizeof rival->description, "%s %s %.20s",
             machine.on_gpu ? "NCCL" : "MPI", redop_type_name(rival->type), runs);
    if (!rival->exists || rival->op != NCCL_BUILTIN_OPS)
        return REDOP_OK;
    uint64_t scalar;
    set_value(&scalar, 0, rival->type, rank_scalar(subject->type, machine.rank));
    return NCCL(RedOpCreatePreMulSum, &rival->op, &scalar, (int)rival->type, NCCL_SCALAR_ON_HOST,
                machine.nccl);
}

void rival_free(const rival_t *rival) {
    if (rival->exists && rival->op >= NCCL_BUILTIN_OPS)
        nccl.RedOpDestroy(rival->op, machine.nccl);
}

static void call_mpi(const rival_t *rival, const options_t *options, const void *send, void *recv,
                     int count) {
    MPI_Op ops[] = {[NCCL_OP_SUM] = MPI_SUM,
                    [NCCL_OP_PROD] = MPI_PROD,
                    [NCCL_OP_MAX] = MPI_MAX,
                    [NCCL_OP_MIN] = MPI_MIN};
    MPI_Datatype type = mpi_type(rival->type);
    if (options->collective == ALLREDUCE)
        PMPI_Allreduce(send, recv, count, type, ops[rival->op], MPI_COMM_WORLD);
    else if (options->collective == REDUCE)
        PMPI_Reduce(send, recv, count, type, ops[rival->op], (int)options->root, MPI_COMM_WORLD);
    else
        PMPI_Reduce_scatter_block(send, recv, count, type, ops[rival->op], MPI_COMM_WORLD);
}

void rival_call(const rival_t *rival, const options_t *options, const void *send, void *recv,
                size_t count) {
    int type = (int)rival->type;
    if (!machine.on_gpu)
        call_mpi(rival, options, send, recv, (int)count);
    else if (options->collective == ALLREDUCE)
        must(NCCL(AllReduce, send, recv, count, type, rival->op, machine.nccl, machine.stream));
    else if (options->collective == REDUCE)
        must(NCCL(Reduce, send, recv, count, type, rival->op, (int)options->root, machine.nccl,
                  machine.stream));
    else
        must(NCCL(ReduceScatter, send, recv, count, type, rival->op, machine.nccl, machine.stream));
}
