/* The C half of fortran.F90. */
#include <mpi.h>

void by_c(float *value);
void start_in_c(int *value, MPI_Fint *request);

void by_c(float *value) {
    MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

void start_in_c(int *value, MPI_Fint *request) {
    MPI_Request started;
    MPI_Iallreduce(MPI_IN_PLACE, value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &started);
    *request = MPI_Request_c2f(started);
}
