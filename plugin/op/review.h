/* What an op's text shows before any compiler sees it. */
#ifndef REDOP_OP_REVIEW_H
#define REDOP_OP_REVIEW_H

#include "op/outline.h"

/* Sets `refusal` to NULL, or to why the op would not do what it seems to, which the caller frees.
 * `file` is for the message. */
redop_status_t outline_review(char **refusal, const outline_t *outline, const char *file);

/* Makes each long double constant a double, as the GPU would anyway. */
void respell_long_constants(char *text);

#endif
