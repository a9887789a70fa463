/* A bf16 average from C. With an argument it then hands the op to MPI behind redop's back. */
#include <dlfcn.h>
#include <redop/formats.h>
#include <redop/mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank;
    MPI_Op avg;
    MPI_Datatype bf16;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (redop_mpi_op_create(&avg, "avg", NULL) || redop_mpi_type(&bf16, REDOP_BF16)) {
        puts(redop_last_error());
        return MPI_Finalize();
    }
    redop_bf16_t own = redop_narrow_bf16((float)rank), mean;
    Dl_info mpi;
    if (argc > 1 && dladdr(dlsym(RTLD_DEFAULT, "PMPI_Comm_rank"), &mpi)) {
        __typeof__(MPI_Allreduce) *stock;
        *(void **)&stock = dlsym(dlopen(mpi.dli_fname, RTLD_LAZY), "PMPI_Allreduce");
        stock(&own, &mean, 1, bf16, avg, MPI_COMM_WORLD);
    }
    MPI_Allreduce(&own, &mean, 1, bf16, avg, MPI_COMM_WORLD);
    printf("mean=%g\n", redop_widen_bf16(mean));
    MPI_Op_free(&avg);
    return MPI_Finalize();
}
