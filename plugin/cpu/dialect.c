#include "cpu/dialect.h"

#include <limits.h>

#include "base/tokens.h"

/* The closing brace, or an empty token if a value might not fit an int. */
static token_t end_of_small_values(token_t open) {
    token_t token = after(open);
    while (is_word(token)) {
        token = after(token);
        if (spells(token, "=")) {
            token = after(token);
            if (!isdigit((unsigned char)*token.start) ||
                strtoull(token.start, NULL, 0) > INT_MAX / 2)
                break;
            token = after(token);
        }
        token = spells(token, ",") ? after(token) : token;
    }
    return spells(token, "}") ? token : (token_t){0};
}

/* A bit-field would lose its top bit to the sign. */
static bool types_a_bit_field(token_t name, char *source) {
    for (token_t token = first_token(source); is_word(name) && token.length; token = after(token))
        if (token.length == name.length && memcmp(token.start, name.start, name.length) == 0 &&
            is_word(after(token)) && spells(after(after(token)), ":"))
            return true;
    return false;
}

static bool may_be_signed(token_t tag, token_t open, char *source) {
    token_t close = end_of_small_values(open);
    if (!close.length)
        return false;
    token_t declared = after(close);
    return !spells(declared, "__attribute__") && !spells(after(declared), ":") &&
           !types_a_bit_field(tag, source) && !types_a_bit_field(declared, source);
}

void write_with_signed_enums(FILE *out, const char *source) {
    const char *written = source;
    for (token_t token = first_token((char *)source); token.length; token = after(token)) {
        if (!spells(token, "enum"))
            continue;
        token_t tag = after(token), open = is_word(tag) ? after(tag) : tag;
        if (!spells(open, "{") || !may_be_signed(tag, open, (char *)source))
            continue;
        fwrite(written, 1, (size_t)(open.start + 1 - written), out);
        fputs("REDOP_PASTE(redop_below_, __COUNTER__) = -1,", out); /* so the next is still 0 */
        written = open.start + 1;
    }
    fputs(written, out);
}
