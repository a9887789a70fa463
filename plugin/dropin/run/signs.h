/* A variable that NCCL reads only while it makes a communicator, and one for each family of MPIs
 * that is read only while it starts. They give the library away however it was linked. */
#ifndef REDOP_DROPIN_RUN_SIGNS_H
#define REDOP_DROPIN_RUN_SIGNS_H

#define SIGN_OF_NCCL "NCCL_TOPO_DUMP_FILE"
#define SIGN_OF_OPEN_MPI "OMPI_COMMAND"
#define SIGN_OF_MPICH "MPIR_CVAR_ALLREDUCE_INTRA_ALGORITHM"

#endif
