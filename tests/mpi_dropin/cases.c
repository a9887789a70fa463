/* Things that programs do, and that MPI lets them do: cases NAME... A case that hangs meets an
 * alarm. */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "plain.h"

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

static int rank, ranks;

static int triangle(int n) { return n * (n + 1) / 2; }

static void sum_ranks(MPI_Comm comm) {
    int value = rank_in(comm) + 1;
    CHECK(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS);
    CHECK(value == triangle(size_of(comm)));
}

static int *filled(int count, int value) {
    int *values = zeroed((size_t)count, sizeof *values);
    for (int i = 0; i < count; i++)
        values[i] = value;
    return values;
}

static MPI_Comm duplicate(void) {
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    return comm;
}

/* The program's own profiler. */
__attribute__((visibility("default"))) int MPI_Wait(MPI_Request *request, MPI_Status *status) {
    return PMPI_Wait(request, status);
}

static void requests(void) {
    for (int count = 1; count <= 100000; count *= 100000) {
        for (int way = 0; way <= WAYS; way++) {
            int *in = filled(count, rank + 1), *out = filled(count, 0);
            MPI_Request request;
            if (rank == 1) /* so that the others' first look finds it unfinished */
                usleep(2000);
            MPI_Iallreduce(in, out, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
            if (way == WAYS)
                MPI_Wait(&request, MPI_STATUS_IGNORE);
            else
                complete(way, &request);
            CHECK(out[0] == triangle(ranks) && out[count - 1] == triangle(ranks));
            out[0] = -1;
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            CHECK(out[0] == -1);
            free(in);
            free(out);
        }
    }
}

/* Rank 0 is in MPI_Recv all the while that the last rank needs it. */
static void progress(void) {
    enum { COUNT = 1 << 19 };
    int *values = filled(COUNT, rank + 1);
    MPI_Comm comm = duplicate();
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, values, COUNT, MPI_INT, MPI_SUM, comm, &request);
    if (rank == 0)
        MPI_Recv(NULL, 0, MPI_INT, ranks - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank == ranks - 1)
        MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
    CHECK(values[COUNT - 1] == triangle(ranks));
    MPI_Comm_free(&comm);
    free(values);
}

