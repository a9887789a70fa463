#include "op/review.h"

#include <stdarg.h>
#include <strings.h>

typedef struct {
    const outline_t *outline;
    const item_t *items, *end;
    token_t *uses; /* sorted: each word, except where it is the name in a function's declaration */
    size_t use_count;
    bool pastes; /* so a function may be called by a name that is nowhere in the text */
    const char *file;
    char *refusal;
} review_t;

/* The steps that an op may leave out. A misnamed combine or setup is a compile error. */
static const struct {
    const char *name, *second_parameter, *stems[8];
} steps[] = {
    {"prepare", "rank", {"prep", "pre_", "premap", "preproc", "init", "lift", "transform"}},
    {"finish", "n", {"fini", "final", "post", "complete", "conclude", "result", "epilog"}},
};

__attribute__((format(printf, 3, 4))) static void refuse(review_t *review, const item_t *item,
                                                         const char *format, ...) {
    char reason[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    bool in_header = item->file.length > 2;
    if (!review->refusal && !item->disabled &&
        asprintf(&review->refusal, "%.*s:%d: %s",
                 (int)(in_header ? item->file.length - 2 : strlen(review->file)),
                 in_header ? item->file.start + 1 : review->file, item->line, reason) < 0)
        review->refusal = NULL;
}

/* Whether at most `edits` changes of a letter, whatever its case, turn one word into the other. */
static bool is_near(const char *a, size_t length, const char *b, int edits) {
    for (; length && *b && tolower((unsigned char)*a) == *b; length--)
        a++, b++;
    if (!length || !*b)
        return length + strlen(b) <= (size_t)edits;
    return edits > 0 &&
           (is_near(a + 1, length - 1, b, edits - 1) || is_near(a, length, b + 1, edits - 1) ||
            is_near(a + 1, length - 1, b + 1, edits - 1));
}

static bool is_named_like(token_t name, size_t step) {
    char word[64];
    snprintf(word, sizeof word, "%.*s", (int)name.length, name.start);
    for (const char *const *stem = steps[step].stems; *stem; stem++)
        if (strcasestr(word, *stem) == word || (strcasestr(word, *stem) && strchr(word, '_')))
            return !strcasestr(word, "finite");
    return is_near(name.start, name.length, steps[step].name, 2);
}

typedef struct {
    bool fits;      /* it takes a value, perhaps an int and more, and returns a value */
    bool is_helper; /* it is static or inline, or is in a header */
    token_t second_parameter;
} shape_t;

static shape_t shape_of(const review_t *review, const item_t *name) {
    shape_t shape = {.fits = name > review->items && name + 2 < review->items + name[1].closed_at,
                     .is_helper = name->file.length > 0};
    shape.fits = shape.fits && !IS_ANY_OF(name[-1].token, "void", "bool", "*");
    for (const item_t *word = name; word > review->items && word[-1].at_file_scope &&
                                    is_word(word[-1].token) && name - word < 8;)
        shape.is_helper |= IS_ANY_OF((--word)->token, "static", "inline", "REDOP_FN");
    int parameter = 1;
    for (const item_t *item = name + 2; item < review->items + name[1].closed_at; item++) {
        parameter += spells(item->token, ",");
        if (parameter == 1)
            shape.fits &= !IS_ANY_OF(item->token, "void", "*");
        else if (parameter == 2 && spells(item->token, ","))
            shape.fits &= !IS_ANY_OF(item[1].token, "T", "acc_t", "in_t", "float", "double");
        else if (parameter == 2)
            shape.second_parameter = item->token;
    }
    shape.fits &= parameter <= 3;
    return shape;
}

/* A function that nothing calls is refused if it could be a step that the op lacks. Any other is
 * taken for a spare helper, and does no harm. */
static void review_unused(review_t *review, const item_t *name, const bool lacks[]) {
    shape_t shape = shape_of(review, name);
    const char *meant = NULL;
    for (size_t step = 0; step < COUNT_OF(steps); step++) {
        bool by_parameter = shape.fits && !name->file.length && !review->pastes &&
                            shape.second_parameter.length &&
                            spells(shape.second_parameter, steps[step].second_parameter);
        bool takes_values = !IS_ANY_OF(name[2].token, ")", "void");
        if (lacks[step] && ((takes_values && is_named_like(name->token, step)) || by_parameter))
            meant = steps[step].name;
    }
    if (!meant && shape.fits && !shape.is_helper && !review->pastes && (lacks[0] || lacks[1]))
        meant = !lacks[0] ? "finish" : !lacks[1] ? "prepare" : "prepare or finish";
    if (meant)
        refuse(review, name,
               "nothing calls %.*s; did you mean %s? redop calls only prepare, combine, finish and "
               "setup, so rename it or remove it",
               (int)min_size(name->token.length, 64), name->token.start, meant);
}

static void review_functions(review_t *review) {
    bool lacks[COUNT_OF(steps)] = {true, true}, combines = false;
    for (const item_t *item = review->items; item < review->end; item++) {
        if (is_word(item->token) && !declares_function(item))
            review->uses[review->use_count++] = item->token;
        for (size_t step = 0; step < COUNT_OF(steps); step++)
            lacks[step] &= !(spells(item->token, steps[step].name) && spells(item[1].token, "(") &&
                             !item->branch);
        review->pastes |= strncmp(item->token.start, "##", 2) == 0;
        combines |=
            spells(item->token, "combine") || is_operand_of(review->outline, item, "include");
    }
    qsort(review->uses, review->use_count, sizeof(token_t), compare_tokens);
    for (const item_t *item = review->items; combines && item < review->end; item++)
        if (defines_function(review->outline, item) &&
            !IS_ANY_OF(item->token, "prepare", "combine", "finish", "setup") &&
            !bsearch(&item->token, review->uses, review->use_count, sizeof(token_t),
                     compare_tokens))
            review_unused(review, item, lacks);
}

/* An op may rename one of these for the length of an #include, but may not leave it a macro. */
static void review_macros(review_t *review) {
    static const char *const names[] = {"prepare", "combine", "finish", "setup", "out_t"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const item_t *definition = NULL;
        for (const item_t *item = review->items; item < review->end; item++)
            if (spells(item->token, names[i]) && !item->disabled)
                definition = is_operand_of(review->outline, item, "define")  ? item
                             : is_operand_of(review->outline, item, "undef") ? NULL
                                                                             : definition;
        if (definition)
            refuse(review, definition, "%s is a macro, which redop would not see; make it a %s",
                   names[i], strchr(names[i], '_') ? "typedef" : "function");
    }
}

static void review_words(review_t *review) {
    for (const item_t *item = review->items; item < review->end; item++) {
        if ((spells(item->token, "long") && spells(item[1].token, "double")) ||
            (spells(item->token, "double") && spells(item[1].token, "long")))
            refuse(review, item, "the GPU has no long double; write double");
        if (spells(item->token, "@") && !item->branch && !item->in_directive)
            refuse(review, item,
                   "the code has an @ or a character beyond ASCII, such as a typeset minus sign; "
                   "those can be only in comments");
    }
}

redop_status_t outline_review(char **refusal, const outline_t *outline, const char *file) {
    review_t review = {.outline = outline,
                       .items = outline->items,
                       .end = outline->items + outline->count,
                       .uses = calloc(outline->count + 1, sizeof(token_t)),
                       .file = file};
    if (!review.uses)
        return FAIL_NO_MEMORY();
    review_macros(&review);
    review_functions(&review);
    review_words(&review);
    free(review.uses);
    *refusal = review.refusal;
    return REDOP_OK;
}

void respell_long_constants(char *text) {
    for (token_t token = first_token(text); token.length; token = after(token)) {
        char *last = token.start + token.length - 1;
        if (!isdigit((unsigned char)token.start[*token.start == '.']) || tolower(*last) != 'l')
            continue;
        const char *marks = strncasecmp(token.start, "0x", 2) == 0 ? "pP" : ".eE";
        for (const char *at = token.start; at < last; at++)
            if (strchr(marks, *at))
                *last = ' ';
    }
}
