/* Where C would read an op's text otherwise than CUDA C++ does. */
#ifndef REDOP_CPU_DIALECT_H
#define REDOP_CPU_DIALECT_H

#include <stdio.h>

/* C computes with an enum that has no negative value as an unsigned, and C++ as an int. This writes
 * `source` with a negative value added to such enums, wherever that changes no layout. */
void write_with_signed_enums(FILE *out, const char *source);

#endif
