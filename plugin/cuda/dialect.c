#include "cuda/dialect.h"

#include "base/tokens.h"

/* After any other word, `(name) {` is a condition or a parameter list. */
static bool may_precede_literal(token_t previous, token_t before_that) {
    return !is_word(previous) || spells(previous, "return") || spells(before_that, "define");
}

void respell_compound_literals(char *source) {
    token_t previous = {source, 0, true}, before_that = previous;
    for (token_t open = first_token(source); open.length; open = after(open)) {
        if (spells(open, "(") && may_precede_literal(previous, before_that)) {
            token_t tag = after(open);
            bool tagged = spells(tag, "struct") || spells(tag, "union");
            token_t type = tagged ? after(tag) : tag;
            token_t close = after(type);
            if (is_word(type) && spells(close, ")") && spells(after(close), "{")) {
                *open.start = *close.start = ' ';
                memset(tag.start, ' ', tagged ? tag.length : 0);
            }
        }
        before_that = previous;
        previous = open;
    }
}
