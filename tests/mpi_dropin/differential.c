/* A random MPI program: differential SEED CALLS FILE [stock]. Its data is such that any order of
 * reduction gives the same bits. For each call, each rank writes a digest of both buffers and of
 * the bytes round them to FILE.RANK, so runs with and without the drop-in must write the same
 * files. */
#include <stdint.h>

#include "plain.h"

enum { MARGIN = 64, COMMS = 4, MOST_OPEN = 6 };
enum { ALLREDUCE, REDUCE, SCATTER, SCATTER_BLOCK, SCAN, LOCAL, KINDS };
enum { ARITHMETIC = 1, ORDER = 2, LOGIC = 4, BITS = 8, LOCATION = 16, SUM = 32 };

typedef struct {
    MPI_Datatype handle;
    unsigned ops;
    char form;  /* of a value: an integer or a float */
    int width;  /* of a value */
    int second; /* 0, or the width of an index or of an imaginary part; negative for a float */
} type_t;

#define INTEGER(handle, width)                                                                     \
    { handle, SUM | ARITHMETIC | ORDER | LOGIC | BITS, 'i', width, 0 }
static const type_t types[] = {INTEGER(MPI_SIGNED_CHAR, 1),
                               INTEGER(MPI_UNSIGNED_SHORT, 2),
                               INTEGER(MPI_INT, 4),
                               INTEGER(MPI_UINT64_T, 8),
                               {MPI_FLOAT, SUM | ARITHMETIC | ORDER, 'f', 4, 0},
                               {MPI_DOUBLE, SUM | ARITHMETIC | ORDER, 'f', 8, 0},
                               {MPI_C_DOUBLE_COMPLEX, SUM, 'f', 8, -8},
                               {MPI_C_BOOL, LOGIC, 'i', 1, 0},
                               {MPI_BYTE, BITS, 'i', 1, 0},
                               {MPI_DOUBLE_INT, LOCATION, 'f', 8, 4},
                               {MPI_FLOAT_INT, LOCATION, 'f', 4, 4},
                               {MPI_LONG_INT, LOCATION, 'i', 8, 4},
                               {MPI_SHORT_INT, LOCATION, 'i', 2, 4},
                               {MPI_2INT, LOCATION, 'i', 4, 4},
                               {MPI_INTEGER, SUM | ORDER | BITS, 'i', 4, 0},
                               {MPI_DOUBLE_PRECISION, SUM | ORDER, 'f', 8, 0},
                               {MPI_COMPLEX, SUM, 'f', 4, -4},
                               {MPI_LOGICAL, LOGIC, 'i', 4, 0},
                               {MPI_2REAL, LOCATION, 'f', 4, -4},
                               {MPI_2DOUBLE_PRECISION, LOCATION, 'f', 8, -8}};

static const struct {
    MPI_Op handle;
    unsigned group;
} ops[] = {{MPI_SUM, SUM},    {MPI_PROD, ARITHMETIC}, {MPI_MIN, ORDER},
           {MPI_MAX, ORDER},  {MPI_LAND, LOGIC},      {MPI_LOR, LOGIC},
           {MPI_LXOR, LOGIC}, {MPI_BAND, BITS},       {MPI_BOR, BITS},
           {MPI_BXOR, BITS},  {MPI_MINLOC, LOCATION}, {MPI_MAXLOC, LOCATION}};

typedef struct {
    int number, kind, count, root, way, *counts;
    bool in_place, blocks;
    const type_t *type;
    size_t op, extent, bytes, skew, result_bytes;
    unsigned char *send, *recv, *recv_before; /* with their margins */
    MPI_Request request;
} call_t;

static uint64_t shared_state, own_state; /* all ranks draw alike from the first */
static FILE *log_file;
static bool is_stock;

static uint32_t draw(uint64_t *state, size_t bound) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((*state >> 33) % bound);
}

static int choose(size_t bound) { return (int)draw(&shared_state, bound); }

static void store(unsigned char *to, char form, int width, int64_t value) {
    float single = (float)value;
    double twice = (double)value;
    memcpy(to,
           form == 'i'  ? (void *)&value
           : width == 4 ? (void *)&single
                        : (void *)&twice,
           (size_t)width);
}

