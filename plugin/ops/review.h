/* What an op's text shows before any compiler sees it. */
#ifndef REDOP_OPS_REVIEW_H
#define REDOP_OPS_REVIEW_H

#include <stdio.h>

#include "core/error.h"

/* Sets `refusal` to NULL, or to why the op would not do what it seems to, which the caller frees.
 * Writes to `preamble` the lines that let the op's own functions take names from the library.
 * `file` is for the message. */
redop_status_t text_review(char **refusal, FILE *preamble, char *text, const char *file);

/* Makes each long double constant a double, as the GPU would anyway. */
void respell_long_constants(char *text);

#endif
