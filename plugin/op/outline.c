#include "op/outline.h"

#include "op/text.h"

#define OPENING "if", "ifdef", "ifndef"
#define ALTERNATIVE "elif", "elifdef", "elifndef", "else"

bool is_any_of(token_t token, const char *const *words) {
    while (*words && !spells(token, *words))
        words++;
    return *words != NULL;
}

int compare_tokens(const void *left, const void *right) {
    const token_t *a = left, *b = right;
    return a->length == b->length ? memcmp(a->start, b->start, a->length)
                                  : (a->length > b->length) - (a->length < b->length);
}

static bool is_if_0(token_t hash) {
    token_t directive = after(hash), condition = after(directive);
    return spells(directive, "if") && spells(condition, "0") && after(condition).starts_line;
}

/* A conditional directive belongs to the branch around it. `opened` is the branch that the last
 * line began, if any. */
static void start_line(item_t *item, token_t first, const item_t *opened) {
    token_t directive = after(first), number = after(directive), name = after(number);
    item->in_directive = starts_directive(first);
    item->in_condition = item->in_directive && IS_ANY_OF(directive, OPENING, ALTERNATIVE, "endif");
    if (opened) {
        item->branch = opened;
        item->disabled = opened->disabled || is_if_0(opened->token);
    }
    if (item->in_condition && !IS_ANY_OF(directive, OPENING) && item->branch) {
        item->disabled = item->branch->disabled;
        item->branch = item->branch->branch;
    }
    if (item->in_directive && spells(directive, "line") && !name.starts_line) {
        item->line = (int)(strtoul(number.start, NULL, 10) % MAX_SOURCE_BYTES) - 1;
        item->file = *name.start == '"' ? name : (token_t){0};
    }
}

static void read_items(outline_t *outline, char *text, size_t *open) {
    item_t item = {.line = 1};
    const item_t *opened = NULL;
    size_t open_count = 0;
    int braces = 0;
    const char *counted = text;
    for (token_t token = first_token(text); token.length; token = after(token)) {
        for (; counted < token.start; counted++)
            item.line += *counted == '\n';
        if (token.starts_line) {
            start_line(&item, token, opened);
            bool opens = item.in_condition && !spells(after(token), "endif");
            opened = opens ? &outline->items[outline->count] : NULL;
        }
        if (!item.in_directive) {
            braces += spells(token, "{") - (spells(token, "}") && braces > 0);
            if (spells(token, ")") && open_count > 0)
                outline->items[open[--open_count]].closed_at = outline->count;
        }
        item.token = token;
        item.at_file_scope = !item.in_directive && braces == 0 && open_count == 0;
        if (!item.in_directive && spells(token, "("))
            open[open_count++] = outline->count;
        outline->items[outline->count++] = item;
    }
    outline->items[outline->count].token = (token_t){strchr(counted, '\0'), 0, true};
}

redop_status_t outline_read(outline_t *outline, char *text) {
    size_t most = 1;
    for (token_t token = first_token(text); token.length; token = after(token))
        most++;
    *outline = (outline_t){.items = calloc(most + 1, sizeof(item_t))};
    size_t *open = calloc(most, sizeof(size_t));
    bool has_memory = outline->items && open;
    if (has_memory)
        read_items(outline, text, open);
    free(open);
    return has_memory ? REDOP_OK : FAIL_NO_MEMORY();
}

bool declares_function(const item_t *item) {
    return item->at_file_scope && is_word(item->token) && item[1].closed_at &&
           !IS_ANY_OF(item->token, "__attribute__", "_Alignas", "alignas");
}

bool defines_function(const outline_t *outline, const item_t *item) {
    return declares_function(item) && spells(outline->items[item[1].closed_at + 1].token, "{");
}

bool is_operand_of(const outline_t *outline, const item_t *item, const char *directive) {
    return item - outline->items >= 2 && starts_directive(item[-2].token) &&
           spells(item[-1].token, directive);
}
