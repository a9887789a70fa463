/* A library that sums over whichever MPI it is linked to. Each function calls in another way. */
#include <mpi.h>

#define SUM(in, out) in, out, 1, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD

int start(void) { return MPI_Init(0, 0); }
int stop(void) { return MPI_Finalize(); }

int ranks(void) {
    int count;
    return MPI_Comm_size(MPI_COMM_WORLD, &count) ? -1 : count;
}

int by_call(float *in, float *out) { return MPI_Allreduce(SUM(in, out)) != 0; }
int by_jump(float *in, float *out) { return MPI_Allreduce(SUM(in, out)); }
int as_fortran(float *in, float *out) { return PMPI_Allreduce(SUM(in, out)); }

#ifndef LAZY /* The linker gives no lazy slot to a function whose address is taken. */
__typeof__(MPI_Allreduce) *pointer = MPI_Allreduce;
int by_pointer(float *in, float *out) { return pointer(SUM(in, out)); }
#endif

#ifdef EARLY /* The constructor uses MPI, and keeps a pointer that no relocation records. */
static __typeof__(MPI_Allreduce) *volatile copy;
int by_copy(float *in, float *out) { return copy(SUM(in, out)) != 0; }
int by_jump_to_copy(float *in, float *out) { return copy(SUM(in, out)); }

__attribute__((constructor)) static void start_early(void) {
    copy = MPI_Allreduce;
    MPI_Init(0, 0);
}
#endif
