/* Whole files in and out, and temporary folders. These set errno, not the thread's message. */
#ifndef REDOP_BASE_FILES_H
#define REDOP_BASE_FILES_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

/* Owned bytes, followed by a terminator that `size` does not count. */
typedef struct {
    char *bytes;
    size_t size;
} blob_t;

bool path_join(char path[PATH_MAX], const char *folder, const char *name);

/* Regular files only, so that a pipe cannot hang it. EFBIG above `limit`. */
bool file_read(blob_t *blob, const char *path, size_t limit);
bool write_all(int descriptor, const void *bytes, size_t size);
bool file_write(const char *path, const void *bytes, size_t size);

/* A file in memory that no folder lists. Returns 0, or the errno with no file left open. */
int anonymous_file(int *descriptor, const char *name, size_t bytes);

/* A file's name without folder or extension, with _ for whatever an op's name may not hold. */
void file_stem(char *stem, size_t capacity, const char *path);

/* Makes, for this user alone, the folders that lead to the last slash of `path`. */
void make_parents(const char *path);
bool temporary_folder(char path[PATH_MAX]);
void remove_tree(const char *folder);

#endif