/* The program overwrites its first request, and so waits only for the second. */
static void lost_request(void) {
    static int first, second; /* the first request outlives this call */
    MPI_Request request;
    first = second = rank + 1;
    MPI_Iallreduce(MPI_IN_PLACE, &first, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Iallreduce(MPI_IN_PLACE, &second, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(first == triangle(ranks) && second == first);
}

static void neighbours(void) {
    struct {
        double value;
        int index, step;
    } in = {rank, rank, 7}, out[4] = {{0, 0, 42}, {rank, rank, 42}, {0, 0, 42}, {-1, 0, 42}};
    struct {
        short value, step;
        int index;
    } narrow = {(short)rank, 42, rank};
    MPI_Request request;
    MPI_Allreduce(&in, &out[0], 1, MPI_DOUBLE_INT, MPI_MAXLOC, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &out[1], 1, MPI_DOUBLE_INT, MPI_MAXLOC, MPI_COMM_WORLD);
    MPI_Iallreduce(&in, &out[2], 1, MPI_DOUBLE_INT, MPI_MAXLOC, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Reduce_local(&out[0], &out[3], 1, MPI_DOUBLE_INT, MPI_MAXLOC);
    for (size_t i = 0; i < COUNT_OF(out); i++)
        CHECK(out[i].value == ranks - 1 && out[i].index == ranks - 1 && out[i].step == 42);
    MPI_Allreduce(MPI_IN_PLACE, &narrow, 1, MPI_SHORT_INT, MPI_MAXLOC, MPI_COMM_WORLD);
    CHECK(narrow.value == ranks - 1 && narrow.index == ranks - 1 && narrow.step == 42);
}

/* Each buffer ends at a page that may not be touched. */
static void page_ends(void) {
    size_t page = (size_t)getpagesize();
    char *pages = mmap(NULL, 4 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(pages + page, page, PROT_NONE) == 0 &&
          mprotect(pages + 3 * page, page, PROT_NONE) == 0);
    for (int count = 1; count < 200; count += 66) {
        char *in = pages + page, *out = pages + 3 * page;
        MPI_Allreduce(in - 4 * count, out - 4 * count, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
        in -= 16 * count - 4;
        out -= 16 * count - 4;
        memcpy(in + 16 * count - 8, &rank, sizeof rank);
        MPI_Allreduce(in, out, count, MPI_LONG_INT, MPI_MINLOC, MPI_COMM_WORLD);
        MPI_Reduce(in, out, count, MPI_LONG_INT, MPI_MINLOC, 0, MPI_COMM_WORLD);
        CHECK(memcmp(out + 16 * count - 8, &(int){0}, sizeof rank) == 0);
    }
    munmap(pages, 4 * page);
}

/* Open MPI's own scatter uses the rest of the buffer on rank 0. */
static void scatter_in_place(void) {
    int *values = filled(ranks, rank + 1);
    MPI_Reduce_scatter_block(MPI_IN_PLACE, values, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK(values[0] == triangle(ranks) && (rank == 0 || values[rank] == rank + 1));
    free(values);
}

static size_t shared_bytes(void) {
    size_t total = 0;
    char line[1024], *end;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (maps && fgets(line, sizeof line, maps)) {
        size_t start = strtoull(line, &end, 16);
        if (strstr(line, "/dev/shm/redop-") || strstr(line, "memfd:redop-"))
            total += strtoull(end + 1, NULL, 16) - start;
    }
    CHECK(maps && fclose(maps) == 0);
    return total;
}

static void many_communicators(void) {
    MPI_Comm comms[80];
    for (size_t i = 0; i < COUNT_OF(comms); i++)
        sum_ranks(comms[i] = duplicate());
    CHECK(shared_bytes() <= (size_t)ranks << 24);
    for (size_t i = 0; i < COUNT_OF(comms); i++) {
        sum_ranks(comms[i]);
        MPI_Comm_free(&comms[i]);
    }
}

static void pending_dup(void) {
    for (int same = 0; same < 2; same++) {
        MPI_Comm parent = duplicate(), other = duplicate(), child;
        MPI_Request request;
        if (rank == 0 || same)
            MPI_Comm_idup(parent, &child, &request);
        sum_ranks(same ? parent : other);
        if (rank != 0 && !same)
            MPI_Comm_idup(parent, &child, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        sum_ranks(child);
        MPI_Comm_free(&child);
        MPI_Comm_free(&other);
        MPI_Comm_free(&parent);
    }
}

/* The root does not start until the others have finished. */
static void late_root(void) {
#ifdef OPEN_MPI
    const int most_calls = 300;
#else
    const int most_calls = 20; /* MPICH may queue only a few dozen messages */
#endif
    for (int count = 2; count <= 64; count *= 32) {
        const int calls = count == 2 ? most_calls : 20, root = count == 2 ? 0 : ranks - 1;
        for (int r = 1; rank == root && r < ranks; r++)
            MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, count, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int call = 0; call < calls; call++) {
            int *in = filled(count, call * (rank + 1)), out[64];
            MPI_Reduce(in, out, count, MPI_INT, MPI_SUM, root, MPI_COMM_WORLD);
            CHECK(rank != root || out[count - 1] == call * triangle(ranks));
            free(in);
        }
        if (rank != root)
            MPI_Send(NULL, 0, MPI_INT, root, count, MPI_COMM_WORLD);
        sum_ranks(MPI_COMM_WORLD);
    }
}

/* The root reads what the others left on a communicator that they have since freed and replaced. */
static void freed_before_root(void) {
    MPI_Comm comm = duplicate(), rest;
    MPI_Comm_split(MPI_COMM_WORLD, rank == 0, 0, &rest);
    sum_ranks(comm);
    int value = rank + 1, sum = 0;
    if (rank == 0)
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Reduce(&value, &sum, 1, MPI_INT, MPI_SUM, 0, comm);
    CHECK(rank != 0 || sum == triangle(ranks));
    MPI_Comm_free(&comm);
    MPI_Reduce(&ranks, &sum, 1, MPI_INT, MPI_SUM, 0, rest);
    if (rank == 1)
        MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
    MPI_Comm_free(&rest);
}

/* MPICH then deletes the communicator's attributes inside the Wait, where it may hold a lock. */
static void freed_with_messages(void) {
    for (int turn = 0; turn < 50; turn++) {
        MPI_Comm comm = duplicate();
        MPI_Request request;
        int heard = -1;
        sum_ranks(comm);
        if (rank == 1) /* so that rank 0 drives MPI while it waits */
            usleep(1000);
        sum_ranks(comm);
        MPI_Irecv(&heard, 1, MPI_INT, rank, 0, comm, &request);
        MPI_Send(&turn, 1, MPI_INT, rank, 0, comm);
        MPI_Comm_free(&comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(heard == turn);
    }
}

static void extra_empty_call(void) {
    MPI_Comm comm = duplicate();
    int nothing, unused;
    if (rank == 0) {
        MPI_Allreduce(&nothing, &unused, 0, MPI_INT, MPI_SUM, comm);
        MPI_Reduce(&nothing, &unused, 0, MPI_INT, MPI_SUM, 0, comm);
    }
    MPI_Barrier(comm);
    sum_ranks(comm);
    MPI_Comm_free(&comm);
}

static void one_buffer_twice(void) {
    int *values = filled(ranks, rank + 1), *counts = filled(ranks, 1);
    MPI_Reduce_scatter(values, values, counts, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK(values[0] == triangle(ranks));
    free(values);
    free(counts);
}

static void mixed_signs(void) {
    int value = rank + 1;
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, rank ? MPI_INT : MPI_UNSIGNED, MPI_SUM, MPI_COMM_WORLD);
    CHECK(value == triangle(ranks));
}

static struct rusage usage(void) {
    struct rusage now;
    getrusage(RUSAGE_THREAD, &now);
    return now;
}

/* MPI itself takes up to twice the message. */
static void large_request(void) {
    enum { COUNT = 8 << 20, KIB = COUNT / 256 };
    int *values = filled(COUNT, rank + 1);
    long before = usage().ru_maxrss;
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, values, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    MPI_Waitall(1, &request, &(MPI_Status){0});
    CHECK(values[0] == triangle(ranks) && values[COUNT - 1] == triangle(ranks));
    CHECK(usage().ru_maxrss - before < 5 * KIB / 2);
    free(values);
}

/* Calls that have ended hold no memory while the program puts off its Wait. */
static void late_wait(void) {
    enum { CALLS = 1000, COUNT = 2048, KIB = CALLS * COUNT / 256 };
    static MPI_Request pending[CALLS];
    int *in = filled(COUNT, 1), *out = filled(CALLS * COUNT, -1);
    long before = usage().ru_maxrss;
    for (size_t call = 0; call < CALLS; call++) {
        MPI_Iallreduce(in, out + call * COUNT, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD,
                       &pending[call]);
        if (call % 50 == 0)
            MPI_Barrier(MPI_COMM_WORLD);
    }
    for (size_t call = 0; call < CALLS; call++)
        MPI_Wait(&pending[call], MPI_STATUS_IGNORE);
    CHECK(out[0] == ranks && out[CALLS * COUNT - 1] == ranks);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) /* they keep what is freed */
    CHECK(usage().ru_maxrss - before < KIB);
#endif
    (void)before;
    free(in);
    free(out);
}

/* A rank that slept would keep one-sided calls on it waiting. */
static void stays_awake(void) {
    sum_ranks(MPI_COMM_WORLD);
    long before = usage().ru_nvcsw;
    if (rank == 0)
        usleep(300000);
    sum_ranks(MPI_COMM_WORLD);
    CHECK(usage().ru_nvcsw - before < 100);
}

static int reduce_on_delete(MPI_Comm comm, int key, void *value, void *extra) {
    (void)key, (void)value, (void)extra;
    sum_ranks(comm == MPI_COMM_SELF ? MPI_COMM_WORLD : comm);
    return MPI_SUCCESS;
}

/* Ranks set the attribute before or after their first reduction, and so delete it in another order.
 */
static void delete_callbacks(void) {
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, reduce_on_delete, &key, NULL);
    sum_ranks(MPI_COMM_WORLD);
    size_t before = shared_bytes();
    for (int turn = 0; turn < 60; turn++) {
        MPI_Comm comm = duplicate();
        bool early = turn < 59 || rank == 0;
        if (early)
            MPI_Comm_set_attr(comm, key, NULL);
        if (turn % 2)
            sum_ranks(comm);
        if (!early)
            MPI_Comm_set_attr(comm, key, NULL);
        MPI_Comm_free(&comm);
        CHECK(shared_bytes() == before);
    }
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    MPI_Comm_free_keyval(&key);
}

/* With DIE_IN_SET_UP, the process names redop's shared memory and dies as soon as that exists. */
__attribute__((visibility("default"))) int ftruncate(int descriptor, off_t length) {
    char link[64], name[256] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    if (getenv("DIE_IN_SET_UP") && readlink(link, name, sizeof name - 1) > 0 &&
        strstr(name, "redop-")) {
        fprintf(stderr, "died with %s\n", name);
        raise(SIGKILL);
    }
    return (int)syscall(SYS_ftruncate, descriptor, length);
}

static void *reduce_in_every_way(void *unused) {
    MPI_Comm comm = duplicate();
    for (int count = 1; count <= 100000; count *= 100000) {
        int *in = filled(count, rank + 1), *out = filled(count, 0);
        MPI_Request request;
        MPI_Allreduce(in, out, count, MPI_INT, MPI_SUM, comm);
        CHECK(out[count - 1] == triangle(ranks));
        MPI_Reduce(in, out, count, MPI_FLOAT, MPI_MAX, 0, comm);
        MPI_Iallreduce(in, out, count, MPI_INT, MPI_MAX, comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(out[count - 1] == ranks);
        free(in);
        free(out);
    }
    MPI_Comm_free(&comm);
    return unused;
}

static void small_stack(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 32 << 10);
    CHECK(pthread_create(&thread, &attributes, reduce_in_every_way, NULL) == 0);
    pthread_join(thread, NULL);
}

/* For two ranks and REDOP_TIMEOUT=1. Both stand still for longer, as when a job is suspended. */
static void suspended(void) {
    int waiter = getpid();
    sum_ranks(MPI_COMM_WORLD);
    MPI_Bcast(&waiter, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (rank == 1) {
        usleep(50000);
        kill(waiter, SIGSTOP);
        usleep(1200000);
        kill(waiter, SIGCONT);
        usleep(50000);
    }
    sum_ranks(MPI_COMM_WORLD);
}

static void large_counts(void) {
#if MPI_VERSION >= 4
    int *in = filled(ranks, rank + 1), *counts = filled(ranks, 1), out[3] = {0};
    MPI_Count *wide = zeroed((size_t)ranks, sizeof *wide);
    MPI_Request request;
    for (int r = 0; r < ranks; r++)
        wide[r] = 1;
    if (rank == 0) {
        MPI_Allreduce_c(in, &out[0], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        MPI_Reduce_scatter_c(in, &out[1], wide, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        MPI_Iallreduce_c(in, &out[2], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    } else {
        MPI_Allreduce(in, &out[0], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        MPI_Reduce_scatter(in, &out[1], counts, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        MPI_Iallreduce(in, &out[2], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(out[0] == triangle(ranks) && out[1] == out[0] && out[2] == out[0]);
    free(in);
    free(counts);
    free(wide);
#endif
}

/* The last rank dies. Each call must say so, on its own communicator, and the rest then go on. */
static void dead_rank(void) {
#ifdef OMPI_HAVE_MPI_EXT_FTMPI
    MPI_Comm comms[] = {duplicate(), duplicate(), duplicate()}, rest;
    MPI_Request request;
    for (size_t i = 0; i < COUNT_OF(comms); i++)
        MPI_Comm_set_errhandler(comms[i], MPI_ERRORS_RETURN);
    sum_ranks(comms[0]);
    MPI_Barrier(comms[0]);
    if (rank == ranks - 1) {
        usleep(200000);
        raise(SIGKILL);
    }
    for (size_t i = 0; i < COUNT_OF(comms); i++) {
        int value = 1, class, result;
        if (i < 2)
            result = MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, comms[i]);
        else if (!(result = MPI_Iallreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, comms[i],
                                           &request)))
            result = MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Error_class(result, &class);
        CHECK(class == MPIX_ERR_PROC_FAILED || class == MPIX_ERR_REVOKED);
        MPIX_Comm_revoke(comms[i]);
    }
    MPIX_Comm_shrink(comms[0], &rest);
    CHECK(size_of(rest) == ranks - 1);
    sum_ranks(rest);
    puts("survived");
#endif
}

/* It spawns one more of itself, without the library and with the argument "spawned". */
static char *program;
static void spawns(void) {
    MPI_Comm children, all;
    char *arguments[] = {"-u", "LD_PRELOAD", program, "spawned", NULL};
    MPI_Comm_get_parent(&children);
    if (children == MPI_COMM_NULL)
        MPI_Comm_spawn("env", arguments, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &children,
                       MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(children, 0, &all);
    sum_ranks(all);
    sum_ranks(MPI_COMM_WORLD);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&children);
}

/* Rank 0 is inside MPI_Finalize by the time that the others start theirs. */
static void never_waits(void) {
    static int small, large[100000];
    MPI_Request request;
    if (rank != 0)
        usleep(50000);
    MPI_Iallreduce(MPI_IN_PLACE, &small, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    MPI_Iallreduce(MPI_IN_PLACE, large, COUNT_OF(large), MPI_INT, MPI_SUM, MPI_COMM_WORLD,
                   &request);
}

/* In place of MPI_Init, or if `beside_world`, across MPI_Init and MPI_Finalize. */
static int use_a_session(bool beside_world) {
#ifdef MPI_SESSION_NULL
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm, other, child;
    MPI_Request request;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "cases", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    if (beside_world) {
        MPI_Init(NULL, NULL);
        sum_ranks(comm);
        int *across = filled(100000, 1);
        MPI_Iallreduce(MPI_IN_PLACE, across, 100000, MPI_INT, MPI_SUM, comm, &request);
        MPI_Finalize();
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(across[99999] == size_of(comm));
        free(across);
    }
    sum_ranks(comm);
    MPI_Comm_dup(comm, &other);
    if (rank_in(comm) == 0)
        MPI_Comm_idup(comm, &child, &request);
    sum_ranks(other);
    if (rank_in(comm) != 0)
        MPI_Comm_idup(comm, &child, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    int *values = filled(100000, 1);
    MPI_Iallreduce(MPI_IN_PLACE, values, 100000, MPI_INT, MPI_SUM, child, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(values[99999] == size_of(comm));
    free(values);
    MPI_Comm_free(&child);
    MPI_Comm_free(&other);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    return MPI_Session_finalize(&session);
#else
    return 1 + beside_world;
#endif
}

/* Rank 0 starts its calls on a session's communicator before MPI_Init or MPI_Finalize, and the
 * others start theirs after it. */
static int straddle(bool of_init) {
#ifdef MPI_SESSION_NULL
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Request request;
    if (!of_init)
        MPI_Init(NULL, NULL);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "cases", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    sum_ranks(comm);
    int *values = filled(100000, 1), one = 1, sum = 0, last = size_of(comm) - 1;
    for (int turn = 0; turn < 2; turn++) {
        if (turn == 1)
            CHECK((of_init ? MPI_Init(NULL, NULL) : MPI_Finalize()) == MPI_SUCCESS);
        if (turn != (rank_in(comm) != 0))
            continue;
        MPI_Reduce(&one, &sum, 1, MPI_INT, MPI_SUM, last, comm);
        MPI_Iallreduce(MPI_IN_PLACE, values, 100000, MPI_INT, MPI_SUM, comm, &request);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(values[99999] == last + 1 && (rank_in(comm) != last || sum == last + 1));
    free(values);
    if (of_init)
        MPI_Finalize();
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    return MPI_Session_finalize(&session);
#else
    return 1 + of_init;
#endif
}

static void list_features(void) {
#ifdef MPI_SESSION_NULL
    puts("sessions");
#endif
#ifdef OMPI_HAVE_MPI_EXT_FTMPI
    puts("ulfm");
#endif
#if MPI_VERSION >= 4
    puts("large_counts");
#endif
#ifdef OPEN_MPI
    puts("open_mpi");
#endif
}

static void one_sum(void) { sum_ranks(MPI_COMM_WORLD); }

static void in_another_folder(void) {
    CHECK(chdir("/") == 0);
    one_sum();
}

#define CASE(name)                                                                                 \
    { #name, name }
static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {CASE(requests),
             CASE(progress),
             CASE(neighbours),
             CASE(page_ends),
             CASE(scatter_in_place),
             CASE(many_communicators),
             CASE(pending_dup),
             CASE(late_root),
             CASE(freed_before_root),
             CASE(extra_empty_call),
             CASE(one_buffer_twice),
             CASE(mixed_signs),
             CASE(large_request),
             CASE(stays_awake),
             CASE(delete_callbacks),
             CASE(small_stack),
             CASE(suspended),
             CASE(large_counts),
             CASE(dead_rank),
             CASE(spawns),
             CASE(one_sum),
             CASE(never_waits),
             CASE(freed_with_messages),
             CASE(lost_request),
             CASE(late_wait),
             CASE(in_another_folder),
             {"spawned", spawns}};

int main(int argc, char **argv) {
    const char *limit = getenv("CASE_SECONDS");
    unsigned seconds = limit ? (unsigned)strtoul(limit, NULL, 10) : 100;
    int threads;
    CHECK(argc > 1);
    if (strcmp(argv[1], "--features") == 0)
        return list_features(), 0;
    alarm(seconds);
    if (strcmp(argv[1], "session") == 0)
        return use_a_session(argc > 2);
    if (strcmp(argv[1], "straddle") == 0)
        return straddle(argc > 2);
    program = argv[0];
    MPI_Init_thread(&argc, &argv,
                    getenv("CASE_THREADS") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SERIALIZED, &threads);
    rank = rank_in(MPI_COMM_WORLD);
    ranks = size_of(MPI_COMM_WORLD);
    for (int i = 1; i < argc; i++) {
        size_t k = 0;
        while (k < COUNT_OF(cases) && strcmp(cases[k].name, argv[i]) != 0)
            k++;
        CHECK(k < COUNT_OF(cases));
        if (rank == 0)
            fprintf(stderr, "case %s\n", argv[i]);
        alarm(seconds);
        cases[k].run();
    }
    return MPI_Finalize();
}
