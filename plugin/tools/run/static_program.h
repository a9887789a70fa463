/* A program without a loader ignores LD_PRELOAD, so the shim cannot speak for it. */
#ifndef REDOP_TOOLS_RUN_STATIC_PROGRAM_H
#define REDOP_TOOLS_RUN_STATIC_PROGRAM_H

/* "NCCL" or "MPI" if the command is such a program and holds that library; otherwise NULL. */
const char *library_in_static_program(const char *command);

#endif
