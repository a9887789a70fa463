/* Changes to a communicator that no public call makes on the simulated GPU. */
#pragma once

#include <redop/redop.h>
#include <stdbool.h>

/* An MPI communicator hands uneven scatters of device buffers to the GPU communicator under it. The
 * simulator has no MPI, so this lets a test make such a call directly. */
void take_uneven_scatters(redop_comm_t comm, bool takes);

/* As on a rank whose CPU set-up found too slow for the op. */
void keep_folds_on_gpu(redop_comm_t comm);

/* Changes a message of set-up, if it is the one in which a rank introduces itself. */
void move_to_node(void *message, char node);

/* The first step of an abort on the NCCL transport, before its watchdog has ended NCCL. */
void note_abort(redop_comm_t comm);

/* What reaches a rank when another of its team aborts. */
void hear_of_abort(redop_comm_t comm);
