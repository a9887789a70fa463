/* The loader's variables, which the command and its children inherit. */
#ifndef REDOP_TOOLS_RUN_ENVIRONMENT_H
#define REDOP_TOOLS_RUN_ENVIRONMENT_H

#include "base/error.h"

/* Sets the variable to both texts. The second may be NULL or empty. */
redop_status_t set_joined(const char *name, const char *first, char separator, const char *second);

/* Puts the NCCL drop-in, the shim and libredop.so ahead of what is preloaded already. */
redop_status_t preload_libraries(void);

#endif
