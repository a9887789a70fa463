/* Registering a user's op. */
#ifndef REDOP_OP_SOURCE_H
#define REDOP_OP_SOURCE_H

#include "base/error.h"

/* `file` is what the compilers' messages will call it. */
redop_status_t source_register(const char *name, const char *file, const char *bytes, size_t size);

#endif
