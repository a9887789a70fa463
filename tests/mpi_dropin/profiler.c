/* A profiler, as people preload or link one. */
#include <mpi.h>
#include <stdio.h>

static int calls;

#pragma GCC visibility push(default)

int MPI_Allreduce(const void *send, void *recv, int count, MPI_Datatype type, MPI_Op op,
                  MPI_Comm comm) {
    calls++;
    return PMPI_Allreduce(send, recv, count, type, op, comm);
}

int MPI_Wait(MPI_Request *request, MPI_Status *status) {
    calls++;
    return PMPI_Wait(request, status);
}

int MPI_Finalize(void) {
    printf("profiled %d calls\n", calls);
    return PMPI_Finalize();
}
