#include "op/text.h"

#include <errno.h>
#include <iconv.h>
#include <inttypes.h>

#include "base/embedded.h"
#include "base/hash.h"
#include "base/tokens.h"

enum { MAX_NESTING = 32, MAX_TEXT_BYTES = 4 * MAX_SOURCE_BYTES };

typedef struct file {
    const char *path;
    token_t spelling;            /* between the quotes of its #include */
    const struct file *includer; /* NULL for the op's own file */
    char *text;
    hash_t hash;
    bool was_utf16;
    const char *written; /* the text before this is in the output */
    int line;            /* of `written` */
} file_t;

static bool utf16_to_utf8(char *to, size_t capacity, const char *bytes, size_t *size) {
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return false;
    char *from = (char *)bytes, *end = to;
    bool whole = iconv(converter, &from, size, &end, &capacity) != (size_t)-1;
    iconv_close(converter);
    *size = (size_t)(end - to);
    return whole;
}

/* The no-break space comes with code that is pasted from a page. */
static void tidy(char *text) {
    const char dos_end_of_file = 0x1a;
    char *to = text;
    for (const char *at = text + (strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0); *at; at++) {
        bool crlf = at[0] == '\r' && at[1] == '\n', no_break = at[0] == '\xc2' && at[1] == '\xa0';
        at += crlf || no_break;
        *to++ = (char)(*at == '\r' ? '\n' : no_break || *at == dos_end_of_file ? ' ' : *at);
    }
    memcpy(to, "\n", 2); /* ends a last line that ends in a backslash */
}

/* Notepad and PowerShell save UTF-16, behind a byte order mark. */
static redop_status_t decode(file_t *file, const char *bytes, size_t size) {
    if (!(file->text = calloc(2 * size + 2, 1)))
        return FAIL_NO_MEMORY();
    file->was_utf16 =
        size >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0);
    if (!file->was_utf16)
        memcpy(file->text, bytes, size);
    else if (!utf16_to_utf8(file->text, 2 * size, bytes, &size))
        return FAIL(REDOP_INVALID, "%s cannot be read as UTF-16; save it as UTF-8", file->path);
    if (strlen(file->text) < size)
        return FAIL(REDOP_INVALID, "%s holds a zero byte, so it is not C source; save it as UTF-8",
                    file->path);
    tidy(file->text);
    return REDOP_OK;
}

/* Beyond ASCII, text has a place only in comments, so each code unit of the file becomes an @. The
 * keys in plugins depend on that count. */
static void write_ascii(FILE *out, const char *text, const char *end, bool was_utf16) {
    for (; text < end; text++) {
        unsigned char c = (unsigned char)*text;
        if (c < 0x80)
            fputc(c, out);
        else
            fputs(!was_utf16 ? "@" : c >= 0xf0 ? "@@" : c >= 0xc0 ? "@" : "", out);
    }
}

/* Writes the file up to `from`, and passes over the rest up to `to`. */
static void write_up_to(FILE *out, file_t *file, const char *from, const char *to) {
    write_ascii(out, file->written, from, file->was_utf16);
    for (; file->written < to; file->written++)
        file->line += *file->written == '\n';
}

static void write_name(FILE *out, token_t name) {
    fputc('"', out);
    write_ascii(out, name.start, name.start + name.length, false);
    fputc('"', out);
}

static void write_position(FILE *out, const file_t *file) {
    fprintf(out, "\n#line %d ", file->line);
    if (file->includer)
        write_name(out, file->spelling);
    else
        fputs(OP_FILE_MACRO, out);
    fputc('\n', out);
}

/* An #include that fails is an error only if the preprocessor reaches it. */
static void write_error(FILE *out, token_t name, const char *reason) {
    fputs("#error redop: cannot include ", out);
    write_name(out, name);
    fprintf(out, ": %s", reason);
}

static bool is_embedded(token_t name) {
    for (size_t i = 0; i < embedded_count; i++)
        if (spells(name, embedded_names[i]))
            return true;
    return false;
}

static const char *why_unreadable(void) {
    return errno == EFBIG    ? "it is larger than 1 MiB"
           : errno == ESPIPE ? "it is not a regular file"
                             : strerror(errno);
}

static redop_status_t write_file(FILE *out, file_t file, const char *bytes, size_t size);

