#include "base/spelling.h"

#include <ctype.h>
#include <pwd.h>
#include <strings.h>
#include <unistd.h>

#include "base/settings.h"
#include "base/util.h"

#define KIB (UINT64_C(1) << 10)

/* By hand, because strtod follows the locale and takes signs, hex and "nan". */
static bool parse_decimal(const char *text, const char *end, uint64_t unit, uint64_t *value) {
    __extension__ unsigned __int128 digits = 0, scale = 1;
    bool fraction = false;
    int count = 0;
    for (; text < end; text++) {
        if (*text == '.' && !fraction) {
            fraction = true;
        } else if (isdigit((unsigned char)*text) && ++count <= 20) {
            digits = digits * 10 + (unsigned)(*text - '0');
            scale *= fraction ? 10 : 1;
        } else {
            return false;
        }
    }
    digits *= unit;
    bool vanishes = digits != 0 && digits < scale; /* 0 often has a meaning of its own */
    if (count == 0 || vanishes || digits / scale > UINT64_MAX || (unit == 1 && digits % scale))
        return false;
    *value = (uint64_t)(digits / scale);
    return true;
}

bool parse_scaled(const char *text, uint64_t unit, uint64_t *value) {
    return parse_decimal(text, text + strlen(text), unit, value);
}

bool parse_bytes(const char *text, uint64_t *value) {
    static const char prefixes[] = "KMGT";
    const char *end = text + strspn(text, "0123456789.");
    const char *suffix = end + strspn(end, " ");
    const char *prefix = *suffix ? strchr(prefixes, toupper((unsigned char)*suffix)) : NULL;
    uint64_t unit = prefix ? KIB << (10 * (prefix - prefixes)) : 1;
    if (prefix)
        suffix += toupper((unsigned char)suffix[1]) == 'I' ? 2 : 1;
    return (!*suffix || strcasecmp(suffix, "B") == 0) && parse_decimal(text, end, unit, value);
}

/* The place of `text` among the words, whatever its case, hyphens and underscores; or -1. */
static int find_word(const char *text, const char *words) {
    for (int place = 0; *words; place++) {
        const char *at = text, *end = words + strcspn(words, "|");
        for (;; at++, words++) {
            at += strspn(at, "-_");
            words += *words == '-';
            if (words == end || tolower((unsigned char)*at) != *words)
                break;
        }
        if (words == end && !*at && *text != '-')
            return place;
        words = end + (*end == '|');
    }
    return -1;
}

static bool says_yes(const char *text) {
    return find_word(text, "1|true|on|yes|y|enable|enabled") >= 0;
}

static bool says_no(const char *text) {
    return find_word(text, "0|false|off|no|n|none|disable|disabled") >= 0;
}

int find_choice(const char *text, const char *choices) {
    int zero = find_word("0", choices), no = zero >= 0 ? zero : find_word("off", choices);
    if (no >= 0 && says_no(text))
        return no;
    if (no >= 0 && says_yes(text))
        return zero >= 0 ? find_word("1", choices) : 0;
    return find_word(text, choices);
}

bool parse_milliseconds(const char *text, uint64_t *value) {
    static const struct {
        const char *names;
        uint64_t milliseconds;
    } units[] = {{"ms|msec", 1},
                 {"|s|sec|secs|second|seconds", 1000},
                 {"m|min|mins|minute|minutes", 60000},
                 {"h|hr|hour|hours", 3600000}};
    if (says_no(text) || find_word(text, "inf|infinite|infinity|never|unlimited") >= 0)
        text = "0";
    const char *end = text + strspn(text, "0123456789.");
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (find_word(end + strspn(end, " "), units[i].names) >= 0)
            return parse_decimal(text, end, units[i].milliseconds, value);
    return false;
}

/* Writes the home folder for a "~" or "~name" of that length. False if there is no such user. */
static bool write_home(FILE *out, const char *tilde, size_t length) {
    const char *home = length == 1 ? getenv("HOME") : NULL;
    char name[256], room[2048];
    struct passwd entry, *user = NULL;
    snprintf(name, sizeof name, "%.*s", (int)length - 1, tilde + 1);
    if (length > 1)
        getpwnam_r(name, &entry, room, sizeof room, &user);
    else if (!home)
        getpwuid_r(getuid(), &entry, room, sizeof room, &user);
    home = user ? user->pw_dir : home;
    return home && fputs(home, out) >= 0;
}

void write_paths(FILE *out, const char *text) {
    for (bool starts = true; *text;) {
        size_t length = starts && *text == '~' ? strcspn(text, "/:,") : 0;
        if (length && write_home(out, text, length)) {
            text += length;
            continue;
        }
        starts = *text == ':' || *text == '=' || (starts && *text == ' ');
        fputc(*text++, out);
    }
}
