/* C source as tokens, before preprocessing: enough to find directives, names and brackets. */
#ifndef REDOP_BASE_TOKENS_H
#define REDOP_BASE_TOKENS_H

#include <ctype.h>

#include "base/util.h"

typedef struct {
    char *start;
    size_t length;
    bool starts_line; /* as a directive must; a backslash or a comment continues a line */
} token_t;

static inline bool is_word_character(char c) {
    return isascii(c) && (isalnum((unsigned char)c) || c == '_');
}

static inline bool is_word(token_t token) {
    return token.length && is_word_character(*token.start);
}

static inline bool spells(token_t token, const char *text) {
    return strncmp(token.start, text, token.length) == 0 && text[token.length] == '\0';
}

static inline char *skip_blanks_and_comments(char *at, bool *passed_line_end) {
    for (;;) {
        at += strspn(at, " \t\f\v");
        if (at[0] == '\n') {
            *passed_line_end = true;
            at++;
        } else if (at[0] == '\\') {
            at += 1 + (at[1] == '\n');
        } else if (at[0] == '/' && at[1] == '/') {
            at += strcspn(at, "\n");
        } else if (at[0] == '/' && at[1] == '*') {
            char *end = strstr(at + 2, "*/");
            at = end ? end + 2 : at + strlen(at);
        } else {
            return at;
        }
    }
}

static inline char *end_of_number(char *at) {
    while (is_word_character(*at) || *at == '.' ||
           ((*at == '+' || *at == '-') && strchr("eEpP", at[-1])))
        at++;
    return at;
}

/* A word, a number, a quoted literal or one other character; empty at the end. */
static inline token_t token_at(char *at, bool starts_line) {
    char *start = skip_blanks_and_comments(at, &starts_line), *end = start;
    if (isdigit((unsigned char)start[*start == '.'])) {
        end = end_of_number(start);
    } else if (is_word_character(*start)) {
        while (is_word_character(*end))
            end++;
    } else if (*start == '"' || *start == '\'') {
        for (end++; *end && *end != *start && *end != '\n'; end++)
            end += end[0] == '\\' && end[1];
        end += *end == *start;
    } else if (*start) {
        end++;
    }
    return (token_t){start, (size_t)(end - start), starts_line};
}

static inline token_t first_token(char *text) { return token_at(text, true); }
static inline token_t after(token_t token) { return token_at(token.start + token.length, false); }

static inline bool starts_directive(token_t token) {
    return token.starts_line && spells(token, "#");
}

#endif
