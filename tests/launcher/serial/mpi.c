#include "mpi.h"

int MPI_Init(int *argc, char ***argv) { return 0; }
int MPI_Finalize(void) { return 0; }
int MPI_Comm_size(int comm, int *count) { return *count = 1, 0; }

int MPI_Allreduce(const float *in, float *out, int count, int type, int op, int comm) {
    return *out = *in, 0;
}
__typeof__(MPI_Allreduce) PMPI_Allreduce __attribute__((alias("MPI_Allreduce")));
