#include "op/source.h"

#include "base/hash.h"
#include "base/util.h"
#include "op/names.h"
#include "op/registry.h"
#include "op/review.h"
#include "op/text.h"

static void write_file_name(FILE *out, const char *file) {
    fputs("#define " OP_FILE_MACRO " \"", out);
    for (; *file; file++) {
        if (*file == '"' || *file == '\\')
            fputc('\\', out);
        fputc((unsigned char)*file < ' ' ? ' ' : *file, out);
    }
    fputs("\"\n", out);
}

/* Takes over `text`. */
static redop_status_t register_text(const char *name, const char *file, char *text) {
    char *source = NULL, *refusal = NULL;
    size_t size;
    outline_t outline;
    redop_status_t status = outline_read(&outline, text);
    if (status == REDOP_OK)
        status = outline_review(&refusal, &outline, file);
    FILE *out = status == REDOP_OK ? open_memstream(&source, &size) : NULL;
    if (status == REDOP_OK && !out)
        status = FAIL_NO_MEMORY();
    if (out) {
        write_file_name(out, file);
        status = write_with_own_names(out, &outline, text);
        if ((ferror(out) | fclose(out)) && status == REDOP_OK)
            status = FAIL_NO_MEMORY();
    }
    free(outline.items);
    if (status == REDOP_OK) {
        respell_long_constants(source);
        uint32_t signature = (uint32_t)hash_to_64(hash_text(HASH_START, text));
        status = registry_add(&(definition_t){.name = name,
                                              .source = source,
                                              .text = text,
                                              .refusal = refusal,
                                              .signature = signature});
    }
    if (status != REDOP_OK) {
        free(source);
        free(text);
        free(refusal);
    }
    return status;
}

redop_status_t source_register(const char *name, const char *file, const char *bytes, size_t size) {
    blob_t text;
    TRY(text_from_bytes(&text, file, bytes, size));
    return register_text(name, file, text.bytes);
}

redop_status_t redop_register_source(const char *name, const char *source) {
    TRY(registry_check_name(name));
    if (!source)
        return FAIL(REDOP_INVALID, "the source of op \"%s\" is NULL", name);
    size_t size = strnlen(source, MAX_SOURCE_BYTES + 1);
    if (size > MAX_SOURCE_BYTES)
        return FAIL(REDOP_INVALID, "the source of op \"%s\" is larger than 1 MiB", name);
    return source_register(name, name, source, size);
}

redop_status_t redop_register_file(const char *name, const char *path) {
    TRY(registry_check_name(name));
    if (!path)
        return FAIL(REDOP_INVALID, "the path of op \"%s\" is NULL", name);
    blob_t text;
    TRY(text_from_file(&text, path));
    return register_text(name, path, text.bytes);
}