/* Random bytes, with small values in the fields of the elements. */
static unsigned char *make_buffer(const call_t *call, int rank) {
    const type_t *type = call->type;
    unsigned char *buffer = zeroed(call->bytes + 2 * MARGIN, 1);
    for (size_t at = 0; at < call->bytes + 2 * MARGIN; at++)
        buffer[at] = (unsigned char)draw(&own_state, 256);
    unsigned group = ops[call->op].group;
    for (size_t at = 0; at < call->bytes; at += call->extent) {
        unsigned char *element = buffer + MARGIN - call->skew + at;
        int64_t value = group == LOGIC        ? draw(&own_state, 8) != 0
                        : group == ARITHMETIC ? 1 + (rank < 5) * (int64_t)draw(&own_state, 2)
                                              : draw(&own_state, 8);
        store(element, type->form, type->width, value);
        if (type->second)
            store(element + call->extent / 2, type->second < 0 ? 'f' : 'i', abs(type->second),
                  draw(&own_state, 50));
    }
    return buffer;
}

static uint64_t digest(const unsigned char *bytes, size_t count) {
    uint64_t hash = 14695981039346656037U;
    for (size_t i = 0; i < count; i++)
        hash = (hash ^ bytes[i]) * 1099511628211U;
    return hash;
}

/* MPI is free to scribble on the rest of a scatter's input in place, and some of its algorithms
 * copy whole pairs. redop does neither, so MPI's run puts those bytes back. */
static void undo_scribbles(call_t *call) {
    size_t start = MARGIN - call->skew, width = (size_t)call->type->width, half = call->extent / 2;
    for (size_t at = 0; at < call->bytes; at++) {
        size_t within = at % call->extent;
        bool is_field =
            within < width || (within >= half && within < half + (size_t)abs(call->type->second));
        if ((call->in_place && at >= call->result_bytes) || (at < call->result_bytes && !is_field))
            call->recv[start + at] = call->recv_before[start + at];
    }
}

static void finish(call_t *call) {
    if (call->request != MPI_REQUEST_NULL)
        complete(call->way, &call->request);
    if (is_stock || call->kind == SCAN || (!call->blocks && call->kind > REDUCE))
        undo_scribbles(call);
    fprintf(log_file, "call %d: kind %d, type %d, op %zu, count %d%s%s: %016llx %016llx\n",
            call->number, call->kind, (int)(call->type - types), call->op, call->count,
            call->in_place ? ", in place" : "", call->blocks ? "" : ", non-blocking",
            (unsigned long long)digest(call->send, call->bytes + 2 * MARGIN),
            (unsigned long long)digest(call->recv, call->bytes + 2 * MARGIN));
    MPI_Wait(&call->request, MPI_STATUS_IGNORE);
    free(call->send);
    free(call->recv);
    free(call->recv_before);
    free(call->counts);
}

static int start(call_t *c, MPI_Comm comm) {
    const void *send = c->in_place ? MPI_IN_PLACE : c->send + MARGIN - c->skew;
    void *recv = c->recv + MARGIN - c->skew;
    MPI_Datatype type = c->type->handle;
    MPI_Op op = ops[c->op].handle;
    switch (c->kind) {
    case ALLREDUCE:
        return c->blocks ? MPI_Allreduce(send, recv, c->count, type, op, comm)
                         : MPI_Iallreduce(send, recv, c->count, type, op, comm, &c->request);
    case REDUCE:
        return c->blocks ? MPI_Reduce(send, recv, c->count, type, op, c->root, comm)
                         : MPI_Ireduce(send, recv, c->count, type, op, c->root, comm, &c->request);
    case SCATTER:
        return MPI_Reduce_scatter(send, recv, c->counts, type, op, comm);
    case SCATTER_BLOCK:
        return c->blocks
                   ? MPI_Reduce_scatter_block(send, recv, c->count, type, op, comm)
                   : MPI_Ireduce_scatter_block(send, recv, c->count, type, op, comm, &c->request);
    case SCAN:
        return MPI_Scan(send, recv, c->count, type, op, comm);
    default:
        return MPI_Reduce_local(send, recv, c->count, type, op);
    }
}

