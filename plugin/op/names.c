#include "op/names.h"

#include <strings.h>

#include "op/text.h"

/* The mentions at which the op takes a name, as a list for each branch. An entry is the index of an
 * item, plus one. */
typedef struct {
    size_t outermost, *first, *next;
} takings_t;

static bool is_reserved(token_t name) {
    return !is_word(name) || strncasecmp(name.start, "redop_", 6) == 0 ||
           IS_ANY_OF(name, "prepare", "combine", "finish", "setup", "in_t", "acc_t", "out_t",
                     "args_t", "state_t", "defined");
}

static bool could_hide_a_function(const outline_t *outline, const item_t *item) {
    token_t name = item->token;
    return !is_reserved(name) &&
           (defines_function(outline, item) ||
            (is_operand_of(outline, item, "define") && islower((unsigned char)*name.start) &&
             name.start[name.length] == '('));
}

static void find_takings(takings_t *takings, const outline_t *outline, token_t *own) {
    size_t own_count = 0;
    for (size_t i = 0; i < outline->count; i++)
        if (could_hide_a_function(outline, &outline->items[i]))
            own[own_count++] = outline->items[i].token;
    qsort(own, own_count, sizeof *own, compare_tokens);
    for (size_t i = 0; i < outline->count; i++) {
        const item_t *item = &outline->items[i];
        if ((declares_function(item) || item->in_condition ||
             is_operand_of(outline, item, "define")) &&
            bsearch(&item->token, own, own_count, sizeof *own, compare_tokens)) {
            size_t *head =
                item->branch ? &takings->first[item->branch - outline->items] : &takings->outermost;
            takings->next[i] = *head;
            *head = i + 1;
        }
    }
}

/* Each $ in `pattern` stands for the name. */
static void write_for(FILE *out, token_t name, const char *pattern) {
    for (; *pattern; pattern++)
        fwrite(*pattern == '$' ? name.start : pattern, 1, *pattern == '$' ? name.length : 1, out);
}

/* In C the library's names are macros; in C++ an inner namespace hides them. A name is taken only
 * in a branch that is compiled, and only once, since by then the macro may be the op's own. A
 * function is renamed, or the library's calls to the system's function would be linked to it. */
static void write_takings(FILE *out, const outline_t *outline, const takings_t *takings,
                          size_t entry) {
    for (; entry; entry = takings->next[entry - 1]) {
        const item_t *item = &outline->items[entry - 1];
        write_for(out, item->token, "#ifndef REDOP_TAKEN_$\n#define REDOP_TAKEN_$\n");
        write_for(out, item->token,
                  declares_function(item) ? "#ifdef $\n#undef $\n#define $ redop_own_$\n#endif\n"
                                          : "#undef $\n");
        fputs("#endif\n", out);
    }
}

/* Lines that are added to a skipped branch still count, so each branch and #endif sets the line. */
static void write_text(FILE *out, const outline_t *outline, const takings_t *takings,
                       const char *text) {
    write_takings(out, outline, takings, takings->outermost);
    fputs("#line 1 " OP_FILE_MACRO "\n", out);
    const item_t *line = outline->items;
    for (size_t i = 1; i < outline->count; i++) {
        const item_t *item = &outline->items[i];
        if (item->token.starts_line && line->in_condition) {
            fwrite(text, 1, (size_t)(item->token.start - text), out);
            text = item->token.start;
            fputc('\n', out);
            write_takings(out, outline, takings, takings->first[line - outline->items]);
            fprintf(out, "#line %d\n", item->line > 0 ? item->line : 1);
        }
        line = item->token.starts_line ? item : line;
    }
    fprintf(out, "%s\n", text);
}

static void write_for_macros(FILE *out, const outline_t *outline, const char *pattern) {
    for (const item_t *item = outline->items; item < outline->items + outline->count; item++)
        if (is_operand_of(outline, item, "define") && !is_reserved(item->token))
            write_for(out, item->token, pattern);
}

redop_status_t write_with_own_names(FILE *out, const outline_t *outline, const char *text) {
    takings_t takings = {.first = calloc(outline->count + 1, sizeof(size_t)),
                         .next = calloc(outline->count + 1, sizeof(size_t))};
    token_t *own = calloc(outline->count + 1, sizeof *own);
    bool has_memory = takings.first && takings.next && own;
    if (has_memory) {
        find_takings(&takings, outline, own);
        /* The loops and kernels follow the op, and may use any word that was no macro before it. */
        write_for_macros(out, outline, "#ifndef $\n#define REDOP_NEW_$\n#endif\n");
        write_text(out, outline, &takings, text);
        write_for_macros(out, outline, "#ifdef REDOP_NEW_$\n#undef $\n#endif\n");
        fputs("#pragma pack()\n", out); /* nor may the op's packing reach their structs */
    }
    free(takings.first);
    free(takings.next);
    free(own);
    return has_memory ? REDOP_OK : FAIL_NO_MEMORY();
}
