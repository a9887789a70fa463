/* An op's text, as editors save it, made into one plain text with its headers in place. Compiled
 * code is known by that text, so it can depend on no other file. */
#ifndef REDOP_OP_TEXT_H
#define REDOP_OP_TEXT_H

#include "base/error.h"
#include "base/files.h"

enum { MAX_SOURCE_BYTES = 1 << 20 };

/* After a header, the text has a #line with this macro for the op's own file, wherever that is. */
#define OP_FILE_MACRO "REDOP_OP_FILE"

/* Headers are looked for beside `path`. The result is ASCII, and ends in one newline more than the
 * source did: without that newline it is a source that gives the same result. */
redop_status_t text_from_bytes(blob_t *text, const char *path, const char *bytes, size_t size);
redop_status_t text_from_file(blob_t *text, const char *path);

#endif
