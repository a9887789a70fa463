/* Each reduction call becomes a reduction_t, which knows how to hand itself back to MPI. */
#include "dropin/mpi/reduction.h"

/* Field by field, since to clear the whole struct shows in the time of a small call. */
static inline void begin(reduction_t *call, const char *function,
                         int (*pass_on)(const reduction_t *), kind_t kind, timing_t timing,
                         size_t count_size) {
    call->function = function;
    call->pass_on = pass_on;
    call->kind = kind;
    call->timing = timing;
    call->count_size = count_size;
    call->count = 0;
    call->root = 0;
}

/* The parts of a parameter list that vary. Each gives P(type, name) for each of its parameters. */
// clang-format off
#define COUNT_ONE(P, width) P(width, count)
#define COUNT_EACH(P, width) P(const width *, counts)
#define PLACE_TO_ROOT(P) , P(int, root), P(MPI_Comm, comm)
#define PLACE_TO_ALL(P) , P(MPI_Comm, comm)
#define PLACE_SCATTER PLACE_TO_ALL
#define PLACE_SCATTER_BLOCK PLACE_TO_ALL
#define PLACE_SCAN PLACE_TO_ALL
#define PLACE_EXSCAN PLACE_TO_ALL
#define PLACE_LOCAL(P)
#define TAIL_BLOCKING(P)
#define TAIL_NONBLOCKING(P) , P(MPI_Request *, request)
#define TAIL_PERSISTENT(P) , P(MPI_Info, info), P(MPI_Request *, request)

#define LIST(P, kind, timing, form, width) \
    P(const void *, send), P(void *, recv), COUNT_##form(P, width), P(MPI_Datatype, type), \
    P(MPI_Op, op) PLACE_##kind(P) TAIL_##timing(P)
#define PARAMETER(type, name) type name
#define TO_FIELD(type, name) call.name = name
#define FROM_FIELD(type, name) (type)call->name

#define DEFINE(prefix, name, parameters, of_kind, with_timing, form, width) \
    static int pass_on_##name(const reduction_t *call) { \
        return real.name(LIST(FROM_FIELD, of_kind, with_timing, form, width)); \
    } \
    int own_##name(LIST(PARAMETER, of_kind, with_timing, form, width)) { \
        reduction_t call; \
        begin(&call, #prefix "_" #name, pass_on_##name, of_kind, with_timing, sizeof(width)); \
        LIST(TO_FIELD, of_kind, with_timing, form, width); \
        return reduction_route(&call); \
    }
// clang-format on

EACH_REDUCTION(DEFINE)
