/* The drop-in's times beside MPI's own, in turns, in one run: speed [PART...]. Preload the library.
 * It fails if a ratio of MPI's time to redop's misses its target. SPEED_BYTES lowers the largest
 * size. */
#include <dlfcn.h>

#include "plain.h"

#define EACH_CALL(X) X(Allreduce) X(Reduce) X(Iallreduce) X(Comm_free)
#define DECLARE(name) __typeof__(MPI_##name) *(name);
typedef struct {
    EACH_CALL(DECLARE)
} side_t;

enum { MOST_BYTES = 64 << 20, ROUNDS = 11, REQUESTS = 20000 };

#define LEVEL 0.85 /* a ratio of 1, less the noise between runs */

static side_t sides[2]; /* redop's, then MPI's */
static float *in, *out;
static int count, misses;

static void find_sides(void) {
    Dl_info mpi;
    CHECK(dladdr(dlsym(RTLD_DEFAULT, "PMPI_Comm_rank"), &mpi));
    void *library = dlopen(mpi.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
#define FIND(name)                                                                                 \
    sides[0].name = MPI_##name;                                                                    \
    *(void **)&sides[1].name = dlsym(library, "PMPI_" #name);
    EACH_CALL(FIND)
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

typedef double run_t(const side_t *side); /* gives its own time, or 0 */

static double seconds_each(run_t *run, const side_t *side, int times) {
    double own = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int i = 0; i < times; i++)
        own += run(side);
    double seconds = (own > 0 ? own : MPI_Wtime() - start) / times;
    sides[1].Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

/* Medians of rounds of about 2 ms. */
static void compare(const char *what, size_t bytes, run_t *run, double target) {
    double seconds[2][ROUNDS];
    seconds_each(run, &sides[0], 1);
    seconds_each(run, &sides[1], 1);
    double start = MPI_Wtime();
    seconds_each(run, &sides[1], 4);
    double once = (MPI_Wtime() - start) / 4;
    MPI_Bcast(&once, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    int times = 1 + (int)(2e-3 / once), rounds = once > 0.03 ? 3 : ROUNDS;
    for (int round = 0; round < rounds; round++)
        for (int side = 0; side < 2; side++)
            seconds[side][round] = seconds_each(run, &sides[side], times);
    for (int side = 0; side < 2; side++)
        qsort(seconds[side], (size_t)rounds, sizeof(double), ascending);
    double ours = seconds[0][rounds / 2], theirs = seconds[1][rounds / 2];
    misses += theirs / ours < target;
    if (rank_in(MPI_COMM_WORLD) == 0)
        printf("%-12s %9zu B %11.2f us %11.2f us %6.2f%s\n", what, bytes, ours * 1e6, theirs * 1e6,
               theirs / ours, theirs / ours < target ? "  missed" : "");
}

static double allreduce(const side_t *side) {
    return side->Allreduce(in, out, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static double in_place(const side_t *side) {
    return side->Allreduce(MPI_IN_PLACE, out, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static double reduce(const side_t *side) {
    return side->Reduce(in, out, count, MPI_FLOAT, MPI_SUM, 0, MPI_COMM_WORLD);
}

static double iallreduce(const side_t *side) {
    MPI_Request request;
    side->Iallreduce(in, out, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD, &request);
    return MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static double short_lived(const side_t *side) {
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    side->Allreduce(in, out, 2, MPI_FLOAT, MPI_SUM, comm);
    return side->Comm_free(&comm);
}

static double waitany(const side_t *side) {
    static MPI_Request requests[REQUESTS];
    for (int i = 0; i < REQUESTS; i++)
        side->Iallreduce(&in[i], &out[i], 1, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD, &requests[i]);
    for (int i = 0, index; i < REQUESTS; i++)
        MPI_Waitany(REQUESTS, requests, &index, MPI_STATUS_IGNORE);
    return 0;
}

/* One MPI_Fetch_and_op on a rank that has long been waiting in an all-reduce. */
static MPI_Win window;
static double fetch(const side_t *side) {
    double seconds = 1e-12;
    if (rank_in(MPI_COMM_WORLD) == 0) {
        int one = 1, before, calls = 0;
        double start = MPI_Wtime() + 0.06;
        while (MPI_Wtime() < start)
            continue;
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window);
        for (; (seconds = MPI_Wtime() - start) < 0.005 || calls == 0; calls++) {
            MPI_Fetch_and_op(&one, &before, MPI_INT, 1, 0, MPI_SUM, window);
            MPI_Win_flush(1, window);
        }
        MPI_Win_unlock(1, window);
        seconds /= calls;
    }
    side->Allreduce(in, out, 2, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    return seconds;
}

static bool wanted(const char *part, int argc, char **argv) {
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], part) == 0)
            return true;
    return argc == 1;
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        run_t *run;
        double target;
    } by_size[] = {{"allreduce", allreduce, LEVEL},
                   {"in-place", in_place, LEVEL},
                   {"reduce", reduce, LEVEL},
                   {"iallreduce", iallreduce, 0.5}};
    MPI_Init(&argc, &argv);
    find_sides();
    const char *limit = getenv("SPEED_BYTES");
    long most_bytes = limit ? strtol(limit, NULL, 10) : MOST_BYTES;
    CHECK(most_bytes <= MOST_BYTES);
    /* Written, or all their pages would be one page of zeros. */
    in = memset(zeroed(MOST_BYTES, 1), 0x3c, MOST_BYTES);
    out = memset(zeroed(MOST_BYTES, 1), 0x3c, MOST_BYTES);
    if (rank_in(MPI_COMM_WORLD) == 0)
        printf("%-12s %11s %14s %14s %6s\n", "", "size", "redop", "MPI", "ratio");
    for (size_t k = 0; k < COUNT_OF(by_size); k++)
        for (count = 2; wanted(by_size[k].name, argc, argv) && count <= most_bytes / 4; count *= 2)
            compare(by_size[k].name, 4 * (size_t)count, by_size[k].run, by_size[k].target);
    if (wanted("short-lived", argc, argv))
        compare("short-lived", 8, short_lived, 0.5);
    if (wanted("waitany", argc, argv))
        compare("waitany", 4, waitany, 0.5);
    if (wanted("fetch", argc, argv)) {
        static int counter;
        MPI_Win_create(&counter, sizeof counter, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
        compare("fetch", 4, fetch, 0.5);
        MPI_Win_free(&window);
    }
    MPI_Finalize();
    return misses > 0;
}