static call_t make_call(int number, MPI_Comm comm) {
    static const int kinds[] = {ALLREDUCE, ALLREDUCE,     REDUCE, REDUCE, REDUCE,
                                SCATTER,   SCATTER_BLOCK, SCAN,   LOCAL};
    static const size_t most_bytes[] = {16, 100, 100, 1000, 10000, 100000, 600000};
    int rank = rank_in(comm), ranks = size_of(comm);
    call_t call = {.number = number, .request = MPI_REQUEST_NULL};
    call.kind = kinds[choose(COUNT_OF(kinds))];
    call.type = &types[choose(COUNT_OF(types))];
    do
        call.op = (size_t)choose(COUNT_OF(ops));
    while (!(ops[call.op].group & call.type->ops));
    MPI_Aint lower, extent;
    MPI_Type_get_extent(call.type->handle, &lower, &extent);
    call.extent = (size_t)extent;
    call.skew = 8 * (size_t)choose(4);
    call.count = choose(most_bytes[choose(COUNT_OF(most_bytes))] / call.extent + 1);
    call.root = choose(1000) % ranks;
#ifdef MPICH_NUMVERSION /* its own reduce in place crashes at any other root */
    bool only_root_0 = MPICH_NUMVERSION < 40100000;
#else
    bool only_root_0 = false;
#endif
    call.way = choose(WAYS);
    call.blocks = choose(3) != 0 || call.kind == SCATTER || call.kind >= SCAN;
    call.in_place = choose(2) && call.kind != LOCAL &&
                    (call.kind != REDUCE || (rank == call.root && !(only_root_0 && rank)));

    int inputs = call.count, outputs = call.kind == REDUCE && rank != call.root ? 0 : call.count;
    uint64_t shares = (uint64_t)choose(1000);
    if (call.kind == SCATTER || call.kind == SCATTER_BLOCK) {
        call.count /= ranks;
        call.counts = zeroed((size_t)ranks, sizeof(int));
        inputs = 0;
        for (int r = 0; r < ranks; r++)
            inputs += call.counts[r] =
                call.count * (call.kind == SCATTER ? (int)draw(&shares, 3) : 1);
        outputs = call.counts[rank];
    }
    call.bytes = (size_t)inputs * call.extent;
    call.result_bytes = (size_t)outputs * call.extent;
    call.send = make_buffer(&call, rank);
    call.recv = make_buffer(&call, rank);
    call.recv_before =
        memcpy(zeroed(call.bytes + 2 * MARGIN, 1), call.recv, call.bytes + 2 * MARGIN);
    return call;
}

static MPI_Comm make_comm(void) {
    MPI_Comm comm;
    int colours = choose(3);
    if (colours == 0)
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    else
        MPI_Comm_split(MPI_COMM_WORLD, (int)draw(&own_state, (size_t)colours),
                       (int)draw(&own_state, 9), &comm);
    return comm;
}

int main(int argc, char **argv) {
    char path[4096];
    CHECK(argc >= 4);
    MPI_Init(&argc, &argv);
    shared_state = strtoull(argv[1], NULL, 10);
    own_state = shared_state + 1000003 * (uint64_t)(rank_in(MPI_COMM_WORLD) + 1);
    is_stock = argc > 4;
    snprintf(path, sizeof path, "%s.%d", argv[3], rank_in(MPI_COMM_WORLD));
    CHECK((log_file = fopen(path, "w")) != NULL);

    MPI_Comm comms[COMMS] = {MPI_COMM_WORLD};
    for (int i = 1; i < COMMS; i++)
        comms[i] = make_comm();
    call_t open[MOST_OPEN];
    int open_count = 0, calls = (int)strtol(argv[2], NULL, 10);
    for (int number = 0; number < calls; number++) {
        int which = choose(COMMS), rank = rank_in(comms[which]), ranks = size_of(comms[which]),
            got = -1;
        /* A receive that would take any message of redop's on this communicator. */
        MPI_Request receive;
        MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[which], &receive);
        call_t *call = &open[open_count++];
        *call = make_call(number, comms[which]);
        CHECK(start(call, comms[which]) == MPI_SUCCESS);
        MPI_Send(&number, 1, MPI_INT, (rank + 1) % ranks, 0, comms[which]);
        MPI_Wait(&receive, MPI_STATUS_IGNORE);
        CHECK(got == number);
        if (call->blocks)
            finish(&open[--open_count]);

        bool renews = which && choose(8) == 0;
        while (open_count && (renews || open_count == MOST_OPEN || number == calls - 1)) {
            call_t *any = &open[draw(&own_state, (size_t)open_count)];
            finish(any);
            *any = open[--open_count];
        }
        if (renews) {
            MPI_Comm_free(&comms[which]);
            comms[which] = make_comm();
        }
    }
    for (int i = 1; i < COMMS; i++)
        MPI_Comm_free(&comms[i]);
    CHECK(fclose(log_file) == 0);
    return MPI_Finalize();
}