static redop_status_t write_header(FILE *out, const file_t *includer, token_t name) {
    char path[PATH_MAX];
    const char *slash = *name.start == '/' ? NULL : strrchr(includer->path, '/');
    snprintf(path, sizeof path, "%.*s%.*s", slash ? (int)(slash + 1 - includer->path) : 0,
             includer->path, (int)name.length, name.start);
    blob_t bytes;
    if (!file_read(&bytes, path, MAX_SOURCE_BYTES)) {
        write_error(out, name, why_unreadable());
        return REDOP_OK;
    }
    file_t header = {.path = path,
                     .spelling = name,
                     .includer = includer,
                     .hash = hash_bytes(HASH_START, bytes.bytes, bytes.size)};
    int depth = 0, copies = 0; /* a guard skips a header's second copy, and the error within it */
    for (const file_t *outer = includer; outer; outer = outer->includer, depth++)
        copies += outer->hash == header.hash;
    redop_status_t status = REDOP_OK;
    if (copies < 2 && depth <= MAX_NESTING)
        status = write_file(out, header, bytes.bytes, bytes.size);
    else
        write_error(out, name, "it includes itself, or is more than 32 headers deep");
    free(bytes.bytes);
    return status;
}

static redop_status_t replace_include(FILE *out, file_t *file, token_t hash, token_t *last) {
    char *open = last->start;
    bool quoted = *open == '"', bracketed = *open == '<';
    token_t name = {open + 1, strcspn(open + (*open != '\0'), quoted ? "\"\n" : ">\n"), false};
    if (!quoted && !bracketed)
        name = *last;
    else if (is_embedded(name))
        return REDOP_OK;
    else
        last->length = 1 + name.length + (name.start[name.length] != '\n');
    write_up_to(out, file, hash.start, last->start + last->length);
    if (quoted || (bracketed && *name.start == '/'))
        TRY(write_header(out, file, name));
    else
        write_error(out, name,
                    "an op has only the headers that the manual lists, and its own, "
                    "whose paths go in quotes");
    write_position(out, file);
    return REDOP_OK;
}

static redop_status_t write_text(FILE *out, file_t *file) {
    bool once = false;
    for (token_t token = first_token(file->text); token.length; token = after(token)) {
        if (!starts_directive(token))
            continue;
        token_t hash = token, directive = after(hash), operand = after(directive);
        if (!operand.length || directive.starts_line || operand.starts_line)
            continue;
        if (spells(directive, "include") || spells(directive, "include_next") ||
            spells(directive, "import")) {
            TRY(replace_include(out, file, hash, &operand));
            token = operand;
        } else if (file->includer && !once && spells(directive, "pragma") &&
                   spells(operand, "once")) {
            uint64_t id = hash_to_64(file->hash);
            write_up_to(out, file, hash.start, operand.start + operand.length);
            fprintf(out, "#ifndef REDOP_ONCE_%" PRIx64 "\n#define REDOP_ONCE_%" PRIx64, id, id);
            write_position(out, file);
            once = true;
        }
        if (ftell(out) > MAX_TEXT_BYTES)
            return FAIL(REDOP_INVALID, "with %s, the op and its headers are larger than 4 MiB",
                        file->path);
    }
    const char *end = strchr(file->written, '\0');
    write_up_to(out, file, end, end);
    fputs(once ? "\n#endif" : "", out);
    return REDOP_OK;
}

static redop_status_t write_file(FILE *out, file_t file, const char *bytes, size_t size) {
    redop_status_t status = decode(&file, bytes, size);
    file.written = file.text;
    file.line = 1;
    if (status == REDOP_OK && file.includer)
        write_position(out, &file);
    if (status == REDOP_OK)
        status = write_text(out, &file);
    free(file.text);
    return status;
}

redop_status_t text_from_bytes(blob_t *text, const char *path, const char *bytes, size_t size) {
    FILE *out = open_memstream(&text->bytes, &text->size);
    if (!out)
        return FAIL_NO_MEMORY();
    redop_status_t status = write_file(out, (file_t){.path = path}, bytes, size);
    if ((ferror(out) | fclose(out)) && status == REDOP_OK)
        status = FAIL_NO_MEMORY();
    if (status != REDOP_OK)
        free(text->bytes);
    return status;
}

redop_status_t text_from_file(blob_t *text, const char *path) {
    blob_t file;
    if (!file_read(&file, path, MAX_SOURCE_BYTES))
        return FAIL(REDOP_INVALID, "cannot read the op file %s: %s", path, why_unreadable());
    redop_status_t status = text_from_bytes(text, path, file.bytes, file.size);
    free(file.bytes);
    return status;
}
