/* An op's text as a list of tokens, each with its place among the brackets and directives. */
#ifndef REDOP_OP_OUTLINE_H
#define REDOP_OP_OUTLINE_H

#include "base/error.h"
#include "base/tokens.h"

typedef struct item {
    token_t token;
    token_t file; /* the header that it is from, in quotes; empty in the op's own file */
    int line;
    bool in_directive, at_file_scope;
    bool in_condition;         /* it is on the line of an #if, #else, #endif or their kin */
    bool disabled;             /* by #if 0 */
    const struct item *branch; /* the # of the innermost #if, #elif or #else that holds it */
    size_t closed_at;          /* for a (, the index of its ), or 0 */
} item_t;

typedef struct {
    item_t *items; /* followed by an empty one; the caller frees them */
    size_t count;
} outline_t;

redop_status_t outline_read(outline_t *outline, char *text);

bool is_any_of(token_t token, const char *const *words);
#define IS_ANY_OF(token, ...) is_any_of(token, (const char *const[]){__VA_ARGS__, NULL})

/* For qsort and bsearch. */
int compare_tokens(const void *left, const void *right);

bool declares_function(const item_t *item);
bool defines_function(const outline_t *outline, const item_t *item);
bool is_operand_of(const outline_t *outline, const item_t *item, const char *directive);

#endif
