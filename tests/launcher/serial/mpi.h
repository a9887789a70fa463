/* A serial stand-in for MPI, as solvers have for builds without one. */
enum { MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD };

int MPI_Init(int *argc, char ***argv);
int MPI_Finalize(void);
int MPI_Comm_size(int comm, int *count);
int MPI_Allreduce(const float *in, float *out, int count, int type, int op, int comm);
__typeof__(MPI_Allreduce) PMPI_Allreduce;
