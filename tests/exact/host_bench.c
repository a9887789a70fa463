/* Times exact sums on the CPU beside plain ones, in turns. On one rank it sums 256 MiB; on more,
 * it takes one total of 1,000 values a rank. */
#include <math.h>
#include <redop/mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_TURNS = 21, SMALL = 1000 };

typedef struct {
    const double *x;
    size_t count;
    redop_comm_t comm; /* NULL on one rank */
    int squares;
} work_t;

static volatile double sink;

static void require(int done) {
    if (done)
        return;
    fprintf(stderr, "%s\n", redop_last_error());
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void plain(const work_t *work) {
    double sum = 0;
    if (work->squares)
        for (size_t i = 0; i < work->count; i++)
            sum += work->x[i] * work->x[i];
    else
        for (size_t i = 0; i < work->count; i++)
            sum += work->x[i];
    double total = sum;
    if (work->comm)
        MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    sink = total;
}

static void exact(const work_t *work) {
    double total = 0;
    if (work->squares) {
        redop_exact_t sum = {{0}};
        require(!redop_exact_add_products(&sum, work->x, work->x, work->count, REDOP_F64, NULL));
        require(!redop_exact_round(&total, &sum, 1, 1, NULL));
    } else {
        require(!redop_sum_all(work->x, work->count, REDOP_F64, &total, work->comm, NULL));
    }
    sink = total;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* A time is the median over the turns, of the slowest rank. */
static void compare(const char *name, const work_t *work, int rank) {
    void (*const ways[])(const work_t *) = {plain, exact};
    const int turns = work->comm ? MOST_TURNS : 5, calls = work->comm ? 500 : 1;
    double times[2][MOST_TURNS];
    for (int turn = 0; turn < turns; turn++) {
        for (int way = 0; way < 2; way++) {
            MPI_Barrier(MPI_COMM_WORLD);
            double start = MPI_Wtime();
            for (int call = 0; call < calls; call++)
                ways[way](work);
            double each = (MPI_Wtime() - start) / calls * 1e6;
            MPI_Allreduce(&each, &times[way][turn], 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
        }
    }
    for (int way = 0; way < 2; way++)
        qsort(times[way], (size_t)turns, sizeof(double), ascending);
    if (rank == 0)
        printf("%-12s %-8s plain %10.2f us  exact %10.2f us  ratio %5.2f\n", name,
               work->squares ? "squares" : "sum", times[0][turns / 2], times[1][turns / 2],
               times[1][turns / 2] / times[0][turns / 2]);
}

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    work_t work = {.count = ranks > 1 ? SMALL : ((size_t)256 << 20) / sizeof(double)};
    double *x = malloc(work.count * sizeof *x);
    if (!x)
        return MPI_Abort(MPI_COMM_WORLD, 1);
    work.x = x;
    if (ranks > 1)
        require(!redop_comm_create_mpi(&work.comm, MPI_COMM_WORLD));
    if (rank == 0)
        printf("%zu f64 on each of %d ranks\n", work.count, ranks);
    srand48(rank + 1);
    for (int whole_range = 0; whole_range < 2; whole_range++) {
        const size_t distinct = 1 << 20; /* Drawing them all would take longer than the timing. */
        for (size_t i = 0; i < work.count; i++)
            x[i] = i >= distinct ? x[i - distinct]
                   : whole_range ? ldexp(2 * drand48() - 1, (int)(lrand48() % 2046) - 1022)
                                 : sqrt(-2 * log(1 - drand48())) * cos(2 * M_PI * drand48());
        for (work.squares = 0; work.squares <= (ranks == 1); work.squares++)
            compare(whole_range ? "whole range" : "normal", &work, rank);
    }
    redop_comm_destroy(work.comm);
    free(x);
    return MPI_Finalize();
}
