/* For the programs here that know nothing of redop, and run with and without it. */
#ifndef REDOP_TESTS_MPI_DROPIN_PLAIN_H
#define REDOP_TESTS_MPI_DROPIN_PLAIN_H

#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CHECK(condition) check(condition, #condition, __func__, __LINE__)

static inline void check(bool holds, const char *condition, const char *function, int line) {
    if (holds)
        return;
    fprintf(stderr, "FAILED in %s, line %d: %s\n", function, line, condition);
    _Exit(1);
}

static inline void *zeroed(size_t count, size_t size) {
    void *memory = calloc(count, size);
    CHECK(memory != NULL);
    return memory;
}

static inline int rank_in(MPI_Comm comm) {
    int rank;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

static inline int size_of(MPI_Comm comm) {
    int ranks;
    MPI_Comm_size(comm, &ranks);
    return ranks;
}

/* The ways to learn that a request is complete. */
enum { WAIT, TEST, WAITALL, TESTALL, WAITANY, TESTANY, WAITSOME, TESTSOME, GET_STATUS, WAYS };

/* By the names that a profiler or Fortran calls. GET_STATUS leaves the request alive. */
static inline void complete(int way, MPI_Request *request) {
    int done = 0, index;
    MPI_Status status;
    while (!done) {
        CHECK((way == WAIT       ? PMPI_Wait(request, MPI_STATUS_IGNORE)
               : way == TEST     ? PMPI_Test(request, &done, MPI_STATUS_IGNORE)
               : way == WAITALL  ? PMPI_Waitall(1, request, &status)
               : way == TESTALL  ? PMPI_Testall(1, request, &done, &status)
               : way == WAITANY  ? PMPI_Waitany(1, request, &index, &status)
               : way == TESTANY  ? PMPI_Testany(1, request, &index, &done, MPI_STATUS_IGNORE)
               : way == WAITSOME ? PMPI_Waitsome(1, request, &done, &index, &status)
               : way == TESTSOME
                   ? PMPI_Testsome(1, request, &done, &index, &status)
                   : PMPI_Request_get_status(*request, &done, MPI_STATUS_IGNORE)) == MPI_SUCCESS);
        done |= *request == MPI_REQUEST_NULL;
    }
}

#endif
