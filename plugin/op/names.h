/* Keeps an op's names and redop's out of each other's way. */
#ifndef REDOP_OP_NAMES_H
#define REDOP_OP_NAMES_H

#include <stdio.h>

#include "op/outline.h"

/* Writes the op's text, with the directives that let it take a name from the library, and that end
 * its macros where it ends. */
redop_status_t write_with_own_names(FILE *out, const outline_t *outline, const char *text);

#endif
