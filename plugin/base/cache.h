/* Compiled code, kept on disk for all of a user's ranks and runs. It is disposable: an entry that
 * is missing, damaged or unwritable costs only a compile. */
#ifndef REDOP_BASE_CACHE_H
#define REDOP_BASE_CACHE_H

#include <redop/plugin.h>

#include "base/error.h"
#include "base/files.h"
#include "base/hash.h"

enum { CACHE_KEY_LENGTH = 32, CACHE_TRAILER_BYTES = sizeof(hash_t) };

/* An entry is a file named <key>-<compiler>: the payload, then its hash. */
typedef struct {
    hash_t key; /* of the source, flags and architecture */
    /* Identifies the compiler. If there is none, an entry made by any will do. */
    redop_status_t (*identify)(void *context, hash_t *compiler);
    redop_status_t (*build)(void *context, blob_t *payload);
    void *context;
} cache_request_t;

/* Looks in plugins, REDOP_PRECOMPILED_DIR, the kernels beside the library and the user's cache, in
 * that order, and otherwise builds. */
redop_status_t cache_get(blob_t *payload, const cache_request_t *request);

/* The same for a key that outlives a release. Only this release's payloads hold the text `stamp`.
 * If none can be found or built, and `older_will_do`, it takes a plugin's or a precompiled one
 * without it. */
redop_status_t cache_get_stamped(blob_t *payload, const cache_request_t *request, const char *stamp,
                                 bool older_will_do);

/* The kernels beside the library count only from now on, so redop-compile never takes them. */
void cache_note_driver(int version);

/* A plugin's entries, which must stay mapped. */
redop_status_t cache_add_images(const redop_plugin_image_t *images, size_t count);

/* The user's cache folder, made if need be. Fails unless it is private to this user. */
redop_status_t cache_folder(char path[PATH_MAX]);

#endif
